package usage

import (
	"cmp"
	"maps"
	"slices"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/hardware/sysfs"
	"github.com/gresgen/gresgen/internal/node/jobs"
)

// Ledger has the running sums of the jobs on one node. It is one for all of them, so that no energy is counted twice.
// Which jobs there are, and which hold their GPUs, is not its to say.
type Ledger struct {
	// Accounts is by the key of each run.
	Accounts map[string]*Account `json:"accounts"`
	// Meters is by PCI address.
	Meters map[string]*meter `json:"meters"`
}

// Open starts a run's account with the GPUs of a reading, or adds them if it is open. Take the reading for the other jobs first.
func (l *Ledger) Open(key string, r Reading) *Account {
	if l.Accounts == nil {
		l.Accounts = map[string]*Account{}
	}
	if l.Accounts[key] == nil {
		l.Accounts[key] = &Account{Opened: r.Uptime, Seen: r.Uptime}
	}
	a := l.Accounts[key]
	if r.Log != nil && a.LogFrom == nil {
		a.LogFrom = pointer(r.Log.Next)
	}
	a.Trouble = cmp.Or(r.Trouble, a.Trouble)
	for _, g := range r.GPUs {
		if m := l.meter(g.PCI, r); a.tallyOf(g) == nil {
			t := newTally(g, r.Uptime)
			t.take(r, m, draw{}, false)
			a.Tallies = append(a.Tallies, t)
		}
	}
	return a
}

// meter returns the meter of a physical GPU, which starts with this reading if it is new.
func (l *Ledger) meter(address string, r Reading) *meter {
	if l.Meters == nil {
		l.Meters = map[string]*meter{}
	}
	if l.Meters[address] == nil {
		l.Meters[address] = newMeter(r.Uptime, r.ByAddress[address])
	}
	return l.Meters[address]
}

// holder is a job on a GPU.
type holder struct {
	*tally
	account     *Account
	isSuspended bool
}

// Take credits the jobs that hold GPUs with what those have done up to a reading.
func (l *Ledger) Take(r Reading, holding []jobs.Job) {
	holders := map[string][]holder{}
	for _, job := range holding {
		if a := l.Accounts[job.Key()]; a != nil {
			a.noteLog(r.Log)
			for _, t := range a.Tallies {
				holders[t.GPU.PCI] = append(holders[t.GPU.PCI], holder{t, a, job.Phase == jobs.Suspended})
			}
		}
	}
	for _, address := range gres.Addresses(r.GPUs) {
		if len(holders[address]) > 0 {
			l.meter(address, r).divide(r, address, holders[address])
		}
	}
}

// divide shares out a reading of a physical GPU. Each start and end of a job is a reading, so its holders have not changed.
func (m *meter) divide(r Reading, address string, holders []holder) {
	gap, load := r.Uptime-m.ReadAt, r.ByAddress[address]
	if gap <= 0 { // Another process has read the GPU later, and has written sooner.
		return
	}
	drawn := m.take(r.Uptime, r.Step, load)
	last, part := load.Sensors, 1/float64(len(holders))
	if drawn.seconds > 0 && drawn.joules > drawn.bySensor/50 {
		last.Watts = pointer(drawn.joules / drawn.seconds)
	}
	for _, h := range holders {
		h.Joules, h.EnergySeconds = h.Joules+drawn.joules*part, h.EnergySeconds+drawn.seconds
		h.JoulesBySensor, h.LeastJoules = h.JoulesBySensor+drawn.bySensor*part, h.LeastJoules+m.IdleWatts*drawn.seconds*part
		sharers := 0.0
		for _, other := range holders {
			if other.is(h.GPU) && !other.isSuspended {
				sharers++
			}
		}
		if sharers > 1 && !h.isSuspended {
			h.SharedSeconds += gap - gap/sharers
			h.addCaveat(Shared)
		}
		if !slices.ContainsFunc(r.GPUs, h.is) { // A prolog or an epilog reads only its own job's part of the GPU.
			continue
		}
		h.account.Seen, h.account.Trouble = max(h.account.Seen, r.Uptime), cmp.Or(r.Trouble, h.account.Trouble)
		if use := h.take(r, m, drawn, h.isSuspended); len(use) > 0 && h.isWhole() {
			last.Busy = pointer(min(shareOf(use), 1))
		}
	}
	if r.Step > 0 {
		m.Last, m.SampledAt = last, r.Uptime
	}
}

// LastSamples returns, by address, each GPU that has had a sample since some uptime, as it was at the last.
func (l *Ledger) LastSamples(since float64) map[string]sysfs.Sensors {
	samples := map[string]sysfs.Sensors{}
	for address, m := range l.Meters {
		if m.SampledAt > max(since, 0) {
			samples[address] = m.Last
		}
	}
	return samples
}

// Follow drops the accounts of the runs that the registry has forgotten, and the meters of the GPUs that no job holds.
func (l *Ledger) Follow(registry *jobs.Registry) {
	known, held := map[string]bool{}, map[string]bool{}
	for _, job := range registry.Jobs {
		known[job.Key()] = true
		for _, g := range job.GPUs {
			held[g.PCI] = held[g.PCI] || job.HoldsGPUs()
		}
	}
	maps.DeleteFunc(l.Accounts, func(key string, _ *Account) bool { return !known[key] })
	maps.DeleteFunc(l.Meters, func(address string, _ *meter) bool { return !held[address] })
}
