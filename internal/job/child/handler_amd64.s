#include "textflag.h"

#define SYS_write 1

// The kernel calls handler with the signalInfo's address in SI, and restores all registers afterwards.
TEXT handler<>(SB), NOSPLIT|NOFRAME, $0
	MOVQ ·handlerPipe(SB), DI
	MOVQ $128, DX
	MOVQ $SYS_write, AX
	SYSCALL
	RET

TEXT ·handlerAddress(SB), NOSPLIT, $0-8
	LEAQ handler<>(SB), AX
	MOVQ AX, ret+0(FP)
	RET
