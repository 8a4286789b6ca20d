package fleet

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/cluster/merge"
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
