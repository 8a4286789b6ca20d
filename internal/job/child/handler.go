//go:build amd64 || arm64

package child

// handlerAddress returns the signal handler that writes its signalInfo to handlerPipe.
func handlerAddress() uintptr
