package usage

import (
	"math"

	"github.com/gresgen/gresgen/internal/hardware/detect"
)

// meter follows the counters of one physical GPU from reading to reading. Its times are uptimes.
type meter struct {
	ReadAt float64 `json:"read_at"`
	// Energy has been handed out up to EnergyAt.
	EnergyAt float64         `json:"energy_at"`
	Counter  *detect.Counter `json:"counter,omitempty"`
	// Watts and Step are those of the last sample.
	Watts *float64 `json:"watts,omitempty"`
	Step  float64  `json:"step,omitempty"`
	// Slept is the GPU's seconds of sleep at ReadAt.
	Slept *float64 `json:"slept,omitempty"`
}

func newMeter(now float64, load detect.Load) *meter {
	return &meter{ReadAt: now, EnergyAt: now, Counter: load.Energy, Slept: load.Slept}
}

// energy returns the joules since the last call, and the seconds for which they are known.
func (m *meter) energy(now, step float64, load detect.Load) (joules, seconds float64) {
	gap, before := now-m.EnergyAt, m.Counter
	if step > 0 {
		if load.Energy == nil && load.Watts == nil {
			return 0, 0 // The counter at the next sample can bridge this one.
		}
		m.Watts, m.Step = load.Watts, step
	}
	m.EnergyAt, m.Counter = now, load.Energy
	if isOlder(load.Energy, before) {
		m.Counter = before
		return 0, gap
	}
	if joules, known := counted(before, load.Energy, gap); known {
		return joules, gap
	}
	if m.Watts == nil {
		return 0, 0
	}
	seconds = credit(gap, m.Step)
	return *m.Watts * seconds, seconds
}

// mostJoules is more than any GPU can use in some seconds, with a margin for a reading that is late.
func mostJoules(seconds float64) float64 { return 3000 * (seconds + 10) }

// isOlder reports whether a count was read before another, as when a prolog and the daemon read at once.
func isOlder(c, than *detect.Counter) bool {
	return c != nil && than != nil && c.Count < than.Count && c.Count > than.Count/2 &&
		float64(than.Count-c.Count)/c.PerJoule < mostJoules(0)
}

// counted returns the joules between two readings of a counter that may have wrapped or been reset.
func counted(before, now *detect.Counter, gap float64) (joules float64, known bool) {
	switch {
	case before == nil || now == nil, before.Count == 0 && now.Count == 0: // Some cards always report 0.
		return 0, false
	case now.LongestGap > 0 && gap > now.LongestGap:
		return 0, false
	case before.Count > 0 && now.Count >= before.Count:
		return float64(now.Count-before.Count) / now.PerJoule, true
	}
	for _, largest := range []uint64{math.MaxUint32, math.MaxUint64} {
		if wrapped := (now.Count - before.Count) & largest; before.Count <= largest && now.Count <= largest && wrapped < largest/4 {
			joules = float64(wrapped) / now.PerJoule
			if joules <= mostJoules(gap) {
				return joules, true
			}
		}
	}
	joules = float64(now.Count) / now.PerJoule // It has started again from 0.
	return joules, joules <= mostJoules(gap)
}

// awake returns the seconds since the last reading in which the GPU was awake.
func (m *meter) awake(now float64, load detect.Load) (seconds float64, known bool) {
	before := m.Slept
	m.Slept = load.Slept
	if before == nil || load.Slept == nil || *load.Slept < *before {
		return 0, false
	}
	return now - m.ReadAt - (*load.Slept - *before), true
}
