package merge

import (
	"cmp"
	"runtime"
	"slices"
	"sync"

	"github.com/gresgen/gresgen/internal/wording"
	"github.com/gresgen/gresgen/slurmconf"
)

func byName(a, b *Member) int { return slurmconf.CompareHosts(a.Name, b.Name) }

// GroupBy keeps the order of members, within the groups and among them.
func GroupBy[Key comparable](members []*Member, key func(*Member) Key) [][]*Member {
	var byKey wording.Groups[Key, *Member]
	for _, m := range members {
		byKey.Add(key(m), m)
	}
	var groups [][]*Member
	for _, group := range byKey.All() {
		groups = append(groups, group)
	}
	return groups
}

// EachGroup runs work for many groups side by side, and hands the results to use, one at a time and in order.
// It keeps only a few hundred results at once, as each may hold a whole node.
func EachGroup[Result any](groups [][]*Member, work func([]*Member) (Result, error), use func(Result)) error {
	workers := runtime.GOMAXPROCS(0)
	for batch := range slices.Chunk(groups, 256) {
		results, errs := make([]Result, len(batch)), make([]error, len(batch))
		var wg sync.WaitGroup
		for first := range workers {
			wg.Go(func() {
				for i := first; i < len(batch); i += workers {
					results[i], errs[i] = work(batch[i])
				}
			})
		}
		wg.Wait()
		if err := cmp.Or(errs...); err != nil {
			return err
		}
		for _, result := range results {
			use(result)
		}
	}
	return nil
}

// memorySlack is how many MiB above the lowest still count as the same memory: kernels and firmware reserve differing amounts.
func memorySlack(lowest int) int { return min(max(lowest/200, 128), 1024) }

// ByMemory groups the members that have about the same memory. Groups and members ascend.
func ByMemory(members []*Member) [][]*Member {
	rest := slices.SortedStableFunc(slices.Values(members), func(a, b *Member) int { return cmp.Compare(a.RealMemory, b.RealMemory) })
	var groups [][]*Member
	for len(rest) > 0 {
		lowest, n := rest[0].RealMemory, 1
		for n < len(rest) && rest[n].RealMemory-lowest <= memorySlack(lowest) {
			n++
		}
		groups, rest = append(groups, rest[:n:n]), rest[n:]
	}
	return groups
}

// Names returns the members' names.
func Names(members []*Member) []string {
	names := make([]string, len(members))
	for i, m := range members {
		names[i] = m.Name
	}
	return names
}

func fold(members []*Member) string { return slurmconf.Fold(Names(members)) }
