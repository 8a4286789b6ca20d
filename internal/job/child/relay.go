package child

import (
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// witnessDelay is how far apart two processes may get one signal.
const witnessDelay = 200 * time.Millisecond

// reach is whom a signal was sent to. The kernel does not tell that, so two idle witnesses show it.
//
// It matters because the command must get each signal once: a second Ctrl-C would cut its checkpoint short.
type reach int

const (
	toProcess reach = iota // as by `kill PID` or `scancel --batch`: no witness gets it
	toGroup                // as by a terminal: the witness in our group gets it
	toAll                  // as by Slurm to a step: the witness that is apart gets it too
)

// relay holds each caught signal until the witnesses have had time to get it too.
type relay struct {
	held []heldSignal
	// These have the last time at which a witness got each signal.
	seenInGroup, seenApart [lastSignal + 1]time.Time
}

type heldSignal struct {
	signalInfo
	caught, due time.Time
}

func isTerminalAccess(sig syscall.Signal) bool { return sig == unix.SIGTTIN || sig == unix.SIGTTOU }

func isStop(sig syscall.Signal) bool { return sig == unix.SIGTSTP || isTerminalAccess(sig) }

// add holds a signal. As in the kernel, SIGCONT cancels a stop that has not been delivered, and a stop cancels SIGCONT.
func (r *relay) add(s signalInfo, now time.Time) {
	r.held = slices.DeleteFunc(r.held, func(h heldSignal) bool {
		return s.signal() == unix.SIGCONT && isStop(h.signal()) || isStop(s.signal()) && h.signal() == unix.SIGCONT
	})
	r.held = append(r.held, heldSignal{s, now, now.Add(witnessDelay)})
}

// postpone gives time to read what the witnesses have seen while this process was stopped.
func (r *relay) postpone(now time.Time) {
	for i := range r.held {
		r.held[i].due = now.Add(witnessDelay)
	}
}

// next fires when take may be called.
func (r *relay) next() <-chan time.Time {
	if len(r.held) == 0 {
		return nil
	}
	return time.After(time.Until(r.held[0].due))
}

// take returns the oldest signal, and whom it was sent to.
func (r *relay) take() (signalInfo, reach) {
	h := r.held[0]
	r.held = r.held[1:]
	switch since := h.caught.Add(-witnessDelay); {
	case r.seenApart[h.Number].After(since):
		return h.signalInfo, toAll
	case r.seenInGroup[h.Number].After(since):
		return h.signalInfo, toGroup
	}
	return h.signalInfo, toProcess
}
