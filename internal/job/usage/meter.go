package usage

import (
	"github.com/gresgen/gresgen/internal/hardware/detect"
	"github.com/gresgen/gresgen/internal/hardware/sysfs"
)

// meter follows the energy of one physical GPU from reading to reading. Its times are uptimes.
type meter struct {
	ReadAt float64 `json:"read_at"`
	// Energy has been handed out up to EnergyAt.
	EnergyAt float64         `json:"energy_at"`
	Counter  *detect.Counter `json:"counter,omitempty"`
	// Watts and Step are those of the last sample.
	Watts *float64 `json:"watts,omitempty"`
	Step  float64  `json:"step,omitempty"`
	// LimitWatts is the most that it may draw, and IdleWatts the least that it has drawn while idle. 0 is unknown.
	LimitWatts float64 `json:"limit_watts,omitempty"`
	IdleWatts  float64 `json:"idle_watts,omitempty"`

	// Last is the whole GPU at the last sample, at SampledAt. Its use and power are means since the one before, where counters have them.
	Last      sysfs.Sensors `json:"last,omitzero"`
	SampledAt float64       `json:"sampled_at,omitempty"`
}

func newMeter(now float64, load detect.Load) *meter {
	m := &meter{ReadAt: now, EnergyAt: now, Counter: load.Energy}
	m.noteLevels(load)
	return m
}

func (m *meter) noteLevels(load detect.Load) {
	if valueOf(load.LimitWatts) > 0 {
		m.LimitWatts = *load.LimitWatts
	}
	if watts := valueOf(load.Watts); watts > 0 && load.Busy != nil && *load.Busy == 0 && (m.IdleWatts == 0 || watts < m.IdleWatts) {
		m.IdleWatts = watts
	}
}

// draw is what a GPU has drawn between two readings.
type draw struct {
	// joules are known for some seconds. bySensor is what the sensor of power makes of them, against which a counter is checked.
	joules, seconds, bySensor float64
	// afterReset is set if the counter has started again.
	afterReset bool
}

func (m *meter) take(now, step float64, load detect.Load) (d draw) {
	gap, before := now-m.EnergyAt, m.Counter
	m.ReadAt = now
	m.noteLevels(load)
	if step > 0 {
		if load.Energy == nil && load.Watts == nil {
			return d // The counter at the next sample can bridge this one.
		}
		m.Watts, m.Step = load.Watts, step
	}
	m.EnergyAt, m.Counter = now, load.Energy
	if m.Watts != nil {
		d.seconds = secondsCoveredBySample(gap, m.Step)
		d.joules = *m.Watts * d.seconds
	}
	d.bySensor = d.joules
	if before == nil || load.Energy == nil {
		return d
	}
	if isEarlier(*load.Energy, *before, m.mostJoules(0)) {
		m.Counter, d.joules, d.seconds = before, 0, gap
		return d
	}
	joules, known := m.counted(*before, *load.Energy, gap)
	if known {
		d.joules, d.seconds = joules, gap
	}
	d.afterReset = load.Energy.Count < before.Count && !load.Energy.Is32Bits
	return d
}

// mostJoules is more than the GPU can use in some seconds, with a margin for a reading that is late.
func (m *meter) mostJoules(seconds float64) float64 {
	const anyGPU = 3000 // watts
	if m.LimitWatts > 0 {
		return min(2*m.LimitWatts, anyGPU) * (seconds + 10)
	}
	return anyGPU * (seconds + 10)
}

// counted returns the joules between two readings of a counter that may have wrapped, jumped or been reset.
func (m *meter) counted(before, now detect.Counter, gap float64) (joules float64, known bool) {
	switch {
	case before.Count == 0 && now.Count == 0: // Some cards always report 0.
		return 0, false
	case now.LongestGap > 0 && gap > now.LongestGap:
		return 0, false
	}
	most := m.mostJoules(gap) * now.PerUnit
	if count, known := rise(before, now, most); known || now.Count >= before.Count {
		return count / now.PerUnit, known
	}
	return float64(now.Count) / now.PerUnit, float64(now.Count) <= most // It has started again from 0.
}

// spinningBelow returns the power that is little more than idle, and the idle power itself.
// A GPU that waits in a loop draws about a tenth of the way from there to its limit.
func (m *meter) spinningBelow() (watts, idle float64, known bool) {
	switch {
	case m.LimitWatts > 0 && m.IdleWatts > 0:
		idle = min(m.IdleWatts, 0.3*m.LimitWatts) // The sensor may still show the last job.
	case m.LimitWatts > 0:
		idle = 0.2 * m.LimitWatts
	default:
		return 1.4 * m.IdleWatts, m.IdleWatts, m.IdleWatts > 0
	}
	return idle + 0.12*(m.LimitWatts-idle), idle, true
}
