// Package rsmi calls AMD's rocm-smi-lib, 5.2 to 7.0, without cgo.
//
// The library can hang for good or kill the process, and a process that dies inside
// [Library.Init] leaves a file in /dev/shm that hangs every later user. Call it from
// a child process with a deadline and a private /dev/shm. A Library is not safe for
// concurrent use.
package rsmi

import (
	"errors"
	"fmt"
	"strings"
	"unsafe"

	"github.com/gresgen/gresgen/internal/hardware/dl"
)

// ErrNotFound means that no rocm-smi-lib is installed where [Open] looked.
var ErrNotFound = errors.New("rocm-smi lib not found")

// StatusError is a call that returned an rsmi_status_t other than success.
type StatusError struct {
	Function string
	Status   int
}

func (e *StatusError) Error() string { return fmt.Sprintf("%s returned %d", e.Function, e.Status) }

func check(function string, status int) error {
	if status != 0 {
		return &StatusError{function, status}
	}
	return nil
}

// Library is an open rocm-smi-lib.
type Library struct{ lib *dl.Library }

// Open loads the library at path or, if path is "", the newest one installed.
func Open(path string) (*Library, error) {
	search := dl.FindRSMI("", path)
	if len(search.Found) == 0 {
		return nil, fmt.Errorf("%w: tried %s", ErrNotFound, strings.Join(search.Tried, ", "))
	}
	lib, err := dl.Open(search.Found[0],
		"rsmi_init", "rsmi_shut_down", "rsmi_num_monitor_devices", "rsmi_dev_drm_render_minor_get", "rsmi_dev_pci_id_get")
	if err != nil {
		return nil, err
	}
	return &Library{lib}, nil
}

// Init finds the GPUs. Its status 8 means both "no GPU" and "broken".
func (l *Library) Init() error { return check("rsmi_init", l.lib.Call("rsmi_init", 0)) }

// Shutdown undoes Init.
func (l *Library) Shutdown() error { return check("rsmi_shut_down", l.lib.Call("rsmi_shut_down")) }

// Version returns the library's own version, which is not the ROCm release, or "".
func (l *Library) Version() string {
	v, status := dl.Get[struct {
		major, minor, patch uint32
		_                   uint64
	}](l.lib, "rsmi_version_get")
	if status != 0 {
		return ""
	}
	return fmt.Sprintf("%d.%d.%d", v.major, v.minor, v.patch)
}

// Count returns the number of devices. Before ROCm 6, a partitioned GPU counts once.
func (l *Library) Count() (int, error) {
	count, status := dl.Get[uint32](l.lib, "rsmi_num_monitor_devices")
	return int(count), check("rsmi_num_monitor_devices", status)
}

// Device is a GPU or a partition. The library's order of devices is not the runtime's.
type Device struct {
	RenderMinor int `json:"render_minor"`
	Domain      int `json:"domain"`
	// Location is laid out as KFD's location_id: bus<<8 | device<<3 | function or partition.
	Location int `json:"location"`
	// DeviceID and UniqueID are 0 where the library cannot tell.
	DeviceID int    `json:"device_id"`
	UniqueID uint64 `json:"unique_id,string"`
}

// Device describes the device at an index below Count.
func (l *Library) Device(index int) (Device, error) {
	i := uintptr(index)
	minor, status := dl.Get[uint32](l.lib, "rsmi_dev_drm_render_minor_get", i)
	if status != 0 {
		return Device{}, check("rsmi_dev_drm_render_minor_get", status)
	}
	bdf, status := dl.Get[uint64](l.lib, "rsmi_dev_pci_id_get", i)
	d := Device{RenderMinor: int(minor), Domain: int(bdf >> 32), Location: int(uint32(bdf))}
	if id, status := dl.Get[uint16](l.lib, "rsmi_dev_id_get", i); status == 0 {
		d.DeviceID = int(id)
	}
	if id, status := dl.Get[uint64](l.lib, "rsmi_dev_unique_id_get", i); status == 0 {
		d.UniqueID = id
	}
	return d, check("rsmi_dev_pci_id_get", status)
}

// Link is the connection between two devices.
type Link struct {
	XGMI   bool `json:"xgmi"`
	Weight int  `json:"weight"`
	// The bandwidths, in MB/s, are those of one link and of all links; 0 if unknown.
	MinBandwidth int `json:"min_bandwidth"`
	MaxBandwidth int `json:"max_bandwidth"`
}

// Link describes the connection between the devices at two indexes.
func (l *Library) Link(from, to int) (Link, error) {
	const xgmi = 2
	a, b := uintptr(from), uintptr(to)
	var hops, low, high uint64
	var kind uint32
	status := l.lib.Call("rsmi_topo_get_link_type", a, b, uintptr(unsafe.Pointer(&hops)), uintptr(unsafe.Pointer(&kind)))
	if status != 0 || kind != xgmi {
		return Link{}, check("rsmi_topo_get_link_type", status)
	}
	weight, status := dl.Get[uint64](l.lib, "rsmi_topo_get_link_weight", a, b)
	if l.lib.Call("rsmi_minmax_bandwidth_get", a, b, uintptr(unsafe.Pointer(&low)), uintptr(unsafe.Pointer(&high))) != 0 {
		low, high = 0, 0
	}
	return Link{true, int(weight), int(low), int(high)}, check("rsmi_topo_get_link_weight", status)
}
