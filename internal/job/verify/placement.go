package verify

import (
	"fmt"
	"maps"
	"slices"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/job/bind"
	"github.com/gresgen/gresgen/internal/job/plan"
	"github.com/gresgen/gresgen/internal/node/listed"
	"github.com/gresgen/gresgen/internal/ranges"
	"github.com/gresgen/gresgen/internal/slurm/jobenv"
	"github.com/gresgen/gresgen/internal/wording"
)

const execRemedy = "start the program through `gresgen exec --`"

// Placement is where the rank is, as opposed to where it should be.
type Placement struct {
	bind.Row
	// Ranks is the number on this node.
	Ranks int `json:"ranks"`
}

// indexesOf returns Slurm's indexes of some GPUs, and skips those that Slurm does not know.
func (t Task) indexesOf(gpus []gres.GPU) []int {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(t.devices)), func(index int) bool { return jobenv.Count(gpus, t.devices[index]) == 0 })
}

// plannedGPUs returns the GPUs that `gresgen exec` would give the rank.
func (t Task) plannedGPUs(given []int) []int {
	p, err := plan.Make(t.Layout, plan.Request{GPUs: plan.GPUs(t.devices, t.Node, given), CPUs: t.Layout.CPUs(), Ranks: t.Rank.Count})
	if err != nil {
		return given
	}
	return p.Ranks[t.Rank.Index].Indexes()
}

// hasShare reports whether the rank sees exactly the GPUs that exec or torchrun has assigned to it.
func (t Task) hasShare(given, visible []int) bool {
	if t.Rank.WorkersGPUs != "" {
		return len(visible) == 1
	}
	return len(visible) > 0 && slices.Equal(visible, bind.OwnGPUs(t.Env)) || t.Rank.Count > 1 && slices.Equal(visible, t.plannedGPUs(given))
}

// chosen returns the GPUs that a rank will use when it sees several, or nil if that is unknown.
func (t Task) chosen(visible []gres.GPU) []int {
	if own := bind.OwnGPUs(t.Env); own != nil && len(ranges.Common(own, t.indexesOf(visible))) == len(own) {
		return own
	}
	if t.Rank.Launcher == jobenv.Torchrun && t.Rank.Count > 1 && t.Rank.Count <= len(visible) { // PyTorch programs choose by LOCAL_RANK.
		return t.indexesOf(visible[t.Rank.Index : t.Rank.Index+1])
	}
	return nil
}

// checkPlacement fills in Placement, and warns of what may make a correct job slow.
func (r *Result) checkPlacement(t Task) {
	given, visible := t.indexesOf(r.Given), t.indexesOf(r.Visible)
	chosen := t.chosen(r.Visible)
	if chosen != nil {
		visible = chosen
	}
	rank := plan.Describe(t.Layout, plan.GPUs(t.devices, t.Node, visible), t.CPUs)
	r.Placement = Placement{bind.NewRow(t.Rank.Index, rank), t.Rank.Count}
	if chosen := t.Env.Cards(); chosen != nil {
		r.Placement.NICs = chosen
	}
	if len(visible) > 0 {
		r.checkCores(t, rank)
		r.checkCrowding(t, given, visible, chosen != nil)
	}
	if t.Rank.Index == 0 {
		r.checkLinks(t, given)
	}
}

func (r *Result) warn(code, message, remedy string) {
	r.Findings = append(r.Findings, gres.Finding{Severity: gres.Warning, Code: code, Message: message, Remedy: remedy})
}

// checkCores finds the rank's GPUs that have none of its cores near them.
func (r *Result) checkCores(t Task, rank plan.Rank) {
	var far, nodes []int
	for _, g := range rank.GPUs {
		if len(rank.Cores) > 0 && plan.Describe(t.Layout, []plan.GPU{g}, t.CPUs).Far {
			far, nodes = append(far, g.Index), append(nodes, g.NUMA)
		}
	}
	// A rank that sees the other ranks' GPUs too may well choose a near one.
	if far == nil || t.Rank.Count > 1 && !rank.Far {
		return
	}
	remedy := "ask for more cores, or for whole nodes"
	if bind.OwnGPUs(t.Env) == nil {
		remedy = execRemedy + "; if the job has no core near that GPU, " + remedy
	}
	slices.Sort(nodes)
	r.warn(codes.CoresFar, fmt.Sprintf("rank %d runs on CPUs %s (NUMA %d), far from GPU %s (NUMA %s)",
		t.Rank.Index, r.Placement.CPUs, rank.NUMA, ranges.Format(far), ranges.Format(slices.Compact(nodes))), remedy)
}

func (r *Result) checkCrowding(t Task, given, visible []int, choosesWell bool) {
	ranks, total := t.Rank.Count, max(t.Env.Number("SLURM_GPUS_ON_NODE"), len(given))
	used, shared, known := t.Env.GPUBinding().Spread(ranks)
	switch {
	case ranks == 1 || total == 1:
	case known && t.Rank.Launcher == jobenv.Srun:
		if shared && used < total {
			message := fmt.Sprintf("--gpu-bind puts %d ranks on %s, and leaves %d idle", ranks, wording.Count(used, "GPU"), total-used)
			r.warn(codes.RanksCrowded, message, "use --gpu-bind=none, and "+execRemedy)
		}
	case choosesWell, len(given) == total && t.hasShare(given, visible):
	case len(visible) > 1 && ranks*len(visible) > total:
		message := fmt.Sprintf("several of the %d ranks see GPU %s, and all take the first unless the program chooses by its rank",
			ranks, ranges.Format(visible))
		r.warn(codes.RanksCrowded, message, "if it does not, "+execRemedy)
	case len(given) == total:
		message := fmt.Sprintf("rank %d sees only GPU %s, not GPU %s as expected; if another rank has it too, GPU %[3]s stays idle",
			t.Rank.Index, ranges.Format(visible), ranges.Format(t.plannedGPUs(given)))
		r.warn(codes.RanksCrowded, message, execRemedy)
	}
}

// checkLinks warns if the job's GPUs are not all connected by links, on a node that has links.
func (r *Result) checkLinks(t Task, given []int) {
	node, devices := t.Node, t.devices
	if published := listed.Number(t.Published.GPUs, t.Listed); t.Confined && published.Has(given) {
		node, devices = t.Published, published // A cgroup hides the other GPUs, and the links to them.
	}
	hasLinks := slices.ContainsFunc(node.GPUs, func(g gres.GPU) bool {
		return slices.ContainsFunc(g.Links, func(count int) bool { return count > 0 })
	})
	gpus := plan.GPUs(devices, node, given)
	if len(gpus) < 2 || !hasLinks || slices.ContainsFunc(gpus, func(g plan.GPU) bool { return g.Links == nil }) {
		return
	}
	reached, rest := gpus[:1:1], slices.Clone(gpus[1:])
	for i := 0; i < len(reached); i++ {
		rest = slices.DeleteFunc(rest, func(g plan.GPU) bool {
			linked := g.LinksTo(reached[i]) > 0
			if linked {
				reached = append(reached, g)
			}
			return linked
		})
	}
	if len(rest) == 0 {
		return
	}
	list := func(gpus []plan.GPU) string {
		return ranges.Format(slices.Sorted(slices.Values(plan.Rank{GPUs: gpus}.Indexes())))
	}
	message := fmt.Sprintf("no direct link leads from GPU %s to GPU %s, so copies between them are slower", list(reached), list(rest))
	r.warn(codes.GPUsUnlinked, message,
		"`gresgen topo` shows which are linked; ask for whole nodes, or for as many GPUs as are linked together")
}
