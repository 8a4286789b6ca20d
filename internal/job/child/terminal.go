package child

import (
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// terminal lends our terminal to a command that has taken our place in a process group of its own.
// The shell has given the terminal to our group, so the command would be stopped when it reads.
type terminal struct {
	// fd is -1 if there is nothing to lend, which makes every call fail.
	fd      int
	command int
	// ticks are the times to call follow, since nothing tells us that a process has changed its group.
	ticks <-chan time.Time
	// pipelineNeedsIt is set once another process of our group, such as a pager, has asked for the terminal.
	pipelineNeedsIt bool
}

func openTerminal(command int) *terminal {
	t := &terminal{fd: -1, command: command}
	if unix.Getpgrp() == os.Getpid() {
		t.fd, _ = unix.Open("/dev/tty", unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0) // On an error it is -1.
	}
	if t.fd >= 0 {
		t.ticks = time.Tick(50 * time.Millisecond)
	}
	return t
}

func (t *terminal) belongsTo(group int) bool {
	foreground, err := unix.IoctlGetUint32(t.fd, unix.TIOCGPGRP)
	return err == nil && int(foreground) == group
}

func (t *terminal) giveTo(group int) (err error) {
	withMask(allSignals, func() { err = unix.IoctlSetPointerInt(t.fd, unix.TIOCSPGRP, group) }) // In the background it raises SIGTTOU.
	return err
}

func (t *terminal) isLent() bool { return t.belongsTo(t.command) }

// lend reports whether it has moved the terminal to the command's group.
func (t *terminal) lend() bool {
	if !t.belongsTo(os.Getpid()) || !hasTakenOurPlace(t.command) || t.giveTo(t.command) != nil {
		return false
	}
	_ = unix.Kill(-t.command, unix.SIGCONT) // Any process of the group may have tried to read already.
	return true
}

// follow lends the terminal as soon as that is due: at the start, and after each `fg`.
func (t *terminal) follow() {
	if !t.pipelineNeedsIt {
		t.lend()
	}
}

// yieldToPipeline takes the terminal back if a signal says that a process of our group was stopped for using it.
func (t *terminal) yieldToPipeline(s signalInfo) bool {
	if !isTerminalAccess(s.signal()) || !s.isFromKernel() || !t.isLent() || t.giveTo(os.Getpid()) != nil {
		return false
	}
	t.pipelineNeedsIt = true
	signalRestOfGroup(unix.SIGCONT)
	return true
}

func (t *terminal) close() {
	if t.isLent() {
		_ = t.giveTo(os.Getpid()) // The terminal may have hung up.
	}
	_ = unix.Close(t.fd)
}
