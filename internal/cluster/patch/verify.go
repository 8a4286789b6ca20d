package patch

import (
	"context"

	"github.com/gresgen/gresgen/internal/cluster/fleet"
	"github.com/gresgen/gresgen/internal/cluster/merge"
)

// comparison is some equal nodes before and after the patch.
type comparison struct{ before, after *offer }

// verify reads the edited texts as Slurm and the hook will, and compares them with today's files.
// It fails if an edit has changed more than was planned. It returns what the planned nodes would lose, and notes all else that changes.
func verify(ctx context.Context, today *version, texts map[string]string, members []*merge.Member, plans plans,
	scripts []string, notes *notes,
) (map[string]loss, error) {
	site, err := today.With(texts)
	if err != nil {
		return nil, err
	}
	patched, err := readVersion(site, texts)
	if err != nil {
		return nil, err
	}
	others := plans.keepingGPULines(today, members)
	if err := guardSlurmConf(today, patched, plans, scripts); err != nil {
		return nil, err
	}
	if err := guardGresConf(today, patched, plans, others); err != nil {
		return nil, err
	}
	noteNodeLines(today, patched, members, plans, notes)

	losses := map[string]loss{}
	var types fleet.Types
	kindOfPlan := func(m *merge.Member) [2]bool {
		p, planned := plans[m.Name]
		return [2]bool{planned, p.handOver}
	}
	err = fleet.Compare(ctx, today.Site, site, members, func(before, after fleet.Verdict) {
		c := comparison{offerOf(today.Site, before), offerOf(site, after)}
		isWorse := c.after.outcome() > c.before.outcome()
		for _, group := range merge.GroupBy(after.Members, kindOfPlan) {
			names := merge.Names(group)
			p, planned := plans[names[0]]
			switch l := c.loss(p); {
			case planned && l != loss{}:
				for _, name := range names {
					losses[name] = l
				}
			case p.handOver:
				types.AddNode(after.Node)
				c.noteChanges(notes, names)
			case planned || isWorse:
				c.noteErrors(notes, names, nodeInvalid)
			}
		}
	})
	for _, f := range today.CheckTRES(types, others) {
		notes.Add(f)
	}
	return losses, err
}
