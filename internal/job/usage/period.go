package usage

import "time"

// Period is the time from Since up to, but without, Until. A zero time is no limit.
type Period struct{ Since, Until time.Time }

// Overlaps reports whether a run lies partly in the period. One that took no time lies where it started.
func (p Period) Overlaps(start, end time.Time) bool {
	return (p.Until.IsZero() || start.Before(p.Until)) && (end.After(p.Since) || !start.Before(p.Since))
}

// Clip returns the part of a run that lies in the period. It must overlap.
func (p Period) Clip(start, end time.Time) (from, to time.Time) {
	if start.Before(p.Since) {
		start = p.Since
	}
	if !p.Until.IsZero() && end.After(p.Until) {
		end = p.Until
	}
	return start, end
}

// Share returns how much of a run lies in the period, from 0 to 1.
func (p Period) Share(start, end time.Time) float64 {
	switch {
	case !p.Overlaps(start, end):
		return 0
	case !end.After(start):
		return 1
	}
	from, to := p.Clip(start, end)
	return to.Sub(from).Seconds() / end.Sub(start).Seconds()
}
