package fleet

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/merge"
	"github.com/gresgen/gresgen/internal/wording"
	"github.com/gresgen/gresgen/slurmconf"
)

// Finding is one that holds for some nodes.
type Finding struct {
	gres.Finding
	// Nodes is a host list. It is "" for a finding about the whole site.
	Nodes string `json:"nodes,omitempty"`
	// AlsoAt holds the other nodes' own lines that have the same mistake.
	AlsoAt []gres.Position `json:"also_at,omitempty"`
}

// namesMark stands for the host list in a remedy until that list is known. No finding has it otherwise.
const namesMark = "NodeName=\x00 "

// Folder joins findings that are equal but for their node.
type Folder struct {
	entries []*entry
	index   map[gres.Finding]*entry
}

type entry struct {
	gres.Finding
	nodes  []string
	places map[gres.Position]bool
}

// Add notes a finding for some nodes, or for none.
func (f *Folder) Add(finding gres.Finding, nodes ...string) {
	e := f.entry(finding, finding)
	e.nodes = append(e.nodes, nodes...)
}

func (f *Folder) entry(key, finding gres.Finding) *entry {
	if f.index == nil {
		f.index = map[gres.Finding]*entry{}
	}
	if f.index[key] == nil {
		f.index[key] = &entry{Finding: finding}
		f.entries = append(f.entries, f.index[key])
	}
	return f.index[key]
}

// addVerdict moves a finding on one of the first member's own lines to the like line of each other member.
func (f *Folder) addVerdict(s *Site, v Verdict) {
	names := merge.Names(v.Members)
	_, firsts := s.ownLines(names[0])
	var starts [][]gres.Position
	for _, finding := range v.Findings {
		finding.Remedy = strings.ReplaceAll(finding.Remedy, "NodeName="+names[0]+" ", namesMark)
		line := slices.Index(firsts, finding.Position)
		if line < 0 {
			f.Add(finding, names...)
			continue
		}
		for _, name := range names[len(starts):] {
			_, own := s.ownLines(name)
			starts = append(starts, own)
		}
		key := finding
		key.Position = gres.Position{}
		e := f.entry(key, finding)
		e.nodes = append(e.nodes, names...)
		if e.places == nil {
			e.places = map[gres.Position]bool{}
		}
		for _, own := range starts {
			e.places[own[line]] = true
		}
	}
}

// Findings returns them with the gravest first.
func (f *Folder) Findings() []Finding {
	list := make([]Finding, len(f.entries))
	for i, e := range f.entries {
		delete(e.places, e.Position)
		list[i] = Finding{e.Finding, wording.Printable(slurmconf.Fold(e.nodes)), slices.SortedFunc(maps.Keys(e.places), merge.ComparePlaces)}
		list[i].Remedy = strings.ReplaceAll(e.Remedy, namesMark, "NodeName="+list[i].Nodes+" ")
	}
	order := []gres.Severity{gres.Error, gres.Warning, gres.Info}
	slices.SortStableFunc(list, func(a, b Finding) int {
		return cmp.Compare(slices.Index(order, a.Severity), slices.Index(order, b.Severity))
	})
	return list
}

// Check returns what is wrong with the files for any node of the cluster, and what the answers cannot tell.
func (s *Site) Check(ctx context.Context, cluster *merge.Cluster) ([]Finding, error) {
	var folder Folder
	var types Types
	err := s.Judge(ctx, cluster.Members(), func(v Verdict) {
		types.AddNode(v.Node)
		if IsUndeclared(v) {
			v.Findings = []gres.Finding{undeclared(v.Node)} // The rest would only follow from it.
		}
		folder.addVerdict(s, v)
	})
	withGPUs, without := cluster.Silent(s.Declared)
	if len(withGPUs) > 0 {
		folder.Add(gres.Finding{Severity: gres.Warning, Code: codes.Unchecked, Message: "unchecked: declared with GPUs, but did not answer", Remedy: "ask these nodes again"}, withGPUs...)
	}
	if len(without) > 0 {
		folder.Add(gres.Finding{Severity: gres.Info, Code: codes.Unchecked, Message: "unchecked: declared without GPUs, and did not answer"}, without...)
	}
	if s.Gres.IncludesFragment() {
		folder.Add(gres.Finding{Severity: gres.Info, Code: codes.Unchecked, Position: gres.Position{File: s.GresPath},
			Message: "unchecked: that every host has " + s.Fragment + ", and every node runs the hook with the settings of this machine", Remedy: "run `gresgen doctor` on the nodes"})
	}
	for _, f := range s.CheckTRES(types, withGPUs) {
		folder.Add(f)
	}
	return folder.Findings(), err
}

// IsUndeclared reports whether slurm.conf needs a line for the nodes, and has none.
func IsUndeclared(v Verdict) bool {
	return slices.ContainsFunc(v.Findings, func(f gres.Finding) bool { return f.Code == codes.NodeUndeclared })
}

// undeclared is only a warning without GPUs, since a fan-out often reaches the login nodes too.
func undeclared(n *gres.Node) gres.Finding {
	f := gres.Finding{Severity: gres.Error, Code: codes.NodeUndeclared, Position: n.Declared.Position, Effect: gres.SlurmdDies,
		Message: "no line declares the node, so its slurmd cannot start", Remedy: "add its line from `gresgen merge --format node`"}
	if len(n.All()) == 0 {
		f.Severity, f.Effect = gres.Warning, ""
		f.Message, f.Remedy = "no line declares the node, which has no GPU", "if it is to run jobs, "+f.Remedy
	}
	return f
}
