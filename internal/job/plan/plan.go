// Package plan decides which GPUs, cores and network cards each rank of a job gets. It does no I/O,
// so ranks that start from the same input compute the same plan without communicating.
package plan

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/gresgen/gresgen/internal/hardware/layout"
)

// MaxRanks bounds the ranks on one node.
const MaxRanks = 4096

// GPU is a GPU that the job may use.
type GPU struct {
	// Index is its number as gres.conf counts.
	Index int
	PCI   string
	NUMA  int
	// Links counts its links to other GPUs, by their Index. Nil is unknown.
	Links []int
}

// LinksTo returns the number of links between two GPUs.
func (g GPU) LinksTo(peer GPU) int {
	count := func(from, to GPU) int {
		if to.Index >= len(from.Links) {
			return 0
		}
		return from.Links[to.Index]
	}
	return max(count(g, peer), count(peer, g))
}

// Options are the user's choices.
type Options struct {
	// AllCores also assigns the cores of NUMA nodes without a GPU.
	AllCores bool
	// ReserveCores is the number of cores at the start of each L3 cache that are left to the system.
	ReserveCores int
	// ThreadsPerCore limits the threads that a rank gets of each core. 0 is all.
	ThreadsPerCore int
}

// Plus returns o, overridden by whatever is set in others.
func (o Options) Plus(others Options) Options {
	return Options{
		AllCores:       o.AllCores || others.AllCores,
		ReserveCores:   cmp.Or(others.ReserveCores, o.ReserveCores),
		ThreadsPerCore: cmp.Or(others.ThreadsPerCore, o.ThreadsPerCore),
	}
}

// Request is a job's share of a node.
type Request struct {
	Options
	GPUs  []GPU
	CPUs  []int // in rising order
	Ranks int
	// SameGPUs gives every rank all of the GPUs, so that only the cores are divided.
	SameGPUs bool
	// LeastCPUs is the number of CPUs that the user asked for per rank. If too few are near, distant ones are added.
	LeastCPUs int
}

// Rank is what one rank gets.
type Rank struct {
	GPUs  []GPU
	Cores []layout.Core
	// NUMA is the node with most of its cores.
	NUMA  int
	Cards []layout.Card
	// Far is set if none of its cores is near one of its GPUs.
	Far bool
	// Sharers is the number of ranks on its GPU, and Turn its index among them.
	Sharers, Turn int
}

// Plan is the answer for all ranks.
type Plan struct {
	Ranks []Rank
	// Unreserved is set if ReserveCores was ignored, since it would have left no core.
	Unreserved bool
	// Crowded is set if there are more ranks than cores.
	Crowded bool
}

// Make computes the plan. It fails only if there is no rank, no GPU or no CPU.
func Make(l layout.Layout, r Request) (Plan, error) {
	cores, unreserved := usable(l, r)
	switch {
	case r.Ranks < 1 || r.Ranks > MaxRanks:
		return Plan{}, fmt.Errorf("%d ranks on one node; the number must be from 1 to %d", r.Ranks, MaxRanks)
	case len(r.GPUs) == 0:
		return Plan{}, errors.New("there is no GPU to bind to")
	case len(cores) == 0:
		return Plan{}, errors.New("there is no CPU to bind to")
	}
	p := Plan{Ranks: assignGPUs(r), Unreserved: unreserved, Crowded: r.Ranks > len(cores)}
	assignCores(l, p.Ranks, cores, r.AllCores)
	topUp(l, p.Ranks, cores, r.LeastCPUs)
	giveCards(l, p.Ranks)
	for i := range p.Ranks {
		locate(l, &p.Ranks[i])
	}
	return p, nil
}

// usable returns the cores that may be assigned.
func usable(l layout.Layout, r Request) (cores []layout.Core, unreserved bool) {
	// Reserve the first cores of each cache, not the first that the job has there: Slurm may have withheld them already.
	var free layout.Layout
	passed := map[int]int{}
	for _, core := range l.Cores {
		passed[core.L3]++
		if passed[core.L3] > r.ReserveCores {
			free.Cores = append(free.Cores, core)
		}
	}
	cores = free.Holding(r.CPUs)
	if len(cores) == 0 {
		cores, unreserved = l.Holding(r.CPUs), true
	}
	for i, core := range cores {
		if r.ThreadsPerCore > 0 && len(core.CPUs) > r.ThreadsPerCore {
			cores[i].CPUs = core.CPUs[:r.ThreadsPerCore]
		}
	}
	return cores, unreserved
}

// Joined merges some of the plan's ranks into one.
func (p Plan) Joined(l layout.Layout, ranks []int) Rank {
	joined := p.Ranks[ranks[0]]
	for _, i := range ranks[1:] {
		r := p.Ranks[i]
		joined.GPUs = slices.Concat(joined.GPUs, r.GPUs)
		joined.Cores = l.Holding(layout.CPUsOf(slices.Concat(joined.Cores, r.Cores)))
		duplicate := func(c layout.Card) bool { return slices.Contains(joined.CardNames(), c.Name) }
		joined.Cards = slices.Concat(joined.Cards, slices.DeleteFunc(slices.Clone(r.Cards), duplicate))
	}
	locate(l, &joined)
	return joined
}

// Describe returns the Rank for GPUs and CPUs that something other than the planner has chosen.
func Describe(l layout.Layout, gpus []GPU, cpus []int) Rank {
	ranks := []Rank{{GPUs: gpus, Cores: l.Holding(cpus), Sharers: 1}}
	giveCards(l, ranks)
	locate(l, &ranks[0])
	return ranks[0]
}

// locate fills in NUMA and Far. Among nodes with equally many cores, that of the first GPU wins.
func locate(l layout.Layout, r *Rank) {
	count := map[int]int{}
	var candidates []int
	for _, g := range r.GPUs {
		candidates = append(candidates, l.Home(g.NUMA))
	}
	homes := len(candidates)
	for _, core := range r.Cores {
		count[core.NUMA]++
		candidates = append(candidates, core.NUMA)
	}
	r.NUMA = layout.Unknown
	for _, numa := range candidates {
		if count[numa] > count[r.NUMA] {
			r.NUMA = numa
		}
	}
	r.Far = homes > 0 && !slices.ContainsFunc(candidates[:homes], func(home int) bool { return home == layout.Unknown || count[home] > 0 })
}

// CPUs returns the rank's CPUs, in rising order.
func (r Rank) CPUs() []int { return layout.CPUsOf(r.Cores) }

// Indexes returns the numbers of the rank's GPUs.
func (r Rank) Indexes() []int {
	indexes := make([]int, len(r.GPUs))
	for i, g := range r.GPUs {
		indexes[i] = g.Index
	}
	return indexes
}

// CardNames returns the names of the rank's network cards.
func (r Rank) CardNames() []string {
	names := make([]string, len(r.Cards))
	for i, card := range r.Cards {
		names[i] = card.Name
	}
	return names
}
