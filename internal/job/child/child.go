// Package child runs a command so that it cannot tell that gresgen is between it and its launcher.
//
// The command gets the launcher's process group, files, limits, and ignored and blocked signals. It gets each signal once.
// This process stops when the command stops, and can die as it has died.
package child

import (
	"os"
	"runtime"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Command is one run of a program. A process can have only one, since it takes over all signals.
type Command struct {
	pid    int
	caught <-chan signalInfo
	// endEarly ends the handling of signals that come before the start, and returns those that have to wait for it.
	endEarly func() []signalInfo
	// inGroup shares this process's group, and apart has a group of its own.
	inGroup, apart *witness
	relay          relay
	terminal       *terminal
}

// Prepare starts to catch signals. Until Start they act on this process as they would on a command that has only just begun.
func Prepare(args []string) (*Command, error) {
	caught, err := catchAll()
	if err != nil {
		return nil, err
	}
	c := &Command{caught: caught, inGroup: startWitness(args, false), apart: startWitness(args, true)}
	c.endEarly = handleEarly(caught)
	return c, nil
}

func handleEarly(caught <-chan signalInfo) (end func() []signalInfo) {
	ended := make(chan []signalInfo)
	go func() {
		for waiting := []signalInfo(nil); ; {
			select {
			case ended <- waiting:
				return
			case s := <-caught:
				switch {
				case s.isAboutUs():
				case launcher().blocked.has(s.signal()):
					waiting = append(waiting, s)
				case !launcher().ignored.has(s.signal()):
					raise(s.signal())
				}
			}
		}
	}()
	return sync.OnceValue(func() []signalInfo { return <-ended })
}

// Start starts the program, and may be called again if it fails. It ties the goroutine to its thread for good.
func (c *Command) Start(path string, args []string) error {
	runtime.LockOSThread() // The command is killed when the thread ends that has started it.
	c.inGroup.awaitReady()
	c.apart.awaitReady()
	waiting := c.endEarly()
	pid, err := spawn(path, args)
	if err != nil {
		return err
	}
	c.pid = pid
	setMask(0) // Go's other threads keep the launcher's mask, so this one has to catch what that blocks.
	for _, s := range waiting {
		s.sendTo(pid)
	}
	return nil
}

// Wait passes signals on until the program has ended.
func (c *Command) Wait() syscall.WaitStatus {
	c.terminal = openTerminal(c.pid)
	defer c.terminal.close()
	for {
		var status syscall.WaitStatus
		switch pid, _ := syscall.Wait4(c.pid, &status, syscall.WNOHANG|syscall.WUNTRACED, nil); {
		case pid != c.pid:
			c.terminal.follow()
			c.handleEvent()
		case status.Stopped():
			c.stopLikeCommand(status.StopSignal())
		default:
			if sig := status.Signal(); (sig == unix.SIGINT || sig == unix.SIGQUIT) && c.terminal.isLent() {
				signalRestOfGroup(sig) // Ctrl-C has missed the rest of the pipeline.
			}
			return status
		}
	}
}

// handleEvent waits for one thing to happen. The command's stop or end comes as SIGCHLD.
func (c *Command) handleEvent() {
	select {
	case s := <-c.caught:
		if !s.isAboutUs() && !c.apart.sent(s) && !c.terminal.yieldToPipeline(s) {
			c.relay.add(s, time.Now())
		}
	case sig := <-c.inGroup.signals:
		c.relay.seenInGroup[sig] = time.Now()
	case sig := <-c.apart.signals:
		c.relay.seenApart[sig] = time.Now()
	case <-c.relay.next():
		s, reach := c.relay.take()
		switch {
		case reach == toProcess:
			s.sendTo(c.pid)
		case reach == toGroup && hasTakenOurPlace(c.pid):
			_ = unix.Kill(-c.pid, s.signal()) // It may have just ended.
		}
	case <-c.terminal.ticks:
	}
}

// hasTakenOurPlace reports whether the command leads a process group of its own, as `timeout` does, while we lead ours.
// Without gresgen the two would be one group. Had we not been the leader, the command would really have left the launcher's group.
func hasTakenOurPlace(command int) bool {
	group, _ := unix.Getpgid(command) // On an error it is -1.
	return group == command && unix.Getpgrp() == os.Getpid()
}

// stopLikeCommand shows the launcher that the command has stopped, and returns when we may run again.
func (c *Command) stopLikeCommand(sig syscall.Signal) {
	session, _ := unix.Getsid(0) // It cannot fail for this process.
	switch {
	case isTerminalAccess(sig) && c.terminal.lend(), sig == unix.SIGSTOP && !staysStopped(c.pid):
		return
	case sig != unix.SIGSTOP && session == os.Getpid() && hasTakenOurPlace(c.pid):
		// No shell would continue a session's leader, so the kernel would not have stopped the command in our place.
		_ = unix.Kill(-c.pid, unix.SIGCONT)
		return
	case sig == unix.SIGTSTP && c.terminal.isLent():
		signalRestOfGroup(sig) // Ctrl-Z has missed the rest of the pipeline, and a shell waits until all of it has stopped.
	}
	c.apart.wakeUsWith(c.pid)
	raise(sig)
	c.apart.wakeUsWith(0)
	c.relay.postpone(time.Now())
}

// staysStopped gives the command time to go on. If both were stopped, SIGCONT may have reached this process first.
func staysStopped(command int) bool {
	const looks = 10 // A deadline would pass while this process is stopped.
	for i := 0; i < looks && isStopped(command); i++ {
		time.Sleep(witnessDelay / looks)
	}
	return isStopped(command)
}

// Close ends the witnesses. Signals do nothing from now on, so that the caller can finish its report.
func (c *Command) Close() {
	c.endEarly()
	c.inGroup.stop()
	c.apart.stop()
	setAction(unix.SIGTTOU, &action{handler: ignore}) // If it is caught, a write from the background is tried for ever.
}

// Die ends this process by the signal that has ended the command. It returns in a container's first process, which cannot be killed so.
func Die(sig syscall.Signal) {
	_ = unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0) // Our core would replace the command's.
	raise(sig)
}
