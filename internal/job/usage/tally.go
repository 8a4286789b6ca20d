package usage

import (
	"cmp"
	"slices"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/hardware/detect"
	"github.com/gresgen/gresgen/internal/node/render"
)

// tally is the running account of one job on one GPU. Its times are in seconds.
type tally struct {
	GPU gres.GPU `json:"gpu"`
	// Yielded is the part of the job's time that counts for the other jobs on the GPU.
	Yielded float64 `json:"yielded,omitempty"`
	// Busy is the part of Measured in which the GPU worked.
	Busy     float64 `json:"busy"`
	Measured float64 `json:"measured"`
	// LastBusy is the sample at the uptime SampledAt. Step is 0 before the first.
	LastBusy      *float64 `json:"last_busy,omitempty"`
	SampledAt     float64  `json:"sampled_at"`
	Step          float64  `json:"step,omitempty"`
	Peak          *int     `json:"peak,omitempty"`
	Size          int      `json:"size,omitempty"`
	Joules        float64  `json:"joules"`
	EnergySeconds float64  `json:"energy_seconds"`
	Covers        []Cover  `json:"covers,omitempty"`
}

func newTally(g gres.GPU, now float64) *tally {
	t := &tally{SampledAt: now, Size: g.MemoryMiB << 20, GPU: gres.GPU{
		Vendor: g.Vendor, PCI: g.PCI, Model: g.Model, Type: cmp.Or(g.Type, g.DefaultType()), Files: g.Files,
		Partition: g.Partition, MIG: g.MIG,
	}}
	switch {
	case g.MIG != nil:
		t.cover(MIG)
	case g.Mode() != "SPX":
		t.cover(Partition)
	}
	return t
}

func (t *tally) is(g gres.GPU) bool { return slices.Equal(t.GPU.Files, g.Files) }

func (t *tally) cover(c Cover) {
	if c != "" && !slices.Contains(t.Covers, c) {
		t.Covers = append(t.Covers, c)
	}
}

var energyCovers = map[detect.EnergySource]Cover{detect.BothDies: BothDies, detect.OtherDie: OtherDie, detect.ChipOnly: ChipOnly}

// take takes in what a reading says of this GPU alone.
func (t *tally) take(now, step float64, load detect.Load) {
	memory := load.Memory[detect.OwnFile(t.GPU)]
	t.Size = cmp.Or(memory.Size, t.Size)
	if load.Energy != nil || load.Watts != nil || load.EnergyOf == detect.OtherDie {
		t.cover(energyCovers[load.EnergyOf])
	}
	if step == 0 {
		return
	}
	t.LastBusy, t.Step = load.Busy, step
	if t.GPU.MIG != nil { // A figure for the whole GPU would be other jobs' work.
		t.LastBusy = nil
	}
	t.extendSample(now)
	if memory.InUse != nil && (t.Peak == nil || int(*memory.InUse) > *t.Peak) {
		t.Peak = pointer(int(*memory.InUse))
	}
}

// extendSample lets the last sample stand for the time since the one before, or up to the job's end.
func (t *tally) extendSample(now float64) {
	if t.LastBusy != nil {
		seconds := credit(now-t.SampledAt, t.Step)
		t.Busy, t.Measured = t.Busy+*t.LastBusy*seconds, t.Measured+seconds
	}
	t.SampledAt = max(t.SampledAt, now)
}

// figures returns the tally of a job that has run for some seconds.
func (t *tally) figures(node string, elapsed float64) GPU {
	g := GPU{
		Node: node, PCI: t.GPU.PCI, Device: render.FileName(t.GPU), Type: t.GPU.Type,
		MemoryPeak: t.Peak, Seconds: round(max(elapsed-t.Yielded, 0), 3), Covers: slices.Clone(t.Covers),
	}
	if t.Size > 0 {
		g.MemoryBytes = pointer(t.Size)
	}
	lacksMuch := func(seconds float64) bool { return elapsed-seconds > max(elapsed/20, 1) }
	switch {
	case t.Measured > 0 && elapsed > 0:
		g.Busy = pointer(round(min(max(t.Busy/t.Measured, 0), 1), 4))
		g.MeasuredSeconds = round(g.Seconds*min(t.Measured/elapsed, 1), 3)
		if lacksMuch(t.Measured) {
			g.Covers = append(g.Covers, PartOfUse)
		}
	case t.Step == 0:
		g.Covers = append(g.Covers, NoSample)
	}
	switch {
	case g.Has(NotOwnEnergy):
		g.Covers = slices.DeleteFunc(g.Covers, func(c Cover) bool { return c == BothDies || c == ChipOnly })
	case t.Joules > 0: // No GPU uses nothing.
		g.Joules = pointer(round(t.Joules, 3))
		if lacksMuch(t.EnergySeconds) {
			g.Covers = append(g.Covers, PartOfEnergy)
		}
	}
	return g
}
