package health

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/hardware/process"
	"github.com/gresgen/gresgen/internal/slurm/scontrol"
	"github.com/gresgen/gresgen/internal/wording"
)

// testResult is the state of the site's test in this boot.
type testResult struct {
	// Runner is the process that waits for the test, while it runs.
	Runner  *process.ID `json:"runner,omitempty"`
	Failure string      `json:"failure,omitempty"`
}

// runningTest is a test that this process has started. It runs outside the state's lock, and beside the daemon's passes.
type runningTest struct {
	cancel context.CancelFunc
	done   chan struct{}
	err    error
}

// passesTest reports whether the site's test has passed. It starts the test if that is due.
func (a *actor) passesTest(ctx context.Context, node scontrol.Node) bool {
	s := a.state
	switch {
	case a.ReturnTest == "":
		return true
	case s.Test == nil && node.Busy():
		a.wait(gres.Info, "return_test waits for the node's jobs to end", "")
		return false
	case s.Test == nil && a.Interval == 0 && a.daemonRuns(ctx): // Unlike HealthCheckProgram, the daemon has no time limit.
		a.wait(gres.Info, "the daemon will run return_test", "")
		return false
	case s.Test == nil:
		self, _ := process.Table{}.Lookup(os.Getpid())
		s.Test = &testResult{Runner: &self.ID}
		a.save() // A test that takes this process or the node down must not run again and again.
		a.test = startTest(ctx, a.ReturnTest, a.ReturnTestTimeout)
	}
	switch {
	case s.Test.Runner != nil:
		a.wait(gres.Info, "return_test is running", "")
	case s.Test.Failure != "":
		a.notes = append(a.notes, gres.Finding{Severity: gres.Warning, Code: codes.Recovery,
			Message: "the node stays out, because return_test failed: " + s.Test.Failure,
			Remedy:  "repair the node; the test runs again after a reboot or `gresgen accept`"})
	default:
		return true
	}
	return false
}

// collectTest brings the state up to date with the test that is running, or was.
func (a *actor) collectTest() {
	result := a.state.Test
	switch {
	case result == nil || result.Runner == nil:
		a.stopTest() // Someone has run `accept` meanwhile.
	case a.test != nil:
		select {
		case <-a.test.done:
			result.Runner = nil
			if a.test.err != nil {
				result.Failure = a.test.err.Error()
			}
			a.stopTest()
		default:
		}
	case !(process.Table{}).Runs(*result.Runner):
		*result = testResult{Failure: "it was interrupted; HealthCheckProgram and NHC allow less than a minute, so use the daemon"}
	}
}

// forgetTest drops a result that no longer proves the node healthy. A failure is kept, unless the drain has ended.
func (a *actor) forgetTest(failureToo bool) {
	result := a.state.Test
	switch {
	case result == nil:
	case result.Runner != nil && !failureToo:
		*result = testResult{Failure: "a fault appeared while it ran"}
	case result.Failure == "" || failureToo:
		a.state.Test = nil
	}
	a.stopTest()
}

func (m *Monitor) stopTest() {
	if m.test != nil {
		m.test.cancel()
		m.test = nil
	}
}

func startTest(ctx context.Context, program string, limit time.Duration) *runningTest {
	ctx, cancel := context.WithTimeout(ctx, limit)
	t := &runningTest{cancel: cancel, done: make(chan struct{})}
	go func() {
		defer close(t.done)
		t.err = runTest(ctx, program)
		if t.err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
			t.err = fmt.Errorf("it took more than return_test_timeout = %s", limit)
		}
	}()
	return t
}

// runTest gives the program a folder of its own, since GPU tests write their logs to the working directory.
func runTest(ctx context.Context, program string) error {
	dir, err := os.MkdirTemp("", "gresgen-test-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	var output outputTail
	cmd := exec.CommandContext(ctx, program)
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = dir, &output, &output, time.Second
	cmd.Env = slices.DeleteFunc(cmd.Environ(), func(variable string) bool {
		return strings.HasPrefix(variable, "NOTIFY_SOCKET=") || strings.HasPrefix(variable, "WATCHDOG_")
	})
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	if err := cmd.Start(); err != nil {
		return err
	}
	ended := make(chan error, 1)
	go func() { ended <- cmd.Wait() }()
	select {
	case err = <-ended:
		_ = cmd.Cancel() // Kill whatever the test left running, so that nothing stays on the GPUs.
	case <-ctx.Done(): // A process that hangs in the driver outlives SIGKILL.
		_ = cmd.Cancel()
		return ctx.Err()
	}
	if err != nil && !errors.Is(err, exec.ErrWaitDelay) {
		return errors.New(strings.TrimSuffix(err.Error()+": "+output.String(), ": "))
	}
	return nil
}

// outputTail keeps the end of a program's output.
type outputTail []byte

func (w *outputTail) Write(data []byte) (int, error) {
	const kept = 300
	*w = append(*w, data...)
	*w = slices.Clone((*w)[max(len(*w)-kept, 0):])
	return len(data), nil
}

func (w outputTail) String() string {
	return strings.Join(strings.Fields(wording.Printable(string(w))), " ")
}
