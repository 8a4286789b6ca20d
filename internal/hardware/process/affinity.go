package process

import (
	"os"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// cpuSet has room for the 8192 CPUs that Linux allows, where unix.CPUSet has 1024.
type cpuSet [128]uint64

func (s *cpuSet) call(trap uintptr) error {
	_, _, errno := unix.RawSyscall(trap, 0, unsafe.Sizeof(*s), uintptr(unsafe.Pointer(s)))
	if errno != 0 {
		return errno
	}
	return nil
}

// threadAffinity returns the CPUs that the calling thread may run on.
func threadAffinity() ([]int, error) {
	var set cpuSet
	err := set.call(unix.SYS_SCHED_GETAFFINITY)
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
	return os.NewSyscallError("sched_setaffinity", set.call(unix.SYS_SCHED_SETAFFINITY))
}

// Permitted filters the CPUs down to those that the cpuset allows. It asks the kernel, and so needs no cgroup files.
func Permitted(cpus []int) []int {
	answer := make(chan []int)
	go func() {
		var permitted []int
		if Pin(cpus) == nil { // The thread ends with the goroutine.
			permitted, _ = threadAffinity()
		}
		answer <- permitted
	}()
	return <-answer
}
