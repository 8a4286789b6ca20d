package nvml

import (
	"fmt"
	"regexp"
	"sync"
	"unsafe"

	"github.com/gresgen/gresgen/internal/hardware/dl"
)

// Device is a GPU. A value that NVML did not give is zero or nil.
type Device struct {
	// PCI is "" for a GPU that NVML counts but cannot reach.
	PCI string `json:"pci"`
	// Fault is GPULost or ResetRequired if any call said so.
	Fault Status `json:"fault,omitempty"`
	// Stall is set if a call did not return in time. The other fields then hold only what was read before it.
	Stall     *Stall `json:"stall,omitempty"`
	Name      string `json:"name,omitempty"`
	UUID      string `json:"uuid,omitempty"`
	Serial    string `json:"serial,omitempty"`
	VBIOS     string `json:"vbios,omitempty"`
	Arch      string `json:"arch,omitempty"`
	MemoryMiB int    `json:"memory_mib,omitempty"`
	// Peers has the far end of each active NVLink that leads to a GPU.
	Peers       []string `json:"peers,omitempty"`
	SwitchLinks int      `json:"switch_links,omitempty"`
	// MIG is nil if NVML did not report the mode.
	MIG       *bool      `json:"mig,omitempty"`
	Instances []Instance `json:"instances,omitempty"`
	// Persistent is nil if NVML did not report whether persistence mode is on.
	Persistent *bool    `json:"persistent,omitempty"`
	Readings   Readings `json:"readings,omitzero"`
}

// Instance is a MIG compute instance.
type Instance struct {
	GI      int    `json:"gi"`
	CI      int    `json:"ci"`
	Profile string `json:"profile,omitempty"`
	// Rounded is the profile as worked out from the memory size, where that differs.
	Rounded         string `json:"rounded,omitempty"`
	UUID            string `json:"uuid,omitempty"`
	MemoryMiB       int    `json:"memory_mib,omitempty"`
	Multiprocessors int    `json:"multiprocessors,omitempty"`
	// MemoryInUse is in bytes, or nil.
	MemoryInUse *float64 `json:"memory_in_use,omitempty"`
	GPM         *GPM     `json:"gpm,omitempty"`
}

// The layouts of nvmlPciInfo_t, nvmlMemory_t, nvmlMemory_v2_t and nvmlDeviceAttributes_t.
type (
	pciInfo struct {
		_     [36]byte
		busID [32]byte
	}
	memory   struct{ total, _, used uint64 }
	memoryV2 struct {
		version uint32
		_       [3]uint64
		used    uint64
	}
	attributes struct {
		multiprocessors    uint32
		_                  [5]uint32
		giSlices, ciSlices uint32
		memoryMiB          uint64
	}
)

// address turns "00000000:3B:00.0" into the kernel's form.
func (p pciInfo) address() string {
	var domain, bus, device, function uint
	if _, err := fmt.Sscanf(dl.CString(p.busID[:]), "%x:%x:%x.%x", &domain, &bus, &device, &function); err != nil {
		return ""
	}
	return fmt.Sprintf("%04x:%02x:%02x.%x", domain, bus, device, function)
}

// query fills a Device, and notes a fault from whichever call shows it.
type query struct {
	lib *dl.Library
	*Device
	// calling hears of each call before it is made, so that one which never returns can be named.
	calling func(function string)
}

// call returns a function's status. Pass a pointer as uintptr(unsafe.Pointer(p)), written in the call itself.
//
//go:uintptrescapes
func (q query) call(function string, args ...uintptr) int {
	q.calling(function)
	return q.lib.Call(function, args...)
}

func (q query) ok(status int) bool {
	if s := Status(status); s == GPULost || s == ResetRequired && q.Fault == 0 {
		q.Fault = s
	}
	return status == 0
}

func get[T any](q query, function string, args ...uintptr) (T, bool) {
	q.calling(function)
	value, status := dl.Get[T](q.lib, function, args...)
	return value, q.ok(status)
}

func (q query) text(function string, handle uintptr) string {
	q.calling(function)
	value, status := dl.GetString(q.lib, function, handle)
	q.ok(status)
	return value
}

func (q query) describe(gpu uintptr) {
	if info, ok := get[pciInfo](q, "nvmlDeviceGetPciInfo_v3", gpu); ok {
		q.PCI = info.address()
	}
	q.Name, q.UUID = q.text("nvmlDeviceGetName", gpu), q.text("nvmlDeviceGetUUID", gpu)
	var major, minor int32
	if q.ok(q.call("nvmlDeviceGetCudaComputeCapability", gpu, uintptr(unsafe.Pointer(&major)), uintptr(unsafe.Pointer(&minor)))) {
		q.Arch = fmt.Sprintf("sm_%d%d", major, minor)
	}
	q.read(gpu)
	q.MemoryMiB, q.Readings.MemoryInUse = q.memory(gpu)
	if mode, ok := get[uint32](q, "nvmlDeviceGetPersistenceMode", gpu); ok {
		on := mode == 1
		q.Persistent = &on
	}
	q.links(gpu)
	q.mig(gpu)
	q.Serial, q.VBIOS = q.text("nvmlDeviceGetSerial", gpu), q.text("nvmlDeviceGetVbiosVersion", gpu)
}

// memory returns the size of a GPU or an instance, and the bytes in use.
func (q query) memory(handle uintptr) (sizeMiB int, inUse *float64) {
	m, ok := get[memory](q, "nvmlDeviceGetMemoryInfo", handle)
	if !ok {
		return 0, nil
	}
	// Version 1 counts what the driver has reserved as used, which is much on a vGPU.
	used, second := float64(m.used), memoryV2{version: 2<<24 | uint32(unsafe.Sizeof(memoryV2{}))}
	if q.ok(q.call("nvmlDeviceGetMemoryInfo_v2", handle, uintptr(unsafe.Pointer(&second)))) {
		used = float64(second.used)
	}
	return int(m.total >> 20), &used
}

func (q query) links(gpu uintptr) {
	const maxLinks, remoteGPU, remoteSwitch = 36, 0, 2
	for link := range uintptr(maxLinks) {
		var active uint32
		status := q.call("nvmlDeviceGetNvLinkState", gpu, link, uintptr(unsafe.Pointer(&active)))
		if Status(status) == notSupported || status == dl.NoSymbol {
			return
		}
		if !q.ok(status) || active == 0 {
			continue
		}
		// Drivers before 470 do not report the far end's device type, and leave it as "GPU".
		switch kind, _ := get[uint32](q, "nvmlDeviceGetNvLinkRemoteDeviceType", gpu, link); kind {
		case remoteSwitch:
			q.SwitchLinks++
		case remoteGPU:
			if info, ok := get[pciInfo](q, "nvmlDeviceGetNvLinkRemotePciInfo_v2", gpu, link); ok {
				q.Peers = append(q.Peers, info.address())
			}
		}
	}
}

func (q query) mig(gpu uintptr) {
	const maxSlots = 64
	var current, pending uint32
	status := q.call("nvmlDeviceGetMigMode", gpu, uintptr(unsafe.Pointer(&current)), uintptr(unsafe.Pointer(&pending)))
	enabled := status == 0 && current == 1
	if q.ok(status) || Status(status) == notSupported || status == dl.NoSymbol {
		q.MIG = &enabled
	}
	if !enabled {
		return
	}
	slots, _ := get[uint32](q, "nvmlDeviceGetMaxMigDeviceCount", gpu)
	for slot := range uintptr(min(slots, maxSlots)) {
		handle, ok := get[uintptr](q, "nvmlDeviceGetMigDeviceHandleByIndex", gpu, slot)
		if !ok { // an empty slot
			continue
		}
		gi, ok1 := get[uint32](q, "nvmlDeviceGetGpuInstanceId", handle)
		ci, ok2 := get[uint32](q, "nvmlDeviceGetComputeInstanceId", handle)
		a, ok3 := get[attributes](q, "nvmlDeviceGetAttributes_v2", handle)
		if ok1 && ok2 && ok3 {
			instance := Instance{GI: int(gi), CI: int(ci), Profile: a.profile(), UUID: q.text("nvmlDeviceGetUUID", handle),
				MemoryMiB: int(a.memoryMiB), Multiprocessors: int(a.multiprocessors)}
			match := profileInName().FindStringSubmatch(q.text("nvmlDeviceGetName", handle))
			if match != nil && match[1] != instance.Profile {
				instance.Profile, instance.Rounded = match[1], instance.Profile
			}
			_, instance.MemoryInUse = q.memory(handle)
			q.Instances = append(q.Instances, instance)
		}
	}
}

// An instance is named like "NVIDIA H200 MIG 1g.18gb+me".
var profileInName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`MIG ([0-9][0-9a-z.+-]{1,30})$`) })

// profile is the fallback for an instance without a name. It gives 1g.16gb for H200's 1g.18gb, and cannot detect +me.
func (a attributes) profile() string {
	profile := fmt.Sprintf("%dg.%dgb", a.giSlices, (a.memoryMiB+1023)/1024)
	if a.ciSlices != a.giSlices {
		return fmt.Sprintf("%dc.%s", a.ciSlices, profile)
	}
	return profile
}
