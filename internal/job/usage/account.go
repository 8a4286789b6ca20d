package usage

import (
	"cmp"
	"slices"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/hardware/kmsg"
	"github.com/gresgen/gresgen/internal/node/jobs"
)

// Account has the sums of one run of a job.
type Account struct {
	// Opened and Seen are the uptimes of the first and the last reading.
	Opened  float64  `json:"opened"`
	Seen    float64  `json:"seen"`
	Tallies []*tally `json:"tallies"`
	// Trouble is the last reason why a GPU could not be read.
	Trouble string `json:"trouble,omitempty"`
	// LogFrom is the number of the first record that the kernel can have logged during the job, or nil if its log is unread.
	LogFrom *uint64 `json:"log_from,omitempty"`
	Faults  []Fault `json:"faults,omitempty"`
}

func (a *Account) tallyOf(g gres.GPU) *tally {
	if i := slices.IndexFunc(a.Tallies, func(t *tally) bool { return t.is(g) }); i >= 0 {
		return a.Tallies[i]
	}
	return nil
}

// AddCaveat marks the figures of one of the job's GPUs.
func (a *Account) AddCaveat(g gres.GPU, c Caveat) {
	if t := a.tallyOf(g); t != nil {
		t.addCaveat(c)
	}
}

// IsSampled reports whether the job has had a sample.
func (a *Account) IsSampled() bool {
	return slices.ContainsFunc(a.Tallies, func(t *tally) bool { return t.Step > 0 })
}

// Finish lets the last sample stand for the time up to the job's end.
func (a *Account) Finish(uptime float64) {
	a.Seen = max(a.Seen, uptime)
	for _, t := range a.Tallies {
		t.finish(a.Seen)
	}
}

func (a *Account) hasAddress(pci string) bool {
	return slices.ContainsFunc(a.Tallies, func(t *tally) bool { return t.GPU.PCI == pci })
}

var causes = map[kmsg.Verdict]Cause{kmsg.Fatal: Hardware, kmsg.Uncorrectable: Hardware, kmsg.Suspect: Either, kmsg.Harmless: Program}

func (a *Account) noteLog(log *Log) {
	if log == nil || a.LogFrom == nil {
		return
	}
	for _, event := range log.Events {
		isNodes := (event.Device == "" || event.IsOfSwitch()) && event.Verdict != kmsg.Harmless
		if event.Last >= *a.LogFrom && (a.hasAddress(event.Device) || isNodes) {
			a.addFault(Fault{PCI: event.Device, Event: event.Name, Meaning: event.Meaning(), Cause: causes[event.Verdict]})
		}
	}
}

// NoteFault adds a fault that health has found on one of the job's GPUs, or on its node.
func (a *Account) NoteFault(f gres.Finding) {
	isLogged := slices.Contains([]string{codes.Xid, codes.AMDGPUFatal, codes.KernelFatal, codes.ECCLogged}, f.Code)
	if isLogged && slices.ContainsFunc(a.Faults, func(other Fault) bool { return other.PCI == f.Device && other.Cause != Program }) {
		return
	}
	cause := cmp.Or(map[string]Cause{codes.ProcessLeft: Program, codes.MemoryLeft: Either}[f.Code], Hardware)
	a.addFault(Fault{PCI: f.Device, Event: f.Code, Meaning: f.Message, Cause: cause})
}

// addFault keeps the first of each kind on each GPU.
func (a *Account) addFault(f Fault) {
	if !slices.ContainsFunc(a.Faults, func(other Fault) bool { return other.PCI == f.PCI && other.Event == f.Event }) {
		a.Faults = append(a.Faults, f)
	}
}

// Fill puts the figures for some time into a record. gpus are the job's, in the order in which it counts them.
func (a *Account) Fill(r *Record, gpus []gres.GPU, span jobs.Span) {
	r.Start, r.End, r.SuspendedSeconds, r.Trouble = span.Start, span.End, round(span.SuspendedSeconds, 3), a.Trouble
	r.GPUs = make([]GPU, len(gpus))
	for i, g := range gpus {
		t := a.tallyOf(g)
		if t == nil {
			t = newTally(g, 0)
		}
		r.GPUs[i] = t.figures(span)
		r.GPUs[i].Node, r.GPUs[i].Index = r.Node, pointer(i)
	}
	r.Faults = nil
	if a.LogFrom != nil {
		r.Faults = []Fault{}
	}
	for _, f := range a.Faults {
		f.Node = r.Node
		r.Faults = append(r.Faults, f)
	}
	sortGPUs(r.GPUs)
	r.Total = Sum(r.GPUs)
}

// GPUs returns those that the account has sums for.
func (a *Account) GPUs() []gres.GPU {
	gpus := make([]gres.GPU, len(a.Tallies))
	for i, t := range a.Tallies {
		gpus[i] = t.GPU
	}
	return gpus
}

// Sums returns what the metrics show of each GPU.
func (a *Account) Sums() []jobs.Sums {
	sums := make([]jobs.Sums, len(a.Tallies))
	for i, t := range a.Tallies {
		sum := func(m mean, value float64) *float64 {
			if m.Seconds == 0 {
				return nil
			}
			return pointer(round(value, 3))
		}
		sums[i] = jobs.Sums{
			Files: t.GPU.Files, IdleFor: round(t.IdleFor, 1), SpinningFor: round(t.SpinningFor, 1),
			Measured: sum(t.Use, t.Use.Seconds), Busy: sum(t.Use, t.Use.Sum), Bandwidth: sum(t.Bandwidth, t.Bandwidth.Sum),
			Tensor: sum(t.Tensor, t.Tensor.Sum), Spinning: sum(t.Spinning, t.Spinning.Sum),
			PowerLimited: sum(t.PowerLimited, t.PowerLimited.Sum), HeatLimited: sum(t.HeatLimited, t.HeatLimited.Sum),
		}
		if joules := t.believedJoules(); joules > 0 {
			sums[i].Joules = pointer(round(joules, 3))
		}
	}
	return sums
}
