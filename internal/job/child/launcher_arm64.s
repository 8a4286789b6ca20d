//go:build !cgo

#include "go_asm.h"
#include "textflag.h"

#define SYS_fcntl 25
#define SYS_rt_sigaction 134
#define SYS_rt_sigprocmask 135
#define SYS_mmap 222
#define F_GETFD 1

// This is launcher_amd64.s for arm64, which has the reasons.
DATA _cgo_mmap(SB)/8, $firstMmap<>(SB)
GLOBL _cgo_mmap(SB), NOPTR, $8

TEXT firstMmap<>(SB), NOSPLIT|NOFRAME, $0
	MOVD ZR, _cgo_mmap(SB)
	MOVD $SYS_mmap, R8
	SVC
	CMN  $4095, R0
	BCC  mapped
	NEG  R0, R0

mapped:
	MOVD R0, R4
	MOVD $·atStart(SB), R5
	MOVD $1, R0
	MOVB R0, startState_recorded(R5)

	MOVD $0, R0
	MOVD $0, R1
	ADD  $startState_blocked, R5, R2
	MOVD $8, R3
	MOVD $SYS_rt_sigprocmask, R8
	SVC

	ADD  $startState_actions, R5, R2
	MOVD $0, R6
	MOVD $SYS_rt_sigaction, R8

nextSignal:
	ADD  $1, R6
	MOVD R6, R0
	SVC
	ADD  $action__size, R2
	CMP  $const_lastSignal, R6
	BLT  nextSignal

	ADD  $startState_fileFlags, R5, R2
	MOVD $2, R6
	MOVD $F_GETFD, R1
	MOVD $SYS_fcntl, R8

nextFile:
	MOVD R6, R0
	SVC
	MOVD R0, (R2)(R6<<3)
	SUBS $1, R6
	BGE  nextFile

	MOVD R4, R0
	RET
