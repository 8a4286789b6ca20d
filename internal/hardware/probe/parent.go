package probe

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/gresgen/gresgen/internal/hardware/nvml"
)

// runChild returns the child's answer, and a channel that closes once it is gone.
func runChild(ctx context.Context, library Library, path string, order nvml.Order) (Attempt, <-chan struct{}) {
	c, err := startChild(library, path, order)
	if err != nil {
		return Attempt{Status: Unloadable, Detail: "cannot start a child process: " + err.Error()}, nil
	}
	defer c.replies.Close()
	defer c.stderr.Close()
	exited := make(chan struct{})
	go func() {
		_ = c.cmd.Wait() // ProcessState has the outcome.
		close(exited)
	}()

	stop := context.AfterFunc(ctx, func() { _ = c.replies.Close() })
	defer stop()
	last := progress{Stage: "starting"}
	for decoder := json.NewDecoder(io.LimitReader(c.replies, 16<<20)); last.Result == nil; {
		var next progress
		if decoder.Decode(&next) != nil {
			break
		}
		last = next
	}
	if last.Result != nil {
		return *last.Result, exited
	}
	select {
	case <-exited:
		return Attempt{Status: Crashed, Detail: fmt.Sprintf("%s while %s", c.causeOfDeath(), last.Stage)}, exited
	case <-ctx.Done():
	}
	// Killed inside rsmi_init, a child that shares /dev/shm could leave an empty
	// mutex file there, which hangs every later user. It is left to finish.
	if !last.Shared {
		_ = c.cmd.Process.Kill() // It may have just exited.
	}
	if last.SoFar != nil {
		return *last.SoFar, exited
	}
	return Attempt{Status: Hung, Detail: "timed out while " + last.Stage}, exited
}

type child struct {
	cmd             *exec.Cmd
	replies, stderr *os.File
}

func startChild(library Library, path string, order nvml.Order) (*child, error) {
	// A file, not a pipe, so that a child which is left behind can go on writing.
	fd, err := unix.MemfdCreate("stderr", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, err
	}
	c := &child{stderr: os.NewFile(uintptr(fd), "stderr")}
	var theirs *os.File
	c.replies, theirs, err = os.Pipe()
	if err != nil {
		_ = c.stderr.Close()
		return nil, err
	}
	defer theirs.Close()
	orderText, _ := json.Marshal(order) // It holds only numbers.
	for _, attr := range isolations(library) {
		c.cmd = exec.Command("/proc/self/exe", ChildCommand, string(library), path, fmt.Sprint(attr.Unshareflags != 0), string(orderText))
		c.cmd.Args[0] = os.Args[0]
		c.cmd.Env = append(os.Environ(), "RSMI_MUTEX_THREAD_ONLY=1", "GOTRACEBACK=none")
		// The library prints on stdout and stderr, so replies have a descriptor of their own.
		c.cmd.Stderr, c.cmd.ExtraFiles, c.cmd.SysProcAttr = c.stderr, []*os.File{theirs}, attr
		err = c.cmd.Start()
		if err == nil {
			return c, nil
		}
	}
	_, _ = c.stderr.Close(), c.replies.Close()
	return nil, err
}

// isolations lists the ways to start a child, best first. Only rocm-smi-lib has files to keep private.
func isolations(library Library) []*syscall.SysProcAttr {
	if library == NVML {
		return []*syscall.SysProcAttr{{Pdeathsig: syscall.SIGKILL}}
	}
	private := &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS, Setsid: true}
	if os.Geteuid() != 0 {
		private.Cloneflags = syscall.CLONE_NEWUSER
		private.UidMappings = []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}
		private.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}}
	}
	return []*syscall.SysProcAttr{private, {Setsid: true}}
}

var signalName = regexp.MustCompile(`SIG[A-Z]{3,6}`)

// causeOfDeath says how the child died. Go turns a signal into a message and exit status 2.
func (c *child) causeOfDeath() string {
	buf := make([]byte, 16<<10)
	n, _ := c.stderr.ReadAt(buf, 0) // A short read is the usual case.
	if status, ok := c.cmd.ProcessState.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return unix.SignalName(status.Signal())
	}
	first, _, _ := strings.Cut(string(buf[:n]), "\n")
	return cmp.Or(string(signalName.Find(buf[:n])), strings.TrimSpace(fmt.Sprintf("%s %.100s", c.cmd.ProcessState, first)))
}
