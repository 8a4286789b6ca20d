package sim

import (
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

type instruction struct {
	code      uint8
	registers uint8 // source<<4 | destination
	offset    int16
	immediate uint32
}

// denyMinors attaches to a cgroup the filter that refuses these minors of the simulated devices.
func denyMinors(cgroup int, minors []uint32) error {
	const (
		load             = unix.BPF_LDX | unix.BPF_MEM | unix.BPF_W
		jumpIfNot        = unix.BPF_JMP | unix.BPF_JNE
		jumpIf           = unix.BPF_JMP | unix.BPF_JEQ
		set              = unix.BPF_ALU64 | unix.BPF_MOV
		exit             = unix.BPF_JMP | unix.BPF_EXIT
		majorAt, minorAt = 4, 8 // offsets in bpf_cgroup_dev_ctx
	)
	program := []instruction{{load, 0x12, majorAt, 0}, {load, 0x13, minorAt, 0}, {jumpIfNot, 2, int16(len(minors)), deviceMajor}}
	for i, minor := range minors {
		program = append(program, instruction{jumpIf, 3, int16(len(minors) - i + 1), minor})
	}
	program = append(program, instruction{set, 0, 0, 1}, instruction{code: exit}, instruction{set, 0, 0, 0}, instruction{code: exit})

	request := struct {
		kind, count      uint32
		program, licence unsafe.Pointer
	}{unix.BPF_PROG_TYPE_CGROUP_DEVICE, uint32(len(program)), unsafe.Pointer(&program[0]), unsafe.Pointer(&[]byte("Apache-2.0\x00")[0])}
	fd, _, errno := unix.Syscall(unix.SYS_BPF, unix.BPF_PROG_LOAD, uintptr(unsafe.Pointer(&request)), unsafe.Sizeof(request))
	runtime.KeepAlive(program)
	if errno != 0 {
		return errno
	}
	defer unix.Close(int(fd))
	attach := [4]uint32{uint32(cgroup), uint32(fd), unix.BPF_CGROUP_DEVICE, unix.BPF_F_ALLOW_MULTI}
	_, _, errno = unix.Syscall(unix.SYS_BPF, unix.BPF_PROG_ATTACH, uintptr(unsafe.Pointer(&attach)), unsafe.Sizeof(attach))
	if errno != 0 {
		return errno
	}
	return nil
}
