package health

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/gresgen/gresgen/internal/wording"
)

func runSiteTest(ctx context.Context, program string, limit time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	err := runTest(ctx, program)
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return fmt.Errorf("it took more than return_test_timeout = %s", limit)
	}
	return err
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
	// The test must not outlive a gresgen that is killed. The kernel ties that signal to this thread.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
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
