package child

import (
	"errors"
	"os"
	"sync"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Exec replaces this process with a program, which gets the launcher's ignored and blocked signals.
func Exec(path string, args []string) (err error) {
	l := launcher()
	for sig := syscall.Signal(1); sig <= lastSignal; sig++ {
		if l.ignored.has(sig) {
			setAction(sig, &action{handler: ignore})
		}
	}
	for _, fd := range l.closed {
		syscall.CloseOnExec(fd)
	}
	withMask(l.blocked, func() { err = syscall.Exec(path, args, os.Environ()) })
	return err
}

// forked is all that the new process needs until it executes the program. It may not allocate, nor grow its stack.
type forked struct {
	inheritance
	path       *byte
	args, env  []*byte
	parent     uintptr
	openFiles  unix.Rlimit
	errorsPipe uintptr
}

// spawn starts a program, which is killed if the calling thread ends.
// With os/exec the program could not ignore SIGSEGV, nor SIGCHLD without a risk that we miss its exit status.
func spawn(path string, args []string) (pid int, err error) {
	f := &forked{inheritance: launcher(), parent: uintptr(os.Getpid()), openFiles: launchersFileLimit()}
	var pathErr, argsErr, envErr error
	f.path, pathErr = syscall.BytePtrFromString(path)
	f.args, argsErr = syscall.SlicePtrFromStrings(args)
	f.env, envErr = syscall.SlicePtrFromStrings(os.Environ())
	var pipe [2]int
	if err := errors.Join(pathErr, argsErr, envErr, unix.Pipe2(pipe[:], unix.O_CLOEXEC)); err != nil {
		return 0, err
	}
	failures := os.NewFile(uintptr(pipe[0]), "failures")
	defer failures.Close()
	f.errorsPipe = uintptr(pipe[1])
	for _, fd := range f.closed {
		syscall.CloseOnExec(fd)
	}
	var errno syscall.Errno
	withMask(allSignals, func() { pid, errno = f.fork() })
	_ = unix.Close(pipe[1])
	if errno != 0 {
		return 0, errno
	}
	var failure [1]byte
	if n, _ := failures.Read(failure[:]); n == 1 { // After a successful execve the pipe just ends.
		_, _ = syscall.Wait4(pid, nil, 0, nil)
		return 0, syscall.Errno(failure[0])
	}
	return pid, nil
}

// fork returns only in the parent.
//
//go:nosplit
//go:norace
func (f *forked) fork() (int, syscall.Errno) {
	pid, _, errno := syscall.RawSyscall6(unix.SYS_CLONE, uintptr(unix.SIGCHLD), 0, 0, 0, 0, 0)
	if pid != 0 || errno != 0 {
		return int(pid), errno
	}
	_, _, _ = syscall.RawSyscall6(unix.SYS_PRCTL, unix.PR_SET_PDEATHSIG, uintptr(unix.SIGKILL), 0, 0, 0, 0)
	_, _, _ = syscall.RawSyscall6(unix.SYS_PRLIMIT64, 0, unix.RLIMIT_NOFILE, uintptr(unsafe.Pointer(&f.openFiles)), 0, 0, 0)
	for sig := syscall.Signal(1); sig <= lastSignal; sig++ {
		var a action
		if f.ignored.has(sig) {
			a.handler = ignore
		}
		setAction(sig, &a)
	}
	setMask(f.blocked)
	if parent, _, _ := syscall.RawSyscall6(unix.SYS_GETPPID, 0, 0, 0, 0, 0, 0); parent == f.parent { // It may have been killed already.
		_, _, errno = syscall.RawSyscall6(unix.SYS_EXECVE, uintptr(unsafe.Pointer(f.path)),
			uintptr(unsafe.Pointer(unsafe.SliceData(f.args))), uintptr(unsafe.Pointer(unsafe.SliceData(f.env))), 0, 0, 0)
	}
	failure := byte(errno)
	_, _, _ = syscall.RawSyscall6(unix.SYS_WRITE, f.errorsPipe, uintptr(unsafe.Pointer(&failure)), 1, 0, 0, 0)
	for {
		_, _, _ = syscall.RawSyscall6(unix.SYS_EXIT_GROUP, 1, 0, 0, 0, 0, 0)
	}
}

// launchersFileLimit returns the limit on open files from before Go raised it. Go tells it only by going back to it for an execve.
var launchersFileLimit = sync.OnceValue(func() (original unix.Rlimit) {
	var raised unix.Rlimit
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &raised) // These calls cannot fail, but for the one that has to.
	_ = syscall.Exec("", nil, nil)
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &original)
	_ = unix.Setrlimit(unix.RLIMIT_NOFILE, &raised)
	return original
})
