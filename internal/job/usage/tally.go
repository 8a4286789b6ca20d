package usage

import (
	"cmp"
	"slices"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/hardware/detect"
	"github.com/gresgen/gresgen/internal/node/jobs"
	"github.com/gresgen/gresgen/internal/node/render"
)

// tally has the sums of one job on one GPU. Its times are in seconds.
type tally struct {
	GPU gres.GPU `json:"gpu"`
	// SharedSeconds is the part of the job's time that counts for the other jobs on the GPU.
	SharedSeconds float64 `json:"yielded,omitempty"`
	// SampledAt is the uptime of the last sample, and Step the time since the one before. That is 0 before the first.
	SampledAt float64 `json:"sampled_at"`
	Step      float64 `json:"step,omitempty"`

	Use          mean    `json:"use"`
	Bandwidth    mean    `json:"bandwidth"`
	Tensor       mean    `json:"tensor"`
	PowerLimited mean    `json:"power_limited"`
	HeatLimited  mean    `json:"heat_limited"`
	Spinning     mean    `json:"spinning"`
	History      history `json:"history"`
	// IdleFor and SpinningFor are how long it has been so. A gap in the readings neither adds to them nor ends them.
	IdleFor     float64 `json:"idle_for,omitempty"`
	SpinningFor float64 `json:"spinning_for,omitempty"`

	Peak *int `json:"peak,omitempty"`
	Size int  `json:"size,omitempty"`
	// DegreeSeconds is the temperature times the seconds, over CelsiusSeconds.
	DegreeSeconds  float64 `json:"degree_seconds,omitempty"`
	CelsiusSeconds float64 `json:"celsius_seconds,omitempty"`

	Joules         float64 `json:"joules"`
	EnergySeconds  float64 `json:"energy_seconds"`
	JoulesBySensor float64 `json:"joules_by_sensor,omitempty"`
	// LeastJoules is what the GPU would have drawn if it had been idle.
	LeastJoules float64  `json:"least_joules,omitempty"`
	Caveats     []Caveat `json:"covers,omitempty"`
}

func newTally(g gres.GPU, now float64) *tally {
	t := &tally{SampledAt: now, Size: g.MemoryMiB << 20, GPU: gres.GPU{
		Vendor: g.Vendor, PCI: g.PCI, Model: g.Model, Type: cmp.Or(g.Type, g.DefaultType()), Files: g.Files,
		Partition: g.Partition, MIG: g.MIG,
	}}
	for _, m := range t.means() {
		m.At = now
	}
	switch {
	case g.MIG != nil:
		t.addCaveat(MIG)
	case g.Mode() != "SPX":
		t.addCaveat(Partition)
	}
	return t
}

func (t *tally) means() []*mean {
	return []*mean{&t.Use, &t.Bandwidth, &t.Tensor, &t.PowerLimited, &t.HeatLimited, &t.Spinning}
}

func (t *tally) is(g gres.GPU) bool { return slices.Equal(t.GPU.Files, g.Files) }

func (t *tally) isWhole() bool { return t.GPU.MIG == nil && t.GPU.Mode() == "SPX" }

func (t *tally) addCaveat(c Caveat) {
	if c != "" && !slices.Contains(t.Caveats, c) {
		t.Caveats = append(t.Caveats, c)
	}
}

var energyCaveats = map[detect.EnergySource]Caveat{detect.BothDies: BothDies, detect.OtherDie: OtherDie, detect.ChipOnly: ChipOnly}

// take takes in a reading, and returns the use since the last. drawn is what the whole GPU has drawn meanwhile.
func (t *tally) take(r Reading, m *meter, drawn draw, isSuspended bool) []detect.Span {
	load := r.ByAddress[t.GPU.PCI]
	part, at := load.Parts[detect.OwnFile(t.GPU)], instant{now: r.Uptime, afterReset: drawn.afterReset}
	if r.Step > 0 {
		at.covered = secondsCoveredBySample(r.Uptime-t.SampledAt, r.Step)
		t.SampledAt, t.Step = r.Uptime, r.Step
		if part.MemoryInUse != nil && (t.Peak == nil || int(*part.MemoryInUse) > *t.Peak) {
			t.Peak = pointer(int(*part.MemoryInUse))
		}
		if load.Celsius != nil {
			t.DegreeSeconds, t.CelsiusSeconds = t.DegreeSeconds+*load.Celsius*at.covered, t.CelsiusSeconds+at.covered
		}
	}
	t.Size = cmp.Or(part.MemorySize, t.Size)
	if load.Energy != nil || load.Watts != nil || load.EnergyOf == detect.OtherDie {
		t.addCaveat(energyCaveats[load.EnergyOf])
	}

	use, traffic := t.Use.take(at, part.Busy), t.Bandwidth.take(at, part.Bandwidth)
	t.Tensor.take(at, part.Tensor)
	t.PowerLimited.take(at, load.PowerLimited)
	t.HeatLimited.take(at, load.HeatLimited)
	t.History.add(use)
	if len(use) == 0 {
		return nil
	}
	if part.BusyIsOfWhole {
		t.addCaveat(UseOfWhole)
	} else if part.BusyIsTimeAwake {
		t.addCaveat(TimeAwake)
	}
	if !isSuspended {
		t.noteIdleness(use)
		t.noteSpinning(use, traffic, m, drawn)
	}
	return use
}

// noteIdleness judges the mean since the last reading, as one of the driver's short samples can show a blip.
func (t *tally) noteIdleness(use []detect.Span) {
	_, seconds := secondsOf(use)
	t.IdleFor += seconds
	if shareOf(use) >= IdleBelow {
		t.IdleFor = 0
	}
}

// noteSpinning needs the GPU's power and memory traffic, which a part of one does not have to itself.
func (t *tally) noteSpinning(use, traffic []detect.Span, m *meter, drawn draw) {
	const mostlyBusy, noTraffic, longestStep = 0.5, 0.015, 300
	busy, seconds := secondsOf(use)
	below, idle, knowsPower := m.spinningBelow()
	if len(traffic) == 0 && t.Bandwidth.Last != nil && seconds < 1 { // NVML's two rings are not in step.
		traffic = []detect.Span{{To: 1, Share: *t.Bandwidth.Last}}
	}
	if !t.isWhole() || !knowsPower || len(traffic) == 0 || drawn.seconds == 0 {
		if shareOf(use) >= IdleBelow {
			t.SpinningFor = 0
		}
		return
	}
	span := detect.Span{From: use[len(use)-1].To - seconds, To: use[len(use)-1].To}
	// The mean power is lowered by the time in which the GPU was idle, so this works out the power while it was busy.
	share, watts := busy/seconds, drawn.joules/drawn.seconds
	whileBusy := idle + (watts/max(share, 1)-idle)/min(max(share, mostlyBusy), 1)
	isQuiet := whileBusy <= below && shareOf(traffic) <= noTraffic
	switch {
	case isQuiet && share >= mostlyBusy:
		span.Share, t.SpinningFor = share, t.SpinningFor+seconds
	case share < IdleBelow && t.IdleFor > t.SpinningFor, share >= IdleBelow && !isQuiet:
		t.SpinningFor = 0
	}
	// Of a long time without samples, two readings tell only whether it was idle or spinning throughout.
	if seconds <= longestStep && t.Step > 0 || share < IdleBelow || span.Share > 0 {
		t.Spinning.add(span)
	}
}

// finish lets the last sample stand for the time up to the job's end, where no counter has that.
func (t *tally) finish(now float64) {
	t.History.add(t.Use.extend(now, t.Step))
	for _, m := range t.means()[1:] {
		m.extend(now, t.Step)
	}
}

// figures returns the tally of a job that has had the GPU for some time.
func (t *tally) figures(span jobs.Span) GPU {
	length := span.End.Sub(span.Start).Seconds()
	ran := length - span.SuspendedSeconds
	g := GPU{
		PCI: t.GPU.PCI, Device: render.FileName(t.GPU), Type: t.GPU.Type,
		MemoryPeak: t.Peak, Seconds: round(max(ran-t.SharedSeconds, 0), 3), Caveats: slices.Clone(t.Caveats),
	}
	if t.Size > 0 {
		g.MemoryBytes = pointer(t.Size)
	}
	if t.CelsiusSeconds > 0 {
		g.Celsius = pointer(round(t.DegreeSeconds/t.CelsiusSeconds, 1))
	}
	// Without a daemon, NVML's ring has only the job's last seconds, which say nothing of a long one.
	over := func(m *mean) *float64 {
		if t.Step == 0 && m.Seconds < ran/4 {
			return nil
		}
		return m.over(ran)
	}
	g.Busy, g.MemoryBandwidth, g.Tensor = over(&t.Use), over(&t.Bandwidth), over(&t.Tensor)
	g.PowerLimited, g.HeatLimited, g.Spinning = over(&t.PowerLimited), over(&t.HeatLimited), over(&t.Spinning)
	lacksMuch := func(seconds float64) bool { return ran-seconds > max(ran/20, 1) }
	if g.Busy != nil && ran > 0 {
		measured := t.Use.measuredIn(ran)
		g.MeasuredSeconds, g.Timeline = round(g.Seconds*min(measured/ran, 1), 3), t.History.timeline(span.From, length)
		g.IdleFor, g.SpinningFor = round(min(t.IdleFor, ran), 1), round(min(t.SpinningFor, ran), 1)
		if lacksMuch(measured) {
			g.Caveats = append(g.Caveats, PartOfUse)
		}
	}
	if t.Step == 0 {
		g.Caveats = append(g.Caveats, NoSample)
	}
	joules := t.believedJoules()
	switch {
	case g.Has(NotOwnEnergy):
		g.Caveats = slices.DeleteFunc(g.Caveats, func(c Caveat) bool { return c == BothDies || c == ChipOnly })
	case joules > 0: // No GPU uses nothing.
		g.Joules = pointer(round(joules, 3))
		if lacksMuch(t.EnergySeconds) {
			g.Caveats = append(g.Caveats, PartOfEnergy)
		}
	}
	return g
}

// believedJoules goes by the sensor of power, if the counter stands or creeps. That is 0 if no sample has read the sensor.
func (t *tally) believedJoules() float64 {
	if t.Joules < max(t.JoulesBySensor, t.LeastJoules)/50 {
		return t.JoulesBySensor
	}
	return t.Joules
}
