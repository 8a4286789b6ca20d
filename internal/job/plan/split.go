package plan

import (
	"slices"

	"github.com/gresgen/gresgen/internal/hardware/layout"
)

// split cuts cores into one run for each claim. With too few cores, neighbours share one.
func split(cores []layout.Core, claims []claim) [][]layout.Core {
	if len(claims) == 0 {
		return nil
	}
	if len(claims) > len(cores) {
		var shares [][]layout.Core
		for i := range claims {
			shares = append(shares, []layout.Core{cores[i*len(cores)/len(claims)]})
		}
		return shares
	}
	shares := splitAtCaches(cores, claims)
	for i, share := range shares {
		// The slowest rank limits the job, so cut at cache boundaries only if every share is within one core of an even split.
		if off := len(share)*weightOf(claims) - len(cores)*claims[i].weight; max(off, -off) >= weightOf(claims) {
			return splitEvenly(cores, claims)
		}
	}
	return shares
}

// splitAtCaches cuts at the boundary between two caches that is fairest, and does the same on either side.
func splitAtCaches(cores []layout.Core, claims []claim) [][]layout.Core {
	var bestCut, bestCount int
	var best float64
	total := weightOf(claims)
	for cut := 1; cut < len(cores); cut++ {
		if cores[cut].L3 == cores[cut-1].L3 && cores[cut].NUMA == cores[cut-1].NUMA {
			continue
		}
		left := 0
		for count := 1; count < len(claims) && count <= cut; count++ {
			left += claims[count-1].weight
			// A cut's score is the number of cores per GPU on the side that has fewer.
			poorer := min(float64(cut)/float64(left), float64(len(cores)-cut)/float64(total-left))
			if poorer > best && len(claims)-count <= len(cores)-cut {
				best, bestCut, bestCount = poorer, cut, count
			}
		}
	}
	if bestCut == 0 {
		return splitEvenly(cores, claims)
	}
	return slices.Concat(splitAtCaches(cores[:bestCut], claims[:bestCount]), splitAtCaches(cores[bestCut:], claims[bestCount:]))
}

// splitEvenly divides by weight and ignores caches. There must be a core for each claim.
func splitEvenly(cores []layout.Core, claims []claim) [][]layout.Core {
	var shares [][]layout.Core
	left := weightOf(claims)
	for i, c := range claims {
		due := (len(cores)*c.weight + left - 1) / left
		size := min(due, len(cores)-(len(claims)-1-i))
		shares, cores, left = append(shares, cores[:size]), cores[size:], left-c.weight
	}
	return shares
}

func weightOf(claims []claim) int {
	sum := 0
	for _, c := range claims {
		sum += c.weight
	}
	return sum
}
