package report

import (
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/gresgen/gresgen/internal/job/usage"
	"github.com/gresgen/gresgen/internal/wording"
)

const (
	unknown = "unknown"
	minute  = "2006-01-02 15:04"
)

func hours(value float64) string {
	if value < 10 {
		return fmt.Sprintf("%.2f", value)
	}
	return fmt.Sprintf("%.0f", value)
}

func percent(share float64) string { return fmt.Sprintf("%.0f%%", 100*share) }

// share is "" for what is unknown, so that a table drops a column which no GPU has.
func share(known *float64) string {
	if known == nil {
		return ""
	}
	return percent(*known)
}

func bar(busy *float64) string {
	const width = 10
	if busy == nil {
		return unknown
	}
	full := min(max(int(math.Round(*busy*width)), 0), width)
	return fmt.Sprintf("%s%s %4s", strings.Repeat("█", full), strings.Repeat("░", width-full), percent(*busy))
}

// sparkline draws a part that is idle as _, and one that was not measured as ?.
func sparkline(timeline usage.Timeline) string {
	levels := []rune("▁▂▃▄▅▆▇█")
	var b strings.Builder
	for _, part := range timeline {
		switch {
		case part == nil:
			b.WriteByte('?')
		case *part < usage.IdleBelow:
			b.WriteByte('_')
		default:
			b.WriteRune(levels[min(int(*part*float64(len(levels))), len(levels)-1)])
		}
	}
	return b.String()
}

func memory(g usage.GPU) string {
	switch {
	case g.MemoryPeak == nil:
		return unknown
	case g.MemoryBytes == nil:
		return wording.Size(*g.MemoryPeak)
	}
	return wording.Size(*g.MemoryPeak) + " of " + wording.Size(*g.MemoryBytes)
}

func energy(joules *float64) string {
	switch {
	case joules == nil:
		return unknown
	case *joules < 3600:
		return fmt.Sprintf("%.0f J", *joules)
	case *joules < 3.6e6:
		return fmt.Sprintf("%.1f Wh", *joules/3600)
	}
	return fmt.Sprintf("%.1f kWh", *joules/3.6e6)
}

func length(seconds float64) string {
	switch d := duration(seconds); {
	case d < time.Minute:
		return fmt.Sprintf("%.1f s", d.Seconds())
	case d < time.Hour:
		return fmt.Sprintf("%d min %d s", d/time.Minute, d%time.Minute/time.Second)
	default:
		return fmt.Sprintf("%d h %d min", d/time.Hour, d%time.Hour/time.Minute)
	}
}

// rough is for a time that is known only to a part of the timeline.
func rough(seconds float64) string {
	switch {
	case seconds < 120:
		return fmt.Sprintf("%.0f s", seconds)
	case seconds < 2*3600:
		return fmt.Sprintf("%.0f min", seconds/60)
	}
	return fmt.Sprintf("%.0f h", seconds/3600)
}
