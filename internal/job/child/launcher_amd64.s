//go:build !cgo

#include "go_asm.h"
#include "textflag.h"

#define SYS_mmap 9
#define SYS_rt_sigaction 13
#define SYS_rt_sigprocmask 14
#define SYS_fcntl 72
#define F_GETFD 1

// Go's runtime maps memory through _cgo_mmap if that is set, and does so before it touches signals or files. Only cgo sets it otherwise.
DATA _cgo_mmap(SB)/8, $firstMmap<>(SB)
GLOBL _cgo_mmap(SB), NOPTR, $8

// firstMmap takes itself out, serves this one call, and fills in atStart. It has C's calling convention, and returns an address or errno.
TEXT firstMmap<>(SB), NOSPLIT|NOFRAME, $0
	MOVQ $0, _cgo_mmap(SB)
	MOVQ CX, R10
	MOVQ $SYS_mmap, AX
	SYSCALL
	CMPQ AX, $-4096
	JLS  mapped
	NEGQ AX

mapped:
	MOVQ AX, R8
	LEAQ ·atStart(SB), R9
	MOVB $1, startState_recorded(R9)

	MOVQ $0, DI
	MOVQ $0, SI
	LEAQ startState_blocked(R9), DX
	MOVQ $8, R10
	MOVQ $SYS_rt_sigprocmask, AX
	SYSCALL

	LEAQ startState_actions(R9), DX

nextSignal:
	INCQ DI
	MOVQ $SYS_rt_sigaction, AX
	SYSCALL
	ADDQ $action__size, DX
	CMPQ DI, $const_lastSignal
	JLT  nextSignal

	MOVQ $2, DI
	MOVQ $F_GETFD, SI

nextFile:
	MOVQ $SYS_fcntl, AX
	SYSCALL
	MOVQ AX, startState_fileFlags(R9)(DI*8)
	DECQ DI
	JGE  nextFile

	MOVQ R8, AX
	RET
