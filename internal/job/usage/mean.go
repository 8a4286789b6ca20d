package usage

import (
	"math"
	"slices"

	"github.com/gresgen/gresgen/internal/hardware/detect"
)

// mean adds up one share of a GPU's time, from the best that each reading has of it. Its times are uptimes.
type mean struct {
	// Sum is the share times the seconds, over the Seconds that were measured.
	// Quiet is the part of those in which it was 0 or may have been.
	Sum     float64 `json:"sum,omitempty"`
	Seconds float64 `json:"seconds,omitempty"`
	Quiet   float64 `json:"quiet,omitempty"`
	// At is up to when it has been added up, and Last the share there.
	At   float64  `json:"at"`
	Last *float64 `json:"last,omitempty"`

	// Counters are as they were at CountedAt.
	Counters  []detect.Counter `json:"counters,omitempty"`
	CountedAt float64          `json:"counted_at,omitempty"`
	// HasRisen is set once they have shown that they count, and WasBusy if the last glimpse was not 0.
	HasRisen bool `json:"has_risen,omitempty"`
	WasBusy  bool `json:"was_busy,omitempty"`
}

// instant is a reading's place in time.
type instant struct {
	now float64
	// covered is the seconds before now for which a glimpse may stand. It is 0 at a job's start and end.
	covered float64
	// afterReset is set if the GPU's counters have started again since the last reading.
	afterReset bool
}

// take adds what a reading has since the last, and returns that.
func (m *mean) take(at instant, g detect.Gauge) []detect.Span {
	const ringDelay = 2 // The newest of the driver's own samples is never older.
	spans := slices.Clone(g.Spans)
	counted, isCounted := m.count(at, g)
	switch last := len(spans) - 1; {
	case last >= 0 && (spans[last].To > m.At || at.now-m.At < ringDelay):
		// The ring is shorter than a long step, and then stands for all of it, as a glimpse would.
		if from := at.now - at.covered; spans[0].From > max(m.At, from) {
			spans = slices.Insert(spans, 0, detect.Span{From: from, To: spans[0].From, Share: shareOf(spans)})
		}
	case isCounted:
		spans = []detect.Span{counted}
	case g.Glimpse != nil && at.covered > 0 && *g.Glimpse >= 0 && *g.Glimpse <= 1:
		spans = []detect.Span{{From: at.now - at.covered, To: at.now, Share: *g.Glimpse}}
	default:
		spans = nil
	}
	spans = slices.DeleteFunc(spans, func(s detect.Span) bool { return s.To <= m.At || s.From >= at.now })
	for i := range spans {
		spans[i].From, spans[i].To = max(spans[i].From, m.At), min(spans[i].To, at.now)
		m.add(spans[i])
	}
	if isCounted && len(spans) == 1 && spans[0].To-spans[0].From > at.covered+1 && counted.Share >= IdleBelow {
		m.Quiet += (spans[0].To - spans[0].From) * max(1-counted.Share, 0) // No sample has seen when it was quiet.
	}
	return spans
}

func (m *mean) add(s detect.Span) {
	seconds := s.To - s.From
	m.Sum, m.Seconds, m.At, m.Last = m.Sum+s.Share*seconds, m.Seconds+seconds, s.To, pointer(min(s.Share, 1))
	if s.Share < IdleBelow {
		m.Quiet += seconds
	}
}

// extend lets the last share stand for some seconds up to a job's end.
func (m *mean) extend(now, step float64) []detect.Span {
	if m.Last == nil || now <= m.At {
		return nil
	}
	span := detect.Span{From: m.At, To: m.At + secondsCoveredBySample(now-m.At, step), Share: *m.Last}
	m.add(span)
	return []detect.Span{span}
}

// count returns the share since the last reading of the counters, if they can be believed.
func (m *mean) count(at instant, g detect.Gauge) (span detect.Span, known bool) {
	before, wasBusy := m.Counters, m.WasBusy
	span = detect.Span{From: m.CountedAt, To: at.now}
	m.WasBusy = g.Glimpse != nil && *g.Glimpse > 0
	if len(g.Counters) == 0 || at.now <= m.CountedAt {
		return span, false
	}
	if len(before) == len(g.Counters) && !at.afterReset && isEarlier(g.Counters[0], before[0], 1) {
		return span, false // The next reading has this time too.
	}
	m.Counters, m.CountedAt = g.Counters, at.now
	if len(before) != len(g.Counters) || at.afterReset {
		return span, false
	}
	for i, c := range g.Counters {
		share, known := shareBetween(before[i], c, span.To-span.From)
		if !known {
			return span, false
		}
		span.Share, m.HasRisen = max(span.Share, share), m.HasRisen || c.Count != before[i].Count
	}
	// Some firmware leaves a counter at 0 or lets it stand, and then only a glimpse shows the work.
	isDead := g.Glimpse != nil && !m.HasRisen && (g.Counters[0].Count == 0 || wasBusy && m.WasBusy)
	return span, !isDead
}

// isEarlier reports whether a count was read just before another, as when a prolog and the daemon read at once.
func isEarlier(c, than detect.Counter, units float64) bool {
	perUnit := c.PerUnit
	if c.Ticks != nil {
		perUnit = 1000
	}
	return c.Count < than.Count && c.Count > than.Count/2 && float64(than.Count-c.Count) <= units*perUnit
}

// rise returns how far a counter has risen, if that is at most some count.
func rise(before, now detect.Counter, most float64) (count float64, known bool) {
	difference := now.Count - before.Count
	if now.Is32Bits && before.Count <= math.MaxUint32 && now.Count < before.Count {
		difference &= math.MaxUint32
	}
	if now.FalseWrap > 0 && now.Count >= before.Count && float64(difference) > most {
		difference %= now.FalseWrap
	}
	return float64(difference), float64(difference) <= most
}

// shareBetween returns the share of some seconds that a counter has counted. It may be a little over 1, as firmware counts in steps.
func shareBetween(before, now detect.Counter, gap float64) (share float64, known bool) {
	const lateness = 1 // second
	if now.LongestGap > 0 && gap > now.LongestGap {
		return 0, false
	}
	if now.Ticks != nil && before.Ticks != nil {
		ticks := float64(uint32(*now.Ticks - *before.Ticks))
		count, known := rise(before, now, ticks)
		return count / max(ticks, 1), known && ticks < math.MaxUint32/2
	}
	count, known := rise(before, now, (1.02*gap+lateness)*now.PerUnit)
	share = count / now.PerUnit / gap
	if now.CountsRest {
		share = max(1-share, 0)
	}
	return share, known
}

func secondsOf(spans []detect.Span) (sum, seconds float64) {
	for _, s := range spans {
		sum, seconds = sum+s.Share*(s.To-s.From), seconds+s.To-s.From
	}
	return sum, seconds
}

func shareOf(spans []detect.Span) float64 {
	sum, seconds := secondsOf(spans)
	return sum / max(seconds, 1e-9)
}

// measuredIn returns the seconds that were measured of a job that ran for some. A slow epilog and a suspension add quiet ones.
func (m *mean) measuredIn(ran float64) float64 {
	return m.Seconds - min(max(m.Seconds-ran, 0), m.Quiet)
}

// over returns the mean for a job that ran for some seconds, or nil.
func (m *mean) over(ran float64) *float64 {
	measured := m.measuredIn(ran)
	if measured <= 0 {
		return nil
	}
	return pointer(round(min(m.Sum/measured, 1), 4))
}
