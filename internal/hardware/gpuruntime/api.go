package gpuruntime

import (
	"cmp"
	"fmt"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/gresgen/gresgen/internal/hardware/dl"
)

// api is what differs between CUDA and HIP. It runs in the child. A GPU is its number in the runtime's order.
type api interface {
	start() (count int, err error)
	describe(gpu int) (Device, error)
	// use makes a GPU the one that alloc, write, read and wait work on. release undoes that, once its memory is freed.
	use(gpu int) error
	release(gpu int)
	alloc() (address uintptr, err error)
	free(address uintptr)
	allocHost() (*buffer, error)
	freeHost(host *buffer)
	write(to uintptr, from *buffer) error
	read(to *buffer, from uintptr) error
	// copyPeer copies to the GPU in use, and waits until that is done.
	copyPeer(to uintptr, toGPU int, from uintptr, fromGPU int) error
}

// library makes calls, and announces each one so that a hang or a crash can be named.
type library struct {
	*dl.Library
	announce  func(function string)
	errorName func(status int) string
}

//go:uintptrescapes
func (l library) call(function string, args ...uintptr) error {
	l.announce(function)
	if status := l.Call(function, args...); status != 0 {
		return &Failure{Kind: Refused, Call: function, Status: status, Detail: l.errorName(status)}
	}
	return nil
}

// callIfThere is for a function that the test can do without.
//
//go:uintptrescapes
func (l library) callIfThere(function string, args ...uintptr) error {
	if l.Missing(function) != nil {
		return nil
	}
	return l.call(function, args...)
}

func (l library) busID(function string, device uintptr) (string, error) {
	var text [64]byte
	err := l.call(function, uintptr(unsafe.Pointer(&text)), uintptr(len(text)), device)
	return dl.CString(text[:]), err
}

// cuda is the driver's API, in libcuda.
type cuda struct {
	library
	contexts map[int]uintptr
}

func openCUDA(path string, announce func(string)) (api, error) {
	lib, err := dl.Open(path, "cuInit", "cuDeviceGetCount", "cuDeviceGetPCIBusId", "cuDevicePrimaryCtxRetain", "cuCtxSetCurrent",
		"cuMemAlloc_v2", "cuMemAllocHost_v2", "cuMemcpyHtoD_v2", "cuMemcpyDtoH_v2")
	errorName := func(status int) string {
		name, _ := dl.Get[*byte](lib, "cuGetErrorName", uintptr(status)) // An unknown status has no name.
		return unix.BytePtrToString(name)
	}
	return cuda{library{lib, announce, errorName}, map[int]uintptr{}}, err
}

func (c cuda) start() (int, error) {
	var count int32
	err := c.call("cuInit", 0)
	if err == nil {
		err = c.call("cuDeviceGetCount", uintptr(unsafe.Pointer(&count)))
	}
	return int(count), err
}

// device returns a GPU's handle. Every driver so far has made it the GPU's number.
func (c cuda) device(gpu int) uintptr {
	handle := int32(gpu)
	_ = c.callIfThere("cuDeviceGet", uintptr(unsafe.Pointer(&handle)), uintptr(gpu)) // A bad handle fails the next call.
	return uintptr(handle)
}

func (c cuda) describe(gpu int) (d Device, err error) {
	var id [16]byte
	_ = c.callIfThere("cuDeviceGetUuid_v2", uintptr(unsafe.Pointer(&id)), c.device(gpu)) // Only MIG instances need it.
	if id != [16]byte{} {
		d.UUID = fmt.Sprintf("%x-%x-%x-%x-%x", id[:4], id[4:6], id[6:8], id[8:10], id[10:])
	}
	d.PCI, err = c.busID("cuDeviceGetPCIBusId", c.device(gpu))
	return d, err
}

func (c cuda) use(gpu int) error {
	context, retained := c.contexts[gpu]
	if !retained {
		if err := c.call("cuDevicePrimaryCtxRetain", uintptr(unsafe.Pointer(&context)), c.device(gpu)); err != nil {
			return err
		}
		c.contexts[gpu] = context
	}
	return c.call("cuCtxSetCurrent", context)
}

// release matters in exclusive-process mode, where the next rank waits for the GPU.
func (c cuda) release(gpu int) {
	if _, retained := c.contexts[gpu]; retained {
		_ = c.callIfThere("cuDevicePrimaryCtxRelease_v2", c.device(gpu)) // The child's end releases it too.
		delete(c.contexts, gpu)
	}
}

func (c cuda) alloc() (address uintptr, err error) {
	err = c.call("cuMemAlloc_v2", uintptr(unsafe.Pointer(&address)), copyBytes)
	return address, err
}

func (c cuda) free(address uintptr) { _ = c.callIfThere("cuMemFree_v2", address) }

func (c cuda) allocHost() (host *buffer, err error) {
	err = c.call("cuMemAllocHost_v2", uintptr(unsafe.Pointer(&host)), copyBytes)
	return host, err
}

func (c cuda) freeHost(host *buffer) {
	_ = c.callIfThere("cuMemFreeHost", uintptr(unsafe.Pointer(host)))
}

func (c cuda) write(to uintptr, from *buffer) error {
	return c.call("cuMemcpyHtoD_v2", to, uintptr(unsafe.Pointer(from)), copyBytes)
}

func (c cuda) read(to *buffer, from uintptr) error {
	return c.call("cuMemcpyDtoH_v2", uintptr(unsafe.Pointer(to)), from, copyBytes)
}

// copyPeer goes over NVLink where there is one, and else through the host. A direct path over PCIe is broken on many
// machines that serve their jobs well, and CUDA takes it only when asked to.
func (c cuda) copyPeer(to uintptr, toGPU int, from uintptr, fromGPU int) error {
	const nativeAtomics = 3 // CU_DEVICE_P2P_ATTRIBUTE_NATIVE_ATOMIC_SUPPORTED, which only NVLink has
	var linked int32
	_ = c.callIfThere("cuDeviceGetP2PAttribute", uintptr(unsafe.Pointer(&linked)), nativeAtomics, c.device(toGPU), c.device(fromGPU))
	if linked == 1 {
		_ = c.callIfThere("cuCtxEnablePeerAccess", c.contexts[fromGPU], 0) // Without it the copy still works.
	}
	if err := c.call("cuMemcpyPeer", to, c.contexts[toGPU], from, c.contexts[fromGPU], copyBytes); err != nil {
		return err
	}
	return c.callIfThere("cuCtxSynchronize")
}

// hip is ROCm's runtime, in libamdhip64.
type hip struct{ library }

func openHIP(path string, announce func(string)) (api, error) {
	lib, err := dl.Open(path, "hipInit", "hipGetDeviceCount", "hipDeviceGetPCIBusId", "hipSetDevice",
		"hipMalloc", "hipHostMalloc", "hipMemcpy")
	return hip{library{lib, announce, func(status int) string { return lib.Text("hipGetErrorName", uintptr(status)) }}}, err
}

func (h hip) start() (int, error) {
	var count int32
	err := h.call("hipInit", 0)
	// Without a GPU, the hipInit of ROCm 5 says "invalid device". The count gives the clearer "no device".
	if err == nil || hasStatus(err, statusInvalidDevice) {
		err = cmp.Or(h.call("hipGetDeviceCount", uintptr(unsafe.Pointer(&count))), err)
	}
	return int(count), err
}

func (h hip) describe(gpu int) (d Device, err error) {
	d.PCI, err = h.busID("hipDeviceGetPCIBusId", uintptr(gpu))
	return d, err
}

func (h hip) use(gpu int) error { return h.call("hipSetDevice", uintptr(gpu)) }

func (hip) release(int) {}

func (h hip) alloc() (address uintptr, err error) {
	err = h.call("hipMalloc", uintptr(unsafe.Pointer(&address)), copyBytes)
	return address, err
}

func (h hip) free(address uintptr) { _ = h.callIfThere("hipFree", address) }

func (h hip) allocHost() (host *buffer, err error) {
	err = h.call("hipHostMalloc", uintptr(unsafe.Pointer(&host)), copyBytes, 0)
	return host, err
}

func (h hip) freeHost(host *buffer) { _ = h.callIfThere("hipHostFree", uintptr(unsafe.Pointer(host))) }

// The values of hipMemcpyKind.
const hostToDevice, deviceToHost = 1, 2

func (h hip) write(to uintptr, from *buffer) error {
	return h.call("hipMemcpy", to, uintptr(unsafe.Pointer(from)), copyBytes, hostToDevice)
}

func (h hip) read(to *buffer, from uintptr) error {
	return h.call("hipMemcpy", uintptr(unsafe.Pointer(to)), from, copyBytes, deviceToHost)
}

func (h hip) copyPeer(to uintptr, toGPU int, from uintptr, fromGPU int) error {
	if err := h.call("hipMemcpyPeer", to, uintptr(toGPU), from, uintptr(fromGPU), copyBytes); err != nil {
		return err
	}
	return h.callIfThere("hipDeviceSynchronize")
}
