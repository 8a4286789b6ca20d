package phase

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/health/signal"
)

// takeEvidence brings the drain up to date, whether or not the controller answers. To take the same evidence again changes nothing.
func (m *machine) takeEvidence() {
	m.Phase, m.Since = cmp.Or(m.Phase, InService), cmp.Or(m.Since, m.now())
	if m.Boot != m.evidence.Boot {
		m.takeNewBoot()
	}
	if m.Drain.Tests.Running != "" && !m.view.hasTried(StartTest) {
		m.takeTestNews()
	}
	if m.evidence.Faults != nil && (m.rules.Drain || m.Phase != InService) {
		m.takeFaults()
	}
	if m.Phase != InService {
		m.countQuiet()
	}
}

func (m *machine) takeNewBoot() {
	d := &m.Drain
	m.Boot, m.HasAsked = m.evidence.Boot, false
	d.QuietSince, d.Tests.Passed = time.Time{}, nil
	if d.Reboot == RebootDue && m.Phase != InService {
		d.Reboot = RebootUsed
	}
	d.Faults = slices.Clone(d.Faults)
	for i, f := range d.Faults { // The counters start at 0, so any error in them is from after the reboot.
		d.Faults[i].NoBaseline = f.NoBaseline || f.Code == codes.ECCUncorrectable || f.Code == codes.ECCDeferred
	}
	if test := d.Tests.Running; test != "" {
		d.Tests.Running = ""
		if d.Tests.Unfinished >= maxUnfinished {
			m.failTest(string(test) + " did not finish twice, and the node went down while it ran")
		}
	}
}

func (m *machine) takeTestNews() {
	t := &m.Drain.Tests
	test, news := t.Running, m.evidence.Test
	isOthers := m.evidence.OnlyDrains || m.evidence.DaemonTests // The daemon may have flags that this process lacks.
	if news == StillRuns && (m.rules.returnsNodes() || isOthers) {
		return
	}
	t.Running = ""
	switch {
	case news == Killed && t.Unfinished < maxUnfinished: // It gets another try.
	case news == Killed && test == GPUTest: // The site has not asked for this test, so a time limit that it cannot meet keeps no node out.
		t.Passed, t.Unfinished = append(slices.Clip(t.Passed), test), 0
	case news == Killed:
		m.failTest(string(test) + " was interrupted twice; HealthCheckProgram and NHC allow less than a minute, so use the daemon")
	case news == Failed:
		t.Unfinished--
		m.failTest(string(test) + " failed: " + m.evidence.TestFailure)
	case news == Passed:
		t.Passed, t.Unfinished = append(slices.Clip(t.Passed), test), t.Unfinished-1
	default: // gresgen has stopped it, or is about to.
		t.Unfinished--
	}
}

func (m *machine) failTest(failure string) {
	m.Drain.Bar, m.Drain.Tests.Failure = FailedTest, failure
}

func asFault(f gres.Finding) signal.Fault { return signal.Fault{Code: f.Code, Device: f.Device} }

// cause returns the worst of the faults: a GPU that is gone, or else the last that needs repair, or else the first.
func (e Evidence) cause() Cause {
	worst := e.Faults[0]
	for _, f := range e.Faults {
		if worst.Code != codes.GPULost && (f.Code == codes.GPULost || e.NatureOf(asFault(f)).NeedsRepair) {
			worst = f
		}
	}
	return Cause{worst.Code, worst.Device, worst.Message}
}

func (m *machine) takeFaults() {
	d, e := &m.Drain, m.evidence
	d.Tests.Passed = nil
	barBefore := d.Bar
	if test := d.Tests.Running; test != "" {
		d.Tests.Running, d.Tests.Unfinished = "", d.Tests.Unfinished-1
		m.failTest(string(test) + " failed: a fault appeared while it ran")
	}
	rebootCures := true
	for _, f := range e.Faults {
		d.addFaults(signal.Fault{Code: f.Code, Device: f.Device, Library: e.HasLibrary})
		nature := e.NatureOf(asFault(f))
		rebootCures = rebootCures && nature.RebootCures
		if nature.NeedsRepair {
			d.Bar = cmp.Or(d.Bar, NeedsRepair)
		}
		if nature.Hardware && m.rules.MaxReturns > 0 {
			m.countAgainst(e.gpu(f.Device))
		}
	}
	if cause := e.cause(); cause.fault() != d.Cause.fault() || d.Bar != barBefore { // A count that rises is no new cause.
		d.Cause = cause
	}
	if rebootCures && m.rules.Reboot && d.Reboot == "" {
		d.Reboot = RebootDue
	}
}

// countAgainst bars the node if a GPU that fails has had all its returns.
func (m *machine) countAgainst(g GPU) {
	returns := 0
	for _, r := range m.recentReturns() {
		if r.Is(g) {
			returns++
		}
	}
	if returns >= m.rules.MaxReturns {
		m.Drain.Bar = KeepsFailing
		m.noteKeepsFailing(g)
	} else if m.Drain.Bar != KeepsFailing {
		m.KeepFailing = slices.DeleteFunc(slices.Clone(m.KeepFailing), g.Is)
	}
}

func (m *machine) noteKeepsFailing(g GPU) {
	if !slices.ContainsFunc(m.KeepFailing, g.Is) {
		m.KeepFailing = append(slices.Clip(m.KeepFailing), g)
	}
}

func (m *machine) recentReturns() []Return {
	return slices.DeleteFunc(slices.Clone(m.Returns), func(r Return) bool { return m.now().Sub(r.Time) >= m.rules.ReturnWindow })
}

// countReturn notes a return for each GPU whose fault the node was drained for.
func (m *machine) countReturn() {
	const kept = 256
	if m.Drain.ReturnCounted {
		return
	}
	var counted []Return
	for _, f := range m.Drain.Faults {
		r := Return{m.evidence.gpu(f.Device), m.now().Truncate(time.Second)}
		if m.evidence.NatureOf(f).Hardware && !slices.Contains(counted, r) {
			counted = append(counted, r)
		}
	}
	all := append(m.recentReturns(), counted...)
	m.Returns, m.Drain.ReturnCounted = all[max(len(all)-max(kept, m.rules.MaxReturns), 0):], true
}

// unproven returns a note for each of the drain's faults that this pass does not show to have ended.
func (m *machine) unproven() (notes []gres.Finding) {
	for _, f := range m.Drain.Faults {
		if why := m.evidence.WhyNotOver(f); why != "" {
			notes = append(notes, gres.Finding{Severity: gres.Info, Code: codes.UndrainWaits, Device: f.Device,
				Message: fmt.Sprintf("%s is not known to have ended, because %s", cmp.Or(f.Code, "a fault"), why),
				Remedy:  "if the node is healthy, run `gresgen accept`"})
		}
	}
	return notes
}

// countQuiet extends the run of clean passes, or ends it.
func (m *machine) countQuiet() {
	d, e := &m.Drain, m.evidence
	if e.Faults != nil || e.Unsure || m.unproven() != nil {
		d.QuietSince = time.Time{}
		return
	}
	if e.OnlyDrains {
		return
	}
	if d.Bar == NeedsRepair { // Someone has repaired it.
		d.Bar = ""
	}
	if d.QuietSince.IsZero() || m.rules.isGap(d.LastQuiet, m.now()) {
		d.QuietSince = m.now()
	}
	d.LastQuiet = m.now()
}

// isGap reports whether two passes lie so far apart that anything can have happened between them.
func (r Rules) isGap(last, now time.Time) bool {
	return now.Before(last) || r.QuietPeriod > 0 && now.Sub(last) > max(r.QuietPeriod*2/3, 2*r.Interval)
}
