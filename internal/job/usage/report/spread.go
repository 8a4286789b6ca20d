package report

import (
	"slices"

	"github.com/gresgen/gresgen/internal/job/usage"
)

// spread describes one figure of some GPUs or tasks, as far as they have it.
type spread struct {
	isKnown bool
	// Of an even number, median is the mean of the two in the middle, and lowerMedian the lower of them.
	lowest, lowerMedian, median, highest float64
}

func spreadOf[T any](items []T, figure func(T) *float64) spread {
	var values []float64
	for _, item := range items {
		if value := figure(item); value != nil {
			values = append(values, *value)
		}
	}
	if values == nil {
		return spread{}
	}
	slices.Sort(values)
	last := len(values) - 1
	return spread{true, values[0], values[last/2], (values[last/2] + values[(last+1)/2]) / 2, values[last]}
}

func busyOf(g usage.GPU) *float64      { return g.Busy }
func joulesOf(g usage.GPU) *float64    { return g.Joules }
func bandwidthOf(g usage.GPU) *float64 { return g.MemoryBandwidth }
func tensorOf(g usage.GPU) *float64    { return g.Tensor }
func powerOf(g usage.GPU) *float64     { return g.PowerLimited }
func heatOf(g usage.GPU) *float64      { return g.HeatLimited }
func spinningOf(g usage.GPU) *float64  { return g.Spinning }
func celsiusOf(g usage.GPU) *float64   { return g.Celsius }

func peakOf(g usage.GPU) *float64 {
	if g.MemoryPeak == nil {
		return nil
	}
	peak := float64(*g.MemoryPeak)
	return &peak
}

func valueOf(known *float64) float64 {
	if known == nil {
		return 0
	}
	return *known
}

// stretched returns a timeline in some number of parts. Nodes that took fewer samples have fewer.
func stretched(timeline usage.Timeline, parts int) usage.Timeline {
	result := make(usage.Timeline, parts)
	for i := 0; i < parts && len(timeline) > 0; i++ {
		result[i] = timeline[i*len(timeline)/parts]
	}
	return result
}

func mostParts(gpus []usage.GPU) (parts int) {
	for _, g := range gpus {
		parts = max(parts, len(g.Timeline))
	}
	return parts
}

// meanTimeline returns the mean of the GPUs that were measured in each part.
func meanTimeline(gpus []usage.GPU) usage.Timeline {
	parts := mostParts(gpus)
	sums, counts := make([]float64, parts), make([]float64, parts)
	for _, g := range gpus {
		for i, part := range stretched(g.Timeline, parts) {
			if part != nil {
				sums[i], counts[i] = sums[i]+*part, counts[i]+1
			}
		}
	}
	timeline := make(usage.Timeline, parts)
	for i := range timeline {
		if counts[i] > 0 {
			sums[i] /= counts[i]
			timeline[i] = &sums[i]
		}
	}
	return timeline
}
