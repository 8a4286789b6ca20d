package process

import (
	"os"
	"runtime"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"
)

// cpuSet has room for the 8192 CPUs that Linux allows, where unix.CPUSet has 1024.
type cpuSet [128]uint64

func (s *cpuSet) call(trap uintptr, pid int) error {
	_, _, errno := unix.RawSyscall(trap, uintptr(pid), unsafe.Sizeof(*s), uintptr(unsafe.Pointer(s)))
	if errno != 0 {
		return errno
	}
	return nil
}

// Affinity returns the CPUs that a process may run on. 0 is the calling thread.
func Affinity(pid int) ([]int, error) {
	var set cpuSet
	err := set.call(unix.SYS_SCHED_GETAFFINITY, pid)
	var cpus []int
	for cpu := range len(set) * 64 {
		if set[cpu/64]>>(cpu%64)&1 == 1 {
			cpus = append(cpus, cpu)
		}
	}
	return cpus, os.NewSyscallError("sched_getaffinity", err)
}

// Pin ties the calling goroutine to its thread for good, and the thread to some CPUs. A program that it executes inherits them.
func Pin(cpus []int) error {
	runtime.LockOSThread()
	var set cpuSet
	for _, cpu := range cpus {
		if cpu < len(set)*64 {
			set[cpu/64] |= 1 << (cpu % 64)
		}
	}
	return os.NewSyscallError("sched_setaffinity", set.call(unix.SYS_SCHED_SETAFFINITY, 0))
}

// Permitted returns those of some CPUs that the cpuset allows. It asks the kernel, and so needs no cgroup files.
func Permitted(cpus []int) []int {
	answer := make(chan []int)
	go func() {
		var permitted []int
		if Pin(cpus) == nil { // The thread ends with the goroutine.
			permitted, _ = Affinity(0)
		}
		answer <- permitted
	}()
	return <-answer
}

// Ancestor returns the nearest process above this one that has one of the names.
func Ancestor(names ...string) (pid int, found bool) {
	for info, ok := Lookup(os.Getppid()); ok; info, ok = Lookup(info.Parent) {
		if slices.Contains(names, info.Name) {
			return info.PID, true
		}
	}
	return 0, false
}
