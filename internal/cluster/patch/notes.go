package patch

import (
	"slices"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/cluster/fleet"
	"github.com/gresgen/gresgen/internal/cluster/merge"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/wording"
)

// notes collects what stderr says beside the diff.
type notes struct{ fleet.Folder }

func (n *notes) add(code string, nodes []string, message, remedy string) {
	n.Add(gres.Finding{Severity: gres.Warning, Code: code, Message: wording.Printable(message), Remedy: remedy}, nodes...)
}

// skip notes nodes that the patch leaves as they are.
func (n *notes) skip(nodes []string, why, remedy string) {
	n.add(codes.PatchSkips, nodes, "left as it is: "+why, remedy)
}

// change notes a difference that jobs will see.
func (n *notes) change(nodes []string, what, remedy string) {
	n.add(codes.PatchChanges, nodes, what, remedy)
}

// review notes something to check before the patch is applied.
func (n *notes) review(nodes []string, what, remedy string) {
	n.add(codes.PatchReview, nodes, what, remedy)
}

// inOrder returns what is left alone, then what changes, and then the rest.
func inOrder(a, b notes) []merge.Finding {
	all := slices.Concat(a.Findings(), b.Findings())
	rank := func(f merge.Finding) int {
		return -slices.Index([]string{codes.PatchReview, codes.PatchChanges, codes.PatchSkips}, f.Code)
	}
	slices.SortStableFunc(all, func(a, b merge.Finding) int { return rank(a) - rank(b) })
	return all
}
