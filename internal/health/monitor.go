package health

import (
	"context"
	"slices"
	"time"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/hardware/kmsg"
	"github.com/gresgen/gresgen/internal/node/stored"
)

// Monitor runs passes, and counts how many in a row have seen each fault.
type Monitor struct {
	Config
	// Now is the clock. Nil is the real one.
	Now func() time.Time

	sightings map[string]int
	// unsaved keeps the state in memory while its file cannot be written.
	unsaved *state
	log     kmsg.Log
	rest    libraryRest
	test    *runningTest

	inUse, accepted stored.NodeCache
	jobs            stored.JobCache
}

// Close closes the kernel's log, and stops return_test. If this is the daemon, the next one runs the test again.
func (m *Monitor) Close() {
	m.log.Close()
	test := m.test
	if test == nil {
		return
	}
	m.stopTest()
	<-test.done
	if m.Interval > 0 {
		m.withState(context.Background(), func(s *state, _ func()) {
			if s.Test != nil && s.Test.Runner != nil {
				s.Test = nil
			}
		})
	}
}

// Once runs passes until a suspected fault is confirmed or gone. If it starts return_test, it waits for the result.
func (m *Monitor) Once(ctx context.Context) Report {
	r := m.untilSure(func() Report { return m.Pass(ctx) })
	if m.test != nil {
		<-m.test.done
		if ctx.Err() == nil {
			r = m.untilSure(func() Report { return m.Pass(ctx) })
		}
	}
	return r
}

func (m *Monitor) untilSure(pass func() Report) Report {
	r := pass()
	for passes := 1; r.Suspect && passes < m.Sightings; passes++ {
		time.Sleep(m.Recheck)
		r = pass()
	}
	return r
}

// Pass looks once, and drains or returns the node as the rules allow.
func (m *Monitor) Pass(ctx context.Context) Report {
	return m.act(ctx, m.observe(ctx), func(a *actor, r *Report, confirmed []gres.Finding) {
		a.collectTest()
		switch {
		case len(confirmed) > 0:
			r.Action = a.drain(ctx, confirmed)
		case !r.Suspect && a.seen.Err == nil:
			r.Action = a.undrain(ctx)
		}
	})
}

// act judges an observation under the state's lock, and lets a caller act on the confirmed faults.
// If the lock cannot be had, it changes neither the node nor the state.
func (m *Monitor) act(ctx context.Context, o *observation, do func(a *actor, r *Report, confirmed []gres.Finding)) Report {
	var r Report
	troubles := m.withState(ctx, func(s *state, save func()) {
		if s.AcceptedAt.After(o.began) && !s.AcceptedAt.After(time.Now()) { // An older reading from NVML would undo `accept`.
			o = m.observe(ctx)
		}
		m.judge(ctx, o, s)
		r = m.report(o)
		confirmed := m.confirm(&r)
		if save == nil {
			if len(confirmed) > 0 && m.Drain {
				r.Action = Action{Failed, "not draining yet, because another gresgen process holds the state's lock"}
			}
			return
		}
		s.recordFaults(confirmed, o.Pass)
		if r.Suspect || o.Err != nil {
			s.QuietSince = time.Time{}
		}
		a := &actor{Monitor: m, seen: o, state: s, save: save}
		do(a, &r, confirmed)
		r.Findings, r.History = append(r.Findings, a.notes...), slices.Clone(s.History)
		m.rest.wanted = r.Suspect || len(confirmed) > 0 || len(s.Reasons) > 0 || len(s.PendingSince) > 0
	})
	r.Findings = append(r.Findings, troubles...)
	return r
}

// Examine returns what a pass would find. It changes nothing, and reports a fault without a second look.
func (m *Monitor) Examine(ctx context.Context) Report {
	s, _ := m.loadState() // A damaged state is treated as an empty one.
	o := m.observe(ctx)
	m.judge(ctx, o, s)
	return m.report(o)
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
