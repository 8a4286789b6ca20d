//go:build !amd64 && !arm64

package child

// handlerAddress returns 0, since this architecture has no handler but Go's.
func handlerAddress() uintptr { return 0 }
