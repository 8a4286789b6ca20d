// Package patch works out the smallest change that hands a site's healthy nodes over to the hook, as a unified diff.
//
// It has three steps, each in the files of its name. plan decides what is to change for each node. edit makes those changes in memory.
// verify reads the edited files as Slurm will, and compares them with today's. If a node would lose something of the site's,
// its plan is withdrawn, and the last two steps run again.
package patch

import (
	"context"
	"path/filepath"
	"slices"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/cluster/fleet"
	"github.com/gresgen/gresgen/internal/cluster/merge"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/wording"
)

// Make returns the diff for `patch -p1` in slurm.conf's folder, and what its reader should know.
// scriptDir, if not "", is the folder of the prolog and epilog to add.
func Make(ctx context.Context, site *fleet.Site, cluster *merge.Cluster, scriptDir string) (string, []merge.Finding, error) {
	today, err := readVersion(site, nil)
	if err != nil {
		return "", nil, err
	}
	members := cluster.Members()
	var planNotes notes
	plans, err := planNodes(ctx, today, members, &planNotes)
	if err != nil {
		return "", nil, err
	}
	if silent := slices.Concat(cluster.Silent(site.Declared)); len(silent) > 0 {
		planNotes.skip(silent, "did not answer", "if it has GPUs, ask it again and make another patch")
	}
	var scripts []string
	if scriptDir != "" {
		scripts = planScripts(today, members, scriptDir, &planNotes)
	}
	for { // Each round withdraws part of a plan, so the loop ends.
		var roundNotes notes
		files, err := edit(today, members, plans, scripts, &roundNotes)
		if err != nil {
			return "", nil, err
		}
		losses, err := verify(ctx, today, files.Texts(), members, plans, scripts, &roundNotes)
		if err != nil {
			return "", nil, err
		}
		if len(losses) > 0 {
			plans = plans.without(losses, &planNotes)
			continue
		}
		diff, outside, err := files.Diff(filepath.Dir(site.SlurmPath))
		for _, path := range outside {
			roundNotes.review(nil, path+" lies outside slurm.conf's folder, so patch will not find it",
				"give patch the file's name when it asks")
		}
		return diff, inOrder(slices.Concat(planNotes.Findings(), roundNotes.Findings())), err
	}
}

// notes collects what stderr says beside the diff. The steps only add to it.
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
func inOrder(all []merge.Finding) []merge.Finding {
	lastFirst := []string{codes.PatchReview, codes.PatchChanges, codes.PatchSkips}
	slices.SortStableFunc(all, func(a, b merge.Finding) int { return slices.Index(lastFirst, b.Code) - slices.Index(lastFirst, a.Code) })
	return all
}
