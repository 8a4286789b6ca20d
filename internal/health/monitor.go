package health

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/hardware/detect"
	"github.com/gresgen/gresgen/internal/hardware/kmsg"
	"github.com/gresgen/gresgen/internal/node/stored"
)

// Monitor runs passes, and counts how many in a row have seen each fault.
type Monitor struct {
	Config
	// Now is the clock. Nil is the real one.
	Now func() time.Time

	sightings map[string]int
	last      *state // stands in for a state file that cannot be written
	log       kmsg.Log
	rest      libraryRest

	fragment, accepted stored.NodeCache
}

// Report is the outcome of a pass. Among its findings, an error is a fault that has been seen often enough.
type Report struct {
	Node     *gres.Node
	Findings []gres.Finding
	detect.Readings
	// Events counts what the kernel has logged in this boot.
	Events []kmsg.Tally
	// Jobs holds the id of the job on each of the node's GPUs, or "".
	Jobs              []string
	Expected, Present int
	// Watched holds the PCI address of each GPU that is expected or present.
	Watched []string
	// Suspect is set while a fault awaits another sighting.
	Suspect bool
	// Blind is set if the pass could not read the hardware at all.
	Blind  bool
	Action Action
	Time   time.Time
}

// Presence says how many GPUs there are, and how many there should be.
func (r Report) Presence() string {
	switch {
	case r.Expected == 0:
		return fmt.Sprintf("GPUs present: %d, and none recorded or declared", r.Present)
	case r.Present > r.Expected && r.Node.GPUs[0].Mode() != "SPX":
		return fmt.Sprintf("the node has %d %s partitions, but %d GPUs are expected", r.Present, r.Node.GPUs[0].Mode(), r.Expected)
	case r.Present > r.Expected:
		return fmt.Sprintf("the node has %d GPUs, but only %d are expected", r.Present, r.Expected)
	}
	return fmt.Sprintf("%d of %d expected GPUs present", r.Present, r.Expected)
}

// Close lets go of the kernel's log.
func (m *Monitor) Close() { m.log.Close() }

// Once is a pass that, on a suspicion, looks again until it is confirmed or gone.
func (m *Monitor) Once(ctx context.Context) Report {
	r := m.Pass(ctx)
	for pass := 1; r.Suspect && pass < m.Sightings; pass++ {
		time.Sleep(m.Recheck)
		r = m.Pass(ctx)
	}
	return r
}

// Pass looks once, and drains or undrains as the rules allow.
func (m *Monitor) Pass(ctx context.Context) Report {
	o := m.observe(ctx)
	var r Report
	troubles := m.withState(ctx, func(s *state, save func()) {
		r = m.assess(ctx, o, s)
		faults := m.confirm(&r)
		d := drainer{m.Controller, m.Config, s, o.name(m.Slurm), save}
		switch {
		case len(faults) > 0:
			r.Action = d.drain(ctx, faults, o)
		case r.Suspect || o.lookErr != nil:
			s.QuietSince = time.Time{}
		default:
			var waits []gres.Finding
			r.Action, waits = d.undrain(ctx, o, r.Time)
			r.Findings = append(r.Findings, waits...)
		}
		m.rest.wanted = r.Suspect || len(faults) > 0 || len(s.Reasons) > 0
	})
	r.Findings = append(r.Findings, troubles...)
	return r
}

// Examine returns what a pass would find. It changes nothing, and takes one sighting for enough.
func (m *Monitor) Examine(ctx context.Context) Report {
	s, _ := loadState(m.StateDir) // A damaged state knows nothing, like a new one.
	return m.assess(ctx, m.observe(ctx), s)
}

// withState runs work on the state under its lock, and then stores it. It returns what went wrong with the state's folder.
func (m *Monitor) withState(ctx context.Context, work func(s *state, save func())) (troubles []gres.Finding) {
	trouble := func(err error, remedy string) {
		if err != nil && len(troubles) == 0 {
			troubles = append(troubles, gres.Finding{Severity: gres.Warning, Code: codes.State, Message: err.Error(), Remedy: remedy})
		}
	}
	release, lockErr := m.lock(ctx)
	defer release()
	s, loadErr := loadState(m.StateDir)
	trouble(cmp.Or(lockErr, loadErr), "let gresgen write to its state folder, or name another with --state-dir")
	s = cmp.Or(m.last, s)
	save := func() {
		m.last = s
		if lockErr != nil || errors.Is(loadErr, errNewerState) {
			return
		}
		err := s.save(m.StateDir)
		trouble(err, "make room in "+m.StateDir+", and let gresgen write there")
		if err == nil {
			m.last = nil
		}
	}
	s.Draining = m.Drain
	work(s, save)
	save()
	return troubles
}

// assess applies the rules to an observation. Among its findings, an error is a fault that has been seen once.
func (m *Monitor) assess(ctx context.Context, o *observation, s *state) Report {
	m.readRecord(o)
	m.countDeclared(ctx, o)
	expected := o.expected()
	r := Report{Node: o.now, Readings: o.readings, Events: o.events, Jobs: m.RunDir.Jobs(o.now.GPUs), Blind: o.blind(), Time: time.Now(),
		Present: len(o.now.GPUs), Expected: len(expected), Watched: gres.Addresses(slices.Concat(expected, o.now.GPUs))}
	if m.Now != nil {
		r.Time = m.Now()
	}
	if o.accepted == nil {
		r.Expected = max(r.Expected, o.declared)
	}
	if !r.Blind {
		r.Findings = assessPresence(o.evidence, expected)
		for i, f := range r.Findings {
			if f.Code == codes.LibraryMismatch {
				r.Findings[i].Severity = faultIf(m.DrainMismatch)
			}
		}
		r.Findings = append(r.Findings, s.noteReplaced(o.evidence)...)
		s.update(o.readings.GPUs)
		for _, v := range o.readings.GPUs {
			r.Findings = append(r.Findings, assessVitals(v, s, m.Rules)...)
		}
		r.Findings = append(r.Findings, assessCards(o, m.Rules)...)
	}
	r.Findings = slices.Concat(r.Findings, assessLog(o, s, m.Rules), o.troubles)
	m.readLeftovers(ctx, o, s)
	return r
}

// confirm returns the faults that enough passes in a row have seen, and turns the others into warnings.
func (m *Monitor) confirm(r *Report) (faults []gres.Finding) {
	sightings := map[string]int{}
	for i, f := range r.Findings {
		if f.Severity != gres.Error {
			continue
		}
		// A dying GPU shows as one fault and then another, so they count together.
		sightings[f.Device] = min(m.sightings[f.Device]+1, m.Sightings)
		if sightings[f.Device] == m.Sightings {
			faults = append(faults, f)
		} else {
			r.Suspect, r.Findings[i].Severity = true, gres.Warning
			r.Findings[i].Message += " (not yet confirmed)"
		}
	}
	m.sightings = sightings
	return faults
}
