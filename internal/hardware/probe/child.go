package probe

import (
	"encoding/json"
	"errors"
	"os"
	"runtime"

	"golang.org/x/sys/unix"

	"github.com/gresgen/gresgen/internal/hardware/isolate"
	"github.com/gresgen/gresgen/internal/hardware/nvml"
	"github.com/gresgen/gresgen/rsmi"
)

// ChildCommand is the first argument with which the program runs as its own child.
const ChildCommand = "__ask"

// progress is a line from the child. The last one shows where it hung or crashed.
type progress struct {
	Stage string `json:"stage"`
	// Shared is set while the library is using the machine's own /dev/shm.
	Shared bool `json:"shared,omitempty"`
	// SoFar is the answer that counts if a slow call never returns.
	SoFar  *Attempt `json:"so_far,omitempty"`
	Result *Attempt `json:"result,omitempty"`
}

// Child is the child's main. Its arguments are the library, its path, whether the mount namespace is private,
// and perhaps an [nvml.Order] in JSON.
func Child(args []string) error {
	var order nvml.Order
	if len(args) != 3 && (len(args) != 4 || json.Unmarshal([]byte(args[3]), &order) != nil) {
		return errors.New(ChildCommand + " is for gresgen's own use")
	}
	runtime.LockOSThread()
	parent := isolate.Connect[struct{}, progress]()
	report := func(p progress) {
		// If the parent is gone, do not start initialising, which cannot be interrupted safely.
		if parent.Send(p) != nil && p.Stage == "initialising" {
			os.Exit(1)
		}
	}
	report(progress{Stage: "loading"})
	var result Attempt
	if Library(args[0]) == NVML {
		result = askNVML(args[1], order, report)
	} else {
		result = askRSMI(args[1], args[2] == "true", report)
	}
	return parent.Send(progress{Result: &result})
}

func askRSMI(path string, ownMounts bool, report func(progress)) Attempt {
	lib, err := rsmi.Open(path) // Load it before hiding /tmp, since the library may be there.
	if err != nil {
		return Attempt{Status: Unloadable, Detail: err.Error()}
	}
	shared := !ownMounts || unix.Mount("tmpfs", "/dev/shm", "tmpfs", unix.MS_NOSUID|unix.MS_NODEV, "") != nil
	if !shared {
		// Keep the library's files out of the machine's /tmp.
		_ = unix.Mount("tmpfs", "/tmp", "tmpfs", unix.MS_NOSUID|unix.MS_NODEV, "")
		// A hung child must not outlive a parent that is killed.
		_ = unix.Prctl(unix.PR_SET_PDEATHSIG, uintptr(unix.SIGKILL), 0, 0, 0)
	}
	report(progress{Stage: "initialising", Shared: shared})
	if err := lib.Init(); err != nil {
		return Attempt{Status: InitFailed, Detail: err.Error()}
	}
	if shared {
		defer lib.Shutdown() //nolint:errcheck // The answer is valid either way.
	}
	report(progress{Stage: "listing the GPUs", Shared: shared})
	devices, err := amdDevices(lib)
	if err != nil {
		return Attempt{Status: InitFailed, Detail: err.Error()}
	}
	return Attempt{Status: OK, Version: lib.Version(), AMD: devices}
}

func amdDevices(lib *rsmi.Library) ([]AMDDevice, error) {
	const most, packageBits = 1024, 0xfff8
	count, err := lib.Count()
	devices := make([]AMDDevice, min(count, most))
	partitions := map[[2]int]int{}
	packageOf := func(i int) [2]int { return [2]int{devices[i].Domain, devices[i].Location & packageBits} }
	for i := 0; i < len(devices) && err == nil; i++ {
		devices[i].Device, err = lib.Device(i)
		partitions[packageOf(i)]++
	}
	for i := 0; i < len(devices) && err == nil; i++ {
		for j := i + 1; j < len(devices); j++ {
			// Partitions have no link counts, and thousands of pairs.
			if partitions[packageOf(i)] > 1 || partitions[packageOf(j)] > 1 {
				continue
			}
			// The call fails for GPUs that are connected only through the processor.
			if link, err := lib.Link(i, j); err == nil && link.XGMI {
				devices[i].Links = append(devices[i].Links, AMDLink{devices[j].RenderMinor, link})
			}
		}
	}
	return devices, err
}

func askNVML(path string, order nvml.Order, report func(progress)) Attempt {
	lib, err := nvml.Open(path)
	if err != nil {
		return Attempt{Status: Unloadable, Detail: err.Error()}
	}
	report(progress{Stage: "initialising"})
	result := Attempt{Status: OK}
	err = lib.Init()
	if err == nil {
		defer lib.Shutdown()
		report(progress{Stage: "listing the GPUs"})
		result.Version = lib.Version()
		result.NVIDIA, err = lib.Devices(order, func(devices []nvml.Device) {
			report(progress{Stage: "listing the GPUs", SoFar: &Attempt{Status: OK, Version: result.Version, NVIDIA: devices}})
		})
	}
	var status nvml.Status
	switch {
	case !errors.As(err, &status):
		return result
	case status == nvml.VersionMismatch:
		return Attempt{Status: Mismatch, Detail: err.Error()}
	case status == nvml.GPULost || status == nvml.ResetRequired:
		return Attempt{Status: InitFailed, Detail: err.Error(), Fault: status}
	}
	return Attempt{Status: InitFailed, Detail: err.Error()}
}
