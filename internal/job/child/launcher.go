package child

import (
	"runtime"
	"sync"
	"syscall"
)

// startState is the process as the launcher has left it. Before any Go code runs, Go's runtime replaces the actions of most signals,
// unblocks some, and opens /dev/null in place of a closed stdin, stdout or stderr.
type startState struct {
	recorded bool
	blocked  signalSet
	actions  [lastSignal]action
	// fileFlags is negative for a descriptor that was closed.
	fileFlags [3]int64
}

// atStart is filled in by launcher_*.s, before Go's runtime has changed anything.
var atStart startState

// inheritance is what a command would have got from the launcher, and does not get from a Go program.
type inheritance struct {
	ignored, blocked signalSet
	closed           []int
}

var launcher = sync.OnceValue(func() inheritance {
	state := atStart
	if !state.recorded {
		state = whatGoHasLeft()
	}
	l := inheritance{blocked: state.blocked}
	for i, a := range state.actions {
		if a.handler == ignore {
			l.ignored |= 1 << i
		}
	}
	for fd, flags := range state.fileFlags {
		if flags < 0 {
			l.closed = append(l.closed, fd)
		}
	}
	return l
})

// whatGoHasLeft serves a build with cgo, or for another architecture. It knows of an ignored SIGHUP, SIGINT and job control's signals.
func whatGoHasLeft() (state startState) {
	for i := range state.actions {
		state.actions[i] = setAction(syscall.Signal(i+1), nil)
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	state.blocked = setMask(allSignals)
	setMask(state.blocked)
	return state
}
