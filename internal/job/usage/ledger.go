package usage

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/hardware/kmsg"
)

// Ledger is the running account of the jobs on one node. It is one for all of them, so that no energy is counted twice.
type Ledger struct {
	Open []*Entry `json:"open"`
	// Closed holds the jobs that have ended, until they are stored.
	Closed []*Entry `json:"closed"`
	// Meters is by PCI address.
	Meters map[string]*meter `json:"meters"`

	// source is the file's content when it was read.
	source []byte
}

// Entry is the account of one job.
type Entry struct {
	// Record has no figures. Figures adds them.
	Record
	// Asked is when the controller last answered about the job.
	Asked time.Time `json:"asked,omitzero"`
	// Opened and Seen are the uptimes of the first and the last reading.
	Opened float64 `json:"opened"`
	Seen   float64 `json:"seen"`
	// LogFrom is the number of the first record that the kernel can have logged during the job, or nil.
	LogFrom *uint64  `json:"log_from,omitempty"`
	Tallies []*tally `json:"tallies"`
}

// Find returns the open entry of a job, or nil.
func (l *Ledger) Find(id string) *Entry {
	if i := slices.IndexFunc(l.Open, func(e *Entry) bool { return e.ID == id }); i >= 0 {
		return l.Open[i]
	}
	return nil
}

// GPUs returns the GPUs of some entries, each once.
func GPUs(entries ...*Entry) []gres.GPU {
	var gpus []gres.GPU
	for _, e := range entries {
		for _, t := range e.Tallies {
			if !slices.ContainsFunc(gpus, t.is) {
				gpus = append(gpus, t.GPU)
			}
		}
	}
	return gpus
}

// Is reports whether two entries are of one run of a job.
func (e *Entry) Is(other *Entry) bool { return e.ID == other.ID && e.Opened == other.Opened }

// Holds reports whether the job has a GPU.
func (e *Entry) Holds(g gres.GPU) bool {
	return slices.ContainsFunc(e.Tallies, func(t *tally) bool { return t.is(g) })
}

// Cover marks the figures of one of the job's GPUs.
func (e *Entry) Cover(g gres.GPU, c Cover) {
	for _, t := range e.Tallies {
		if t.is(g) {
			t.cover(c)
		}
	}
}

// Start opens a job's entry with the GPUs of a reading, or adds them if it is open.
func (l *Ledger) Start(job Record, r Reading) *Entry {
	l.Take(r) // The time so far is that of the jobs that were there before.
	e := l.Find(job.ID)
	if e == nil {
		job.State, job.Start = Running, r.Time.UTC().Truncate(time.Millisecond)
		e = &Entry{Record: job, Opened: r.Uptime, Seen: r.Uptime}
		l.Open = append(l.Open, e)
	}
	if r.Log != nil && e.LogFrom == nil {
		e.LogFrom, e.Faults = pointer(r.Log.Next), []Fault{}
	}
	if l.Meters == nil {
		l.Meters = map[string]*meter{}
	}
	e.Trouble = cmp.Or(r.Trouble, e.Trouble)
	for _, g := range r.GPUs {
		if l.Meters[g.PCI] == nil {
			l.Meters[g.PCI] = newMeter(r.Uptime, r.ByAddress[g.PCI])
		}
		if !e.Holds(g) {
			t := newTally(g, r.Uptime)
			t.take(r.Uptime, 0, r.ByAddress[g.PCI])
			e.Tallies = append(e.Tallies, t)
		}
	}
	return e
}

// Take credits the jobs with what their GPUs have done up to a reading.
func (l *Ledger) Take(r Reading) {
	for _, address := range gres.Addresses(r.GPUs) {
		if m := l.Meters[address]; m != nil && r.Uptime > m.ReadAt {
			l.divide(address, m, r)
		}
	}
	for _, e := range l.Open {
		for _, t := range e.Tallies {
			if r.Uptime >= t.SampledAt && slices.ContainsFunc(r.GPUs, t.is) {
				t.take(r.Uptime, r.Step, r.ByAddress[t.GPU.PCI])
				e.Seen, e.Trouble = max(e.Seen, r.Uptime), cmp.Or(r.Trouble, e.Trouble)
			}
		}
		e.noteFaults(r.Log)
	}
}

// divide shares out the counters of a physical GPU. Each start and end of a job is a reading, so its holders have not changed.
func (l *Ledger) divide(address string, m *meter, r Reading) {
	var holders []*tally
	for _, e := range l.Open {
		for _, t := range e.Tallies {
			if t.GPU.PCI == address {
				holders = append(holders, t)
			}
		}
	}
	load, gap := r.ByAddress[address], r.Uptime-m.ReadAt
	joules, seconds := m.energy(r.Uptime, r.Step, load)
	awake, knowsAwake := m.awake(r.Uptime, load)
	m.ReadAt = r.Uptime
	for _, t := range holders {
		t.Joules, t.EnergySeconds = t.Joules+joules/float64(len(holders)), t.EnergySeconds+seconds
		if knowsAwake {
			t.Busy, t.Measured = t.Busy+awake, t.Measured+gap
			t.cover(TimeAwake)
		}
		sharers := 0.0
		for _, other := range holders {
			if other.is(t.GPU) {
				sharers++
			}
		}
		if sharers > 1 {
			t.Yielded += gap - gap/sharers
			t.cover(Shared)
		}
	}
}

var causes = map[kmsg.Verdict]Cause{kmsg.Fatal: Hardware, kmsg.Uncorrectable: Hardware, kmsg.Suspect: Either, kmsg.Harmless: Program}

func (e *Entry) noteFaults(log *Log) {
	if log == nil || e.LogFrom == nil {
		return
	}
	for _, event := range log.Events {
		isOwn := slices.ContainsFunc(e.Tallies, func(t *tally) bool { return t.GPU.PCI == event.Device })
		isNodes := (event.Device == "" || event.IsOfSwitch()) && event.Verdict != kmsg.Harmless
		if event.Last < *e.LogFrom || !isOwn && !isNodes {
			continue
		}
		if f := (Fault{e.Node, event.Device, event.Name, event.Meaning(), causes[event.Verdict]}); !slices.Contains(e.Faults, f) {
			e.Faults = append(e.Faults, f)
		}
	}
}

// Finish closes an entry with a last reading.
func (l *Ledger) Finish(e *Entry, r Reading) {
	l.Take(r)
	e.State, e.Seen = Finished, max(e.Seen, r.Uptime)
	for _, t := range e.Tallies {
		t.extendSample(e.Seen)
	}
	l.close(e)
}

// Abandon closes an entry whose job has ended at some unknown time.
func (l *Ledger) Abandon(e *Entry, because string) {
	e.State, e.IncompleteBecause = Incomplete, because
	l.close(e)
}

func (l *Ledger) close(e *Entry) {
	const mostClosed = 256 // The oldest are lost if storing fails for long.
	l.Open = slices.DeleteFunc(l.Open, func(other *Entry) bool { return other == e })
	l.Closed = append(l.Closed[max(len(l.Closed)+1-mostClosed, 0):], e)
	held := gres.Addresses(GPUs(l.Open...))
	maps.DeleteFunc(l.Meters, func(address string, _ *meter) bool { return !slices.Contains(held, address) })
}

// Sampled reports whether the job has had a sample.
func (e *Entry) Sampled() bool {
	return slices.ContainsFunc(e.Tallies, func(t *tally) bool { return t.Step > 0 })
}

// Figures returns the job's record up to its last reading.
func (e *Entry) Figures() Record {
	r, elapsed := e.Record, e.Seen-e.Opened
	r.End = r.Start.Add(time.Duration(elapsed * float64(time.Second))).Truncate(time.Millisecond)
	r.GPUs = make([]GPU, len(e.Tallies))
	for i, t := range e.Tallies {
		r.GPUs[i] = t.figures(r.Node, elapsed)
		if r.State == Running && t.Step > 0 {
			r.Due = r.End.Add(5*time.Minute + time.Duration(12*t.Step)*time.Second)
		}
	}
	sortGPUs(r.GPUs)
	r.Total = Sum(r.GPUs)
	return r
}
