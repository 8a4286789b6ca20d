package plan

import (
	"cmp"
	"slices"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/node/listed"
)

// assignGPUs creates the ranks, each with its GPUs.
func assignGPUs(r Request) []Rank {
	ranks := make([]Rank, r.Ranks)
	switch count := len(r.GPUs); {
	case r.SameGPUs:
		for i := range ranks {
			ranks[i] = Rank{GPUs: r.GPUs, Sharers: 1}
		}
	case r.Ranks < count:
		for i, block := range blocks(r.GPUs, r.Ranks) {
			ranks[i] = Rank{GPUs: block, Sharers: 1}
		}
	default:
		for g := range r.GPUs {
			first, end := shareOf(g, count, r.Ranks)
			for i := first; i < end; i++ {
				ranks[i] = Rank{GPUs: r.GPUs[g : g+1], Sharers: end - first, Turn: i - first}
			}
		}
	}
	return ranks
}

// shareOf cuts total items into runs of equal length, and returns the bounds of one run. The first runs take the remainder.
func shareOf(run, runs, total int) (first, end int) {
	start := func(run int) int { return run*(total/runs) + min(run, total%runs) }
	return start(run), start(run + 1)
}

// blocks divides the GPUs into count groups. It starts with consecutive GPUs, and swaps pairs while that makes the groups closer.
func blocks(gpus []GPU, count int) [][]GPU {
	scores := closeness(gpus)
	blockOf := make([]int, len(gpus))
	for block := range count {
		first, end := shareOf(block, count, len(gpus))
		for g := first; g < end; g++ {
			blockOf[g] = block
		}
	}
	// gain is how much a's closeness to its group grows if it takes b's place.
	gain := func(a, b int) int {
		sum := 0
		for other, block := range blockOf {
			switch {
			case other == a || other == b:
			case block == blockOf[b]:
				sum += scores[a][other]
			case block == blockOf[a]:
				sum -= scores[a][other]
			}
		}
		return sum
	}
	for improved := true; improved; {
		improved = false
		for a := range gpus {
			for b := range a {
				if blockOf[a] != blockOf[b] && gain(a, b)+gain(b, a) > 0 {
					blockOf[a], blockOf[b], improved = blockOf[b], blockOf[a], true
				}
			}
		}
	}
	all := make([][]GPU, count)
	for g, block := range blockOf {
		all[block] = append(all[block], gpus[g])
	}
	slices.SortFunc(all, func(a, b []GPU) int { return cmp.Compare(a[0].Index, b[0].Index) })
	return all
}

// closeness rates each pair of GPUs. A direct link counts most, then being on the same card, then the same NUMA node.
func closeness(gpus []GPU) [][]int {
	const perLink, sameCard, sameNUMA = 1 << 22, 1 << 11, 1
	scores := make([][]int, len(gpus))
	for a, g := range gpus {
		scores[a] = make([]int, len(gpus))
		for b, peer := range gpus {
			scores[a][b] = perLink * g.LinksTo(peer)
			if g.PCI == peer.PCI {
				scores[a][b] += sameCard
			}
			if g.NUMA == peer.NUMA {
				scores[a][b] += sameNUMA
			}
		}
	}
	return scores
}

// GPUs returns some of the GPUs of n, by Slurm's indexes, in the form that a [Request] needs.
func GPUs(d listed.GPUs, n *gres.Node, indexes []int) []GPU {
	columns := make([]int, len(indexes)) // their places in Links
	for i, index := range indexes {
		files := d[index].Files
		columns[i] = slices.IndexFunc(n.GPUs, func(g gres.GPU) bool { return slices.Equal(g.Files, files) })
	}
	gpus := make([]GPU, len(indexes))
	for i, index := range indexes {
		g := d[index]
		gpus[i] = GPU{Index: index, PCI: g.PCI, NUMA: g.NUMA}
		if g.Links == nil {
			continue
		}
		gpus[i].Links = make([]int, slices.Max(indexes)+1)
		for j, column := range columns {
			if column >= 0 {
				gpus[i].Links[indexes[j]] = max(g.Links[column], 0)
			}
		}
	}
	return gpus
}
