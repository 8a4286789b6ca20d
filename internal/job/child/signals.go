package child

import (
	"encoding/binary"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

const lastSignal = 64

// signalSet is the kernel's sigset_t.
type signalSet uint64

const allSignals = ^signalSet(0)

//go:nosplit
func (s signalSet) has(sig syscall.Signal) bool { return s>>uint(sig-1)&1 == 1 }

// action is the kernel's struct sigaction. The zero value is a signal's default action.
type action struct {
	handler, flags, restorer uintptr
	mask                     signalSet
}

// ignore is the handler SIG_IGN.
const ignore = 1

// setAction returns the earlier action, and changes nothing if next is nil. SIGKILL and SIGSTOP keep theirs.
//
//go:nosplit
func setAction(sig syscall.Signal, next *action) (earlier action) {
	_, _, _ = syscall.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(sig),
		uintptr(unsafe.Pointer(next)), uintptr(unsafe.Pointer(&earlier)), 8, 0, 0)
	return earlier
}

// setMask sets the signals that the calling thread blocks, and returns the earlier ones.
//
//go:nosplit
func setMask(next signalSet) (earlier signalSet) {
	_, _, _ = syscall.RawSyscall6(unix.SYS_RT_SIGPROCMASK, unix.SIG_SETMASK,
		uintptr(unsafe.Pointer(&next)), uintptr(unsafe.Pointer(&earlier)), 8, 0, 0)
	return earlier
}

// withMask calls f on a thread that blocks exactly these signals.
func withMask(blocked signalSet, f func()) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	defer setMask(setMask(blocked))
	f()
}

// raise lets a signal's default action happen to this process. After a stop, it returns when the process is continued.
func raise(sig syscall.Signal) {
	earlier := setAction(sig, &action{})
	withMask(0, func() { _ = unix.Tgkill(os.Getpid(), unix.Gettid(), sig) })
	setAction(sig, &earlier)
}

// signalRestOfGroup sends a signal to the other processes of our group.
func signalRestOfGroup(sig syscall.Signal) {
	earlier := setAction(sig, &action{handler: ignore})
	_ = unix.Kill(0, sig) // There is always one that may be signalled.
	setAction(sig, &earlier)
}

// signalInfo is the kernel's siginfo_t on a 64-bit machine.
type signalInfo struct {
	Number, Errno, Code, _ int32
	Sender                 int32
	// Rest has the sender's UID, and the value that sigqueue sends along.
	Rest [108]byte
}

// codeQueued is SI_QUEUE. Codes above 0 are the kernel's own, and 0 is that of kill.
const codeQueued = -1

func (s signalInfo) signal() syscall.Signal { return syscall.Signal(s.Number) }

func (s signalInfo) isFromKernel() bool { return s.Code > 0 }

// isAboutUs reports whether a signal comes from what this process has done itself, such as Go's SIGURG or a write to a broken pipe.
func (s signalInfo) isAboutUs() bool {
	if s.isFromKernel() {
		return s.signal() == unix.SIGCHLD || s.signal() == unix.SIGXCPU
	}
	return int(s.Sender) == os.Getpid()
}

// sendTo passes the signal on to a process, which may have just ended.
func (s signalInfo) sendTo(pid int) {
	if s.Code == codeQueued {
		_, _, _ = unix.Syscall(unix.SYS_RT_SIGQUEUEINFO, uintptr(pid), uintptr(s.Number), uintptr(unsafe.Pointer(&s)))
	} else {
		_ = unix.Kill(pid, s.signal())
	}
}

// faults stay with Go's handler, which needs them for our own crashes. It gives those that a process has sent to os/signal.
var faults = []syscall.Signal{unix.SIGILL, unix.SIGTRAP, unix.SIGBUS, unix.SIGFPE, unix.SIGSEGV, unix.SIGSYS}

// handlerPipe is the descriptor to which the handler writes each signalInfo.
var handlerPipe int64 //nolint:unused // The assembly reads it.

// catchAll catches every signal that can be caught, for the rest of the process's life.
//
// It has a handler of its own, in assembly, because os/signal never delivers SIGPROF or SIGRTMIN, merges real-time signals,
// drops their values, and cannot tell Go's own SIGURG from a user's.
func catchAll() (<-chan signalInfo, error) {
	launcher()                  // It may have to look at the actions that are replaced here.
	signal.Ignore(unix.SIGPIPE) // Otherwise Go exits when stderr is a broken pipe.
	var pipe [2]int
	if err := unix.Pipe2(pipe[:], unix.O_CLOEXEC|unix.O_NONBLOCK); err != nil {
		return nil, os.NewSyscallError("pipe", err)
	}
	handlerPipe = int64(pipe[1])
	ours := setAction(unix.SIGSEGV, nil) // Go's flags, mask and restorer suit our handler too.
	ours.handler = handlerAddress()
	notified := make(chan os.Signal, lastSignal)
	for sig := syscall.Signal(1); sig <= lastSignal; sig++ {
		if ours.handler == 0 || slices.Contains(faults, sig) {
			signal.Notify(notified, sig)
		} else {
			setAction(sig, &ours)
		}
	}
	caught := make(chan signalInfo)
	go func() {
		handled := os.NewFile(uintptr(pipe[0]), "signals")
		for s := (signalInfo{}); binary.Read(handled, binary.NativeEndian, &s) == nil; {
			caught <- s
		}
	}()
	go func() {
		for sig := range notified {
			s := signalInfo{Number: int32(sig.(syscall.Signal))}
			if sig == unix.SIGCHLD || sig == unix.SIGURG { // Nearly all of these are our own.
				s.Sender = int32(os.Getpid())
			}
			caught <- s
		}
	}()
	return caught, nil
}
