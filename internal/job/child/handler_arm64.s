#include "textflag.h"

#define SYS_write 64

// The kernel calls handler with the signalInfo's address in R1, and restores all registers afterwards.
TEXT handler<>(SB), NOSPLIT|NOFRAME, $0
	MOVD ·handlerPipe(SB), R0
	MOVD $128, R2
	MOVD $SYS_write, R8
	SVC
	RET

TEXT ·handlerAddress(SB), NOSPLIT, $0-8
	MOVD $handler<>(SB), R0
	MOVD R0, ret+0(FP)
	RET
