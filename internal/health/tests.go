package health

import (
	"context"
	"os"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/hardware/detect"
	"github.com/gresgen/gresgen/internal/hardware/process"
	"github.com/gresgen/gresgen/internal/health/phase"
	"github.com/gresgen/gresgen/internal/health/signal"
)

// runner is the process that waits for a test. Others can so tell a test that runs from one that was killed.
type runner struct {
	process.ID
	// Stopped is set if a daemon has stopped the test as it exited.
	Stopped bool `json:"stopped,omitempty"`
}

// runningTest is a test that this process has started. It runs outside the state's lock, and beside the daemon's passes.
type runningTest struct {
	cancel context.CancelFunc
	done   chan struct{}
	result testResult
}

type testResult struct {
	// failure is "" if the test has passed. device is the GPU that has failed it, if that is known.
	failure, device string
	warnings        []gres.Finding
	// wasStopped is set if the test was not allowed to finish, which says nothing of the node.
	wasStopped bool
}

// tests returns those that a node has to pass before it returns.
func (a *actor) tests(e phase.Evidence) (tests []phase.Test) {
	mayReturn := e.Faults == nil && !e.OnlyDrains && (a.Undrain || a.state.Daemon.Undrain) && a.state.Life.MayBeOut()
	if mayReturn && a.Options.Source != detect.Kernel && a.hasRuntime(a.seen.Node) {
		tests = append(tests, phase.GPUTest)
	}
	if a.ReturnTest != "" {
		tests = append(tests, phase.SiteTest)
	}
	return tests
}

func (a *actor) thisProcess() *runner {
	self, _ := process.Table{}.Lookup(os.Getpid())
	return &runner{ID: self.ID}
}

func (a *actor) startTest(ctx context.Context, test phase.Test) {
	a.stopTest()
	rules, node, runtime, patience := a.Rules, a.seen.Node, a.runtime(), a.patience()
	ctx, cancel := context.WithCancel(ctx)
	t := &runningTest{cancel: cancel, done: make(chan struct{})}
	a.test = t
	go func() {
		defer close(t.done)
		if test == phase.GPUTest {
			t.result = runGPUTest(ctx, runtime, node, rules, patience)
		} else if err := runSiteTest(ctx, rules.ReturnTest, rules.ReturnTestTimeout); err != nil {
			t.result.failure = err.Error()
		}
		t.result.wasStopped = ctx.Err() != nil
	}()
}

// addTestNews tells what has become of the test that the state says is running.
func (a *actor) addTestNews(e *phase.Evidence) {
	s := a.state
	switch {
	case s.Life.Drain.Tests.Running == "":
	case s.Runner == nil:
		e.Test = phase.Killed
	case s.Runner.Stopped:
		e.Test = phase.Stopped
	case a.test == nil && (s.Runner.ID == a.thisProcess().ID || !(process.Table{}).Runs(s.Runner.ID)):
		e.Test = phase.Killed
	case a.test == nil || !a.test.hasEnded() || a.test.result.wasStopped:
	default:
		a.result = a.test.result
		e.Test, e.TestFailure = phase.Passed, a.result.failure
		if e.TestFailure != "" {
			e.Test = phase.Failed
		}
	}
}

// recordTest keeps what a test that has just ended has found.
func (a *actor) recordTest(ctx context.Context, p phase.Pass) {
	before, after := p.Before.Drain.Tests, p.After.Drain.Tests
	if after.Failure != "" && before.Failure == "" {
		f := gres.Finding{Severity: gres.Error, Code: codes.Recovery, Device: a.result.device, Message: after.Failure}
		a.record(ctx, signal.Incident{Finding: f}, nil)
	}
	switch news := p.Evidence.Test; {
	case before.Running != phase.GPUTest:
	case news == phase.Passed || news == phase.Failed:
		a.state.TestWarnings = a.result.warnings
	case news == phase.Killed:
		a.state.TestWarnings = []gres.Finding{{Severity: gres.Warning, Code: codes.Recovery,
			Message: "the GPU test was interrupted; after the second time, the node returns without it",
			Remedy:  "run the daemon, which has no time limit; `gresgen accept` clears this warning"}}
	}
}

func (t *runningTest) hasEnded() bool {
	select {
	case <-t.done:
		return true
	default:
		return false
	}
}

func (m *Monitor) stopTest() {
	if m.test != nil {
		m.test.cancel()
		m.test = nil
	}
}
