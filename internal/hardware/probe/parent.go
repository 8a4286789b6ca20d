package probe

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"syscall"

	"github.com/gresgen/gresgen/internal/hardware/isolate"
	"github.com/gresgen/gresgen/internal/hardware/nvml"
)

// runChild returns the child's answer, and a channel that closes once it is gone.
func runChild(ctx context.Context, library Library, path string, order nvml.Order) (Attempt, <-chan struct{}) {
	c, err := startChild(library, path, order)
	if err != nil {
		return Attempt{Status: Unloadable, Detail: "cannot start a child process: " + err.Error()}, nil
	}
	defer c.Close()
	last := progress{Stage: "starting"}
	for last.Result == nil && err == nil {
		var next progress
		next, err = c.Receive(ctx)
		if err == nil {
			last = next
		}
	}
	if last.Result != nil {
		return *last.Result, c.Exited()
	}
	if death := (*isolate.Death)(nil); errors.As(err, &death) {
		return Attempt{Status: Crashed, Detail: fmt.Sprintf("%s while %s", death, last.Stage)}, c.Exited()
	}
	// Killed inside rsmi_init, a child that shares /dev/shm could leave an empty
	// mutex file there, which hangs every later user. It is left to finish.
	if !last.Shared {
		c.Kill()
	}
	if last.SoFar != nil {
		return *last.SoFar, c.Exited()
	}
	return Attempt{Status: Hung, Detail: "timed out while " + last.Stage}, c.Exited()
}

// startChild starts a child that takes no requests, as its arguments say it all.
func startChild(library Library, path string, order nvml.Order) (c *isolate.Child[struct{}, progress], err error) {
	orderText, _ := json.Marshal(order) // It holds only numbers.
	for _, attr := range isolations(library) {
		args := []string{ChildCommand, string(library), path, fmt.Sprint(attr.Unshareflags != 0), string(orderText)}
		c, err = isolate.Start[struct{}, progress](args, append(os.Environ(), "RSMI_MUTEX_THREAD_ONLY=1"), attr)
		if err == nil {
			break
		}
	}
	return c, err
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
