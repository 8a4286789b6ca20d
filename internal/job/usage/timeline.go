package usage

import (
	"math"

	"github.com/gresgen/gresgen/internal/hardware/detect"
)

const (
	// timelineParts is the length of a record's timeline.
	timelineParts = 30
	// mostBuckets keeps at least two buckets for each of those parts.
	mostBuckets = 4 * timelineParts
)

// history is a GPU's use over a job of any length, in a bounded number of buckets. When they are full, their width doubles.
type history struct {
	// From is the uptime at which the first bucket starts, and Width is in seconds.
	From  float64 `json:"from"`
	Width float64 `json:"width"`
	// Busy and Measured are in units of a bucket's width over fullBucket. Whole numbers are short, and quick to write.
	Busy     []int32 `json:"busy"`
	Measured []int32 `json:"measured"`
	// Readings counts those that have added something.
	Readings int `json:"readings"`
}

const fullBucket = 1 << 24

func (h *history) add(spans []detect.Span) {
	if len(spans) == 0 {
		return
	}
	if h.Width == 0 {
		h.From, h.Width = spans[0].From, 1.0/32
	}
	h.Readings++
	for spans[len(spans)-1].To > h.From+mostBuckets*h.Width {
		h.Width, h.Busy, h.Measured = 2*h.Width, halved(h.Busy), halved(h.Measured)
	}
	for _, s := range spans {
		h.eachBucket(s.From, s.To, mostBuckets, func(i int, part float64) {
			for len(h.Busy) <= i {
				h.Busy, h.Measured = append(h.Busy, 0), append(h.Measured, 0)
			}
			h.Busy[i] += int32(math.Round(part * min(s.Share, 16) * fullBucket))
			h.Measured[i] += int32(math.Round(part * fullBucket))
		})
	}
}

func halved(buckets []int32) []int32 {
	wider := make([]int32, (len(buckets)+1)/2)
	for i, value := range buckets {
		wider[i/2] += value / 2
	}
	return wider
}

// eachBucket visits those of some buckets that a time overlaps, with the part of each that it covers.
func (h *history) eachBucket(from, to float64, count int, visit func(i int, part float64)) {
	first, last := max((from-h.From)/h.Width, 0), min((to-h.From)/h.Width, float64(count))
	for i := int(min(first, float64(count))); float64(i) < last; i++ {
		visit(i, min(float64(i+1), last)-max(float64(i), first))
	}
}

// timeline returns the use in equal parts of some seconds from an uptime, or nil if none was measured.
func (h *history) timeline(from, seconds float64) Timeline {
	if h.Readings == 0 || seconds <= 0 || len(h.Busy) != len(h.Measured) {
		return nil
	}
	parts := make(Timeline, min(h.Readings, timelineParts))
	width := seconds / float64(len(parts))
	for p := range parts {
		var busy, measured float64
		h.eachBucket(from+float64(p)*width, from+float64(p+1)*width, len(h.Busy), func(i int, part float64) {
			busy, measured = busy+part*float64(h.Busy[i]), measured+part*float64(h.Measured[i])
		})
		if measured/fullBucket*h.Width > width/10 {
			parts[p] = pointer(round(min(busy/measured, 1), 2))
		}
	}
	return parts
}
