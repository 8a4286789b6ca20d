// Package dl finds shared libraries and calls into them without cgo.
package dl

import (
	"bytes"
	"fmt"
	"math"
	"runtime"
	"strings"
	"unsafe"

	"github.com/ebitengine/purego"
	"golang.org/x/sys/unix"
)

// NoSymbol is the status of a call to a function that the library lacks.
const NoSymbol = math.MaxInt32

// Library is an open shared library whose functions return a status.
type Library struct {
	handle  uintptr
	symbols map[string]uintptr
}

// Open loads a library that has the required functions. A truncated file kills the process with SIGBUS.
func Open(path string, required ...string) (*Library, error) {
	runtime.LockOSThread() // dlerror's text belongs to the thread.
	defer runtime.UnlockOSThread()
	handle, err := purego.Dlopen(path, purego.RTLD_LAZY|purego.RTLD_LOCAL)
	if err != nil {
		return nil, err
	}
	l := &Library{handle, map[string]uintptr{}}
	if missing := l.Missing(required...); missing != nil {
		return nil, fmt.Errorf("%s lacks %s", path, strings.Join(missing, ", "))
	}
	return l, nil
}

func (l *Library) symbol(name string) uintptr {
	address, known := l.symbols[name]
	if !known {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		address, _ = purego.Dlsym(l.handle, name) // The address is 0 on error.
		l.symbols[name] = address
	}
	return address
}

// Missing returns those of names that the library does not export.
func (l *Library) Missing(names ...string) []string {
	var missing []string
	for _, name := range names {
		if l.symbol(name) == 0 {
			missing = append(missing, name)
		}
	}
	return missing
}

// Call calls a function. Pass a pointer as uintptr(unsafe.Pointer(p)), written in the call itself.
//
//go:uintptrescapes
func (l *Library) Call(name string, args ...uintptr) int {
	address := l.symbol(name)
	if address == 0 {
		return NoSymbol
	}
	status, _, _ := purego.SyscallN(address, args...)
	return int(int32(status))
}

// Text calls a function that returns a string, or returns "".
func (l *Library) Text(name string, args ...uintptr) string {
	if l.symbol(name) == 0 {
		return ""
	}
	address, _, _ := purego.SyscallN(l.symbol(name), args...)
	return unix.BytePtrToString(*(**byte)(unsafe.Pointer(&address)))
}

// Get calls a function whose last parameter points to its result.
func Get[T any](l *Library, name string, args ...uintptr) (T, int) {
	result := new(T)
	var pin runtime.Pinner
	pin.Pin(result)
	defer pin.Unpin()
	status := l.Call(name, append(args, uintptr(unsafe.Pointer(result)))...)
	return *result, status
}

// GetString calls a function whose last parameters are a buffer and its size.
func GetString(l *Library, name string, args ...uintptr) (string, int) {
	buf := new([256]byte)
	var pin runtime.Pinner
	pin.Pin(buf)
	defer pin.Unpin()
	status := l.Call(name, append(args, uintptr(unsafe.Pointer(buf)), uintptr(len(buf)))...)
	if status != 0 {
		return "", status
	}
	return CString(buf[:]), 0
}

// CString returns the text before the first NUL.
func CString(buf []byte) string {
	s, _, _ := bytes.Cut(buf, []byte{0})
	return string(s)
}
