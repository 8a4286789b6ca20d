package wrap

import (
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Command is a program that runs as this process would have: with its files, its process group and its signals.
type Command struct {
	cmd   *exec.Cmd
	relay *relay
}

// NewCommand starts to catch signals, so that none that comes before Start is lost.
func NewCommand() *Command { return &Command{relay: startRelay()} }

// Start starts the program. Wait must be called from the same goroutine.
func (c *Command) Start(path string, args []string) error {
	runtime.LockOSThread() // The signal below comes when the thread ends that has started the child.
	c.cmd = &exec.Cmd{Path: path, Args: args, Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr,
		SysProcAttr: &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}}
	err := c.cmd.Start()
	if err == nil {
		go c.relay.to(c.cmd.Process)
	}
	return err
}

// Wait waits for the program to end.
func (c *Command) Wait() syscall.WaitStatus {
	_ = c.cmd.Wait() // ProcessState has the outcome.
	runtime.UnlockOSThread()
	return c.cmd.ProcessState.Sys().(syscall.WaitStatus)
}

// Close ends the helper process.
func (c *Command) Close() { c.relay.stop() }

// Die ends this process by the signal that has ended the command, so that Slurm and the shell see what they would have seen.
func Die(sig syscall.Signal) {
	_ = unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0) // Our core would replace the command's.
	signal.Reset(sig)
	// Go keeps its own handler for signals such as SIGSEGV. An action of all zeros is the default one.
	var action [4]uint64
	_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(sig), uintptr(unsafe.Pointer(&action)), 0, 8, 0, 0)
	runtime.LockOSThread()
	_ = unix.Tgkill(os.Getpid(), unix.Gettid(), sig)
}
