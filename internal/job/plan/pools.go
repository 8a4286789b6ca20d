package plan

import (
	"cmp"
	"slices"

	"github.com/gresgen/gresgen/internal/hardware/layout"
	"github.com/gresgen/gresgen/internal/ranges"
)

// pool is the usable cores of a NUMA node, and the ranks that are to share them.
type pool struct {
	numa   int
	cores  []layout.Core
	claims []claim
}

// claim is a rank's part in a pool. Its weight is the number of the rank's GPUs that are there.
type claim struct{ rank, weight int }

// assignCores gives every rank at least one of the cores.
func assignCores(l layout.Layout, ranks []Rank, cores []layout.Core, allCores bool) {
	homes := make([][]int, len(ranks))
	for i, r := range ranks {
		for _, g := range r.GPUs {
			homes[i] = append(homes[i], l.Home(g.NUMA))
		}
	}
	pools := makePools(cores, slices.Concat(homes...))
	claimPools(l, pools, homes, (len(ranks)+len(cores)-1)/len(cores))
	if allCores {
		pools = addSpare(l, pools)
	}
	for _, p := range pools {
		for i, share := range split(p.cores, p.claims) {
			r := &ranks[p.claims[i].rank]
			r.Cores = append(r.Cores, share...)
		}
	}
}

// makePools sorts cores by NUMA node. GPUs without a known node get, as one pool, the nodes that no other GPU has.
func makePools(cores []layout.Core, homes []int) []*pool {
	var pools []*pool
	homes = slices.Compact(slices.Sorted(slices.Values(homes)))
	for _, core := range cores {
		numa := core.NUMA
		if homes[0] == layout.Unknown && !slices.Contains(homes, numa) {
			numa = layout.Unknown
		}
		i := slices.IndexFunc(pools, func(p *pool) bool { return p.numa == numa })
		if i < 0 {
			i, pools = len(pools), append(pools, &pool{numa: numa})
		}
		pools[i].cores = append(pools[i].cores, core)
	}
	return pools
}

// claimPools gives each rank a claim on the pools of its GPUs or, if those are full, on the nearest pool with room.
func claimPools(l layout.Layout, pools []*pool, homes [][]int, ranksPerCore int) {
	hasRoom := func(p *pool) bool { return len(p.claims) < len(p.cores)*ranksPerCore }
	// join adds a rank to at most limit more of its GPUs' pools, and reports whether it added it to any.
	join := func(rank, limit int) bool {
		joined := 0
		for _, p := range pools {
			weight := len(ranges.Common(homes[rank], []int{p.numa}))
			entered := slices.ContainsFunc(p.claims, func(c claim) bool { return c.rank == rank })
			if joined < limit && weight > 0 && !entered && hasRoom(p) {
				p.claims = append(p.claims, claim{rank, weight})
				joined++
			}
		}
		return joined > 0
	}
	var displaced []int
	for rank := range homes {
		if !join(rank, 1) {
			displaced = append(displaced, rank)
		}
	}
	for _, rank := range displaced {
		home := homes[rank][0]
		open := slices.DeleteFunc(slices.Clone(pools), func(p *pool) bool { return !hasRoom(p) })
		nearest := slices.MinFunc(open, func(a, b *pool) int {
			// At equal distance, the pool with more cores for each rank wins.
			return cmp.Or(cmp.Compare(l.Distance(home, a.numa), l.Distance(home, b.numa)),
				cmp.Compare(len(b.cores)*(len(a.claims)+1), len(a.cores)*(len(b.claims)+1)))
		})
		nearest.claims = append(nearest.claims, claim{rank, len(homes[rank])})
	}
	// A rank with GPUs on several NUMA nodes joins more pools only now, when every rank has a core.
	for rank := 0; ranksPerCore == 1 && rank < len(homes); rank++ {
		join(rank, len(pools))
	}
	for _, p := range pools {
		slices.SortFunc(p.claims, func(a, b claim) int { return cmp.Compare(a.rank, b.rank) })
	}
}

// addSpare shares the pools without ranks among the ranks nearest to them.
// Pools that are near the same ranks are joined first, so that each rank gets one contiguous range.
func addSpare(l layout.Layout, pools []*pool) []*pool {
	used := slices.DeleteFunc(slices.Clone(pools), func(p *pool) bool { return len(p.claims) == 0 })
	var spare []*pool
	for _, p := range pools {
		if len(p.claims) > 0 {
			continue
		}
		distance := func(to *pool) int { return l.Distance(to.numa, p.numa) }
		least := distance(slices.MinFunc(used, func(a, b *pool) int { return cmp.Compare(distance(a), distance(b)) }))
		var claims []claim
		for _, near := range used {
			if distance(near) == least {
				claims = append(claims, near.claims...)
			}
		}
		i := slices.IndexFunc(spare, func(s *pool) bool { return slices.Equal(s.claims, claims) })
		if i < 0 {
			i, spare = len(spare), append(spare, &pool{claims: claims})
		}
		spare[i].cores = append(spare[i].cores, p.cores...)
	}
	for _, s := range spare {
		s.claims = s.claims[:min(len(s.claims), len(s.cores))] // A spare core is not worth sharing.
	}
	return append(used, spare...)
}

// topUp gives each rank enough cores for leastCPUs, if there are enough for all ranks.
// It takes the nearest ones that are idle or that another rank can spare.
func topUp(l layout.Layout, ranks []Rank, cores []layout.Core, leastCPUs int) {
	threads := len(cores[0].CPUs)
	due := min((leastCPUs+threads-1)/threads, len(cores)/len(ranks))
	if !slices.ContainsFunc(ranks, func(r Rank) bool { return len(r.Cores) < due }) {
		return
	}
	without := func(cores, taken []layout.Core) []layout.Core {
		return slices.DeleteFunc(slices.Clone(cores), func(c layout.Core) bool {
			return slices.ContainsFunc(taken, func(other layout.Core) bool { return other.CPUs[0] == c.CPUs[0] })
		})
	}
	idle := cores
	var spare []layout.Core
	for _, r := range ranks {
		idle = without(idle, r.Cores)
		spare = append(spare, r.Cores[min(due, len(r.Cores)):]...)
	}
	free := slices.Concat(idle, spare)
	for i := range ranks {
		home := l.Home(ranks[i].GPUs[0].NUMA)
		slices.SortStableFunc(free, func(a, b layout.Core) int { return cmp.Compare(l.Distance(home, a.NUMA), l.Distance(home, b.NUMA)) })
		taken := free[:max(due-len(ranks[i].Cores), 0)]
		free = free[len(taken):]
		for j := range ranks {
			ranks[j].Cores = without(ranks[j].Cores, taken)
		}
		ranks[i].Cores = append(ranks[i].Cores, taken...)
	}
}
