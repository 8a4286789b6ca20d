package health

import (
	"context"
	"time"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/hardware/kmsg"
	"github.com/gresgen/gresgen/internal/health/phase"
	"github.com/gresgen/gresgen/internal/node/jobs"
	"github.com/gresgen/gresgen/internal/node/stored"
)

// Monitor runs passes, and counts how many in a row have seen each fault.
type Monitor struct {
	Config
	// Now is the clock. Nil is the real one.
	Now func() time.Time
	// Runtime is nil for the real ones.
	Runtime Runtime

	sightings map[string]int
	// unsaved keeps the state in memory while its file cannot be written.
	unsaved *state
	log     kmsg.Log
	backoff nvmlBackoff
	test    *runningTest
	// runtimeSearch is one that has not ended yet, or nil.
	runtimeSearch chan bool

	inUse, accepted stored.NodeCache
	jobs            jobs.File
}

// Close closes the kernel's log, and stops a test. If this is the daemon, the next one in this boot does not hold that against the node.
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
			if s.Runner != nil {
				s.Runner.Stopped = true
			}
		})
	}
}

// Once runs passes until a suspected fault is confirmed or gone. If it starts a test, it waits for the result.
func (m *Monitor) Once(ctx context.Context) Report {
	r := m.untilSure(func() Report { return m.Pass(ctx) })
	for waited := (*runningTest)(nil); m.test != nil && m.test != waited; {
		waited = m.test
		<-waited.done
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
	if r.needsSecondCount {
		time.Sleep(m.Recheck)
		r = pass()
	}
	return r
}

// Pass looks once, and drains or returns the node as the rules allow.
func (m *Monitor) Pass(ctx context.Context) Report {
	return m.act(ctx, m.observe(ctx), func(a *actor, e *phase.Evidence) {
		if ctx.Err() == nil { // The signal that ends this process may have ended the test too.
			a.addTestNews(e)
		}
		e.DaemonTests = a.Interval == 0 && a.state.Life.Phase != phase.InService && a.DaemonRuns(ctx)
	})
}

// act judges an observation under the state's lock, lets the caller complete the evidence, and acts on it.
// If the lock cannot be had, it changes neither the node nor the state.
func (m *Monitor) act(ctx context.Context, o *observation, complete func(*actor, *phase.Evidence)) Report {
	var r Report
	troubles := m.withState(ctx, func(s *state, save func()) {
		if s.AcceptedAt.After(o.began) && !s.AcceptedAt.After(time.Now()) { // An older reading from NVML would undo `accept`.
			o = m.observe(ctx)
		}
		m.judge(ctx, o, s)
		r = m.report(o)
		confirmed := m.confirm(&r)
		a := &actor{Monitor: m, seen: o, state: s, save: save}
		e := a.evidence(&r, confirmed)
		if save == nil {
			a.describe(e, &r)
			return
		}
		complete(a, &e)
		a.recordFaults(ctx, confirmed, r.Jobs)
		a.recordTest(ctx, a.run(ctx, e, &r))
		r.History, r.Findings = s.history(), append(r.Findings, s.TestWarnings...)
		m.backoff.wanted = r.Suspect || len(confirmed) > 0 || s.Life.Phase != phase.InService || len(s.PendingSince) > 0
	})
	r.Findings = append(r.Findings, troubles...)
	return r
}

// describe completes the report of a pass that could not have the lock.
func (a *actor) describe(e phase.Evidence, r *Report) {
	life := a.state.Life
	p := phase.Pass{Rules: a.rules(e), Before: life, After: life, Evidence: e, Wait: phase.NextPass}
	if life.Phase == phase.Barred {
		p.Wait = phase.Person
	}
	r.Status, r.History = p.Status(), a.state.history()
	if e.Faults != nil && a.Drain {
		r.Action = phase.Outcome{Kind: phase.HasFailed, Detail: "not draining yet, because another gresgen process holds the state's lock"}
	}
}

// Examine returns what a pass would find. It changes nothing, and reports a fault without a second look.
func (m *Monitor) Examine(ctx context.Context) Report {
	s, _ := m.loadState() // A damaged state is treated as an empty one.
	o := m.observe(ctx)
	m.judge(ctx, o, s)
	r := m.report(o)
	a := &actor{Monitor: m, seen: o, state: s}
	e := a.evidence(&r, ErrorsOf(r.Findings))
	a.addTestNews(&e)
	e.DaemonTests = s.Life.Phase != phase.InService && a.DaemonRuns(ctx)
	a.run(ctx, e, &r)
	r.Findings = append(r.Findings, s.TestWarnings...)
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
