package fleet

import (
	"maps"
	"slices"
	"strings"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/cluster/merge"
	"github.com/gresgen/gresgen/internal/wording"
	"github.com/gresgen/gresgen/slurmconf"
)

// namesMark stands for the host list in a remedy until that list is known. No finding has it otherwise.
const namesMark = "NodeName=\x00 "

// Folder joins findings that are equal but for their node.
type Folder struct {
	groups wording.Groups[gres.Finding, occurrence]
}

// occurrence is a node that has a finding, and the line at which it has it.
type occurrence struct {
	node string
	at   gres.Position
}

// Add notes a finding for some nodes, or for none.
func (f *Folder) Add(finding gres.Finding, nodes ...string) {
	f.groups.Add(finding)
	for _, node := range nodes {
		f.groups.Add(finding, occurrence{node, finding.Position})
	}
}

// addVerdict adds the findings of the first member for all of them.
// Where a finding is on a line that names that member, each other member has it on the matching line of its own.
func (f *Folder) addVerdict(s *Site, v Verdict) {
	names := merge.Names(v.Members)
	own := make([][]gres.Position, len(names))
	for i, name := range names {
		_, own[i] = s.ownLines(name)
	}
	for _, finding := range v.Findings {
		finding.Remedy = strings.ReplaceAll(finding.Remedy, "NodeName="+names[0]+" ", namesMark)
		line := slices.Index(own[0], finding.Position)
		if line < 0 {
			f.Add(finding, names...)
			continue
		}
		finding.Position = gres.Position{}
		for i, name := range names {
			f.groups.Add(finding, occurrence{name, own[i][line]})
		}
	}
}

// Findings returns the folded findings, the most severe first.
func (f *Folder) Findings() []merge.Finding {
	list := []merge.Finding{}
	for finding, occurrences := range f.groups.All() {
		var nodes []string
		others := map[gres.Position]bool{}
		for _, o := range occurrences {
			nodes, others[o.at] = append(nodes, o.node), true
			finding.Position = occurrences[0].at
		}
		delete(others, finding.Position)
		hosts := wording.Printable(slurmconf.Fold(nodes))
		finding.Remedy = strings.ReplaceAll(finding.Remedy, namesMark, "NodeName="+hosts+" ")
		list = append(list, merge.Finding{Finding: finding, Nodes: hosts,
			AlsoAt: slices.SortedFunc(maps.Keys(others), merge.ComparePlaces)})
	}
	slices.SortStableFunc(list, func(a, b merge.Finding) int { return merge.GravestFirst(a.Severity, b.Severity) })
	return list
}
