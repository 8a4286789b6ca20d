package gpuruntime

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/hardware/dl"
	"github.com/gresgen/gresgen/internal/vendors"
	"github.com/gresgen/gresgen/internal/wording"
)

// Kind is the way in which a runtime has failed.
type Kind string

// The kinds.
const (
	Missing     Kind = "missing"
	Untrusted   Kind = "untrusted"
	Unloadable  Kind = "unloadable"
	Interrupted Kind = "interrupted"
	Refused     Kind = "refused" // a call has returned an error
	Hung        Kind = "hung"
	Crashed     Kind = "crashed"
	WrongBytes  Kind = "wrong-bytes"
)

// Failure is what went wrong with a runtime.
type Failure struct {
	Vendor  gres.Vendor `json:"-"`
	Library string      `json:"-"`
	Kind    Kind        `json:"kind"`
	// Call is the function that failed, or "" while the library was being loaded.
	Call   string `json:"call,omitempty"`
	Status int    `json:"status,omitempty"`
	// Detail is the name of Status, the time of a hang, or else the reason.
	Detail string `json:"detail,omitempty"`
}

// The statuses that decide something. Those that both runtimes have mean the same in both.
const (
	statusOutOfMemory     = 2
	statusStub            = 34
	statusUnavailable     = 46
	statusNoDevice        = 100
	statusInvalidDevice   = 101
	statusContextInUse    = 216
	statusNoPeerAccess    = 217
	statusOperatingSystem = 304
	statusNotPermitted    = 800
	statusNotSupported    = 801
	statusUnknown         = 999
)

func hasStatus(err error, statuses ...int) bool {
	var f *Failure
	return errors.As(err, &f) && f.Kind == Refused && slices.Contains(statuses, f.Status)
}

// IsOurs reports whether the runtime never got to show anything about the node.
func (f *Failure) IsOurs() bool {
	loading := f.Call == "" && (f.Kind == Hung || f.Kind == Crashed)
	return loading || slices.Contains([]Kind{Missing, Untrusted, Unloadable, Interrupted}, f.Kind)
}

// IsBusy reports whether another process has the GPU, or all of its memory. Older CUDA drivers call such a GPU invalid.
func (f *Failure) IsBusy() bool {
	return hasStatus(f, statusOutOfMemory, statusUnavailable, statusContextInUse) ||
		f.Call == "cuDevicePrimaryCtxRetain" && hasStatus(f, statusInvalidDevice)
}

// IsNoDevice reports whether the runtime finds no GPU at all.
func (f *Failure) IsNoDevice() bool { return hasStatus(f, statusNoDevice) }

// EndsSession reports whether the child is gone.
func (f *Failure) EndsSession() bool {
	return f.Kind == Hung || f.Kind == Crashed || f.Kind == Interrupted
}

func (f *Failure) isStub() bool { return f.Vendor == gres.NVIDIA && hasStatus(f, statusStub) }

func (f *Failure) Error() string {
	name, call := runtimes[f.Vendor].name, cmp.Or(f.Call, "loading "+f.Library)
	switch f.Kind {
	case Missing:
		if name == "" {
			return "gresgen cannot ask the runtime of " + vendors.Named(f.Vendor).Title + "'s GPUs"
		}
		return runtimes[f.Vendor].file + " was not found"
	case Untrusted:
		return fmt.Sprintf("root does not load %s, since %s", f.Library, f.Detail)
	case Unloadable:
		return fmt.Sprintf("%s does not load: %s", f.Library, wording.Printable(f.Detail))
	case Interrupted:
		return fmt.Sprintf("the test of %s did not finish: %s", name, f.Detail)
	case Hung:
		return fmt.Sprintf("%s hung: %s had not returned after %s", name, call, f.Detail)
	case Crashed:
		return fmt.Sprintf("%s crashed in %s (%s)", name, call, f.Detail)
	case WrongBytes:
		return fmt.Sprintf("%s read back wrong bytes: %s", name, f.Detail)
	}
	text := fmt.Sprintf("%s returned error %d", f.Call, f.Status)
	if f.Detail != "" {
		text += " (" + wording.Printable(f.Detail) + ")"
	}
	if cause := f.advice().cause; cause != "" {
		text += "; " + cause
	}
	return text
}

// advice is a failure's usual cause, and what to do about it.
type advice struct{ cause, remedy string }

const lookAtNode = "run `gresgen doctor` on the node, and read `dmesg`"

var (
	busy = advice{"usually another process has the GPU, in exclusive-process mode", "end that process, or give each rank its own GPU"}
	// adviceForBoth comes after each runtime's own.
	adviceForBoth = map[int]advice{
		statusOutOfMemory: {"usually another process has filled the GPU's memory, or the job has too little of the host's",
			"end that process"},
		statusContextInUse:    busy,
		214:                   {"the GPU's memory has an uncorrectable error", "reset the GPU, or reboot"},
		statusOperatingSystem: {"usually a sandbox or `ulimit -v` forbids what the runtime needs", "run it without that limit"},
	}
	adviceFor = map[gres.Vendor]map[int]advice{
		gres.NVIDIA: {
			3: {"usually the driver could not start a GPU", lookAtNode},
			statusStub: {"this library is the toolkit's stub, which is only for linking",
				"take the stubs folder out of the loader's path"},
			statusUnavailable: busy,
			statusNoDevice: {"usually CUDA_VISIBLE_DEVICES names no GPU, the driver is not loaded, or /dev/nvidia* does not open",
				"run `gresgen doctor` on the node"},
			102: {"the virtual GPU has no licence", "see to nvidia-gridd"},
			220: {"an NVLink has an uncorrectable error", "reset the GPUs, or reboot"},
			802: {"usually Fabric Manager is not running, or has not set up the NVSwitches",
				"start nvidia-fabricmanager, in the driver's version"},
			803: {"libcuda and the kernel's driver have different versions, usually after an upgrade", "reboot, or reload the driver"},
			804: {"a libcuda for forward compatibility comes first, which this GPU does not support",
				"take the compat folder out of the loader's path, or upgrade the driver"},
			805:           {"the MPS server does not answer", "restart nvidia-cuda-mps-control, or unset CUDA_MPS_PIPE_DIRECTORY"},
			statusUnknown: {"usually the module nvidia-uvm is not loaded, or /dev/nvidia-uvm is missing", "run `nvidia-modprobe -u -c 0`"},
		},
		gres.AMD: {
			35: {"the kernel's amdgpu is too old for this ROCm", "upgrade the driver"},
			statusNoDevice: {"it finds no usable GPU, usually because /dev/kfd or the GPU's file in /dev/dri does not open, " +
				"or because this ROCm is too old for the GPU", "put the user into the group that owns /dev/kfd; `rocminfo` tells more"},
		},
	}
)

func (f *Failure) advice() advice {
	switch {
	case f.Kind == Refused && f.Status == statusUnknown && f.Call != "cuInit":
		return advice{"", lookAtNode}
	case f.Kind == Refused && f.Status == statusInvalidDevice && f.IsBusy():
		return busy
	case f.Kind == Refused:
		return cmp.Or(adviceFor[f.Vendor][f.Status], adviceForBoth[f.Status], advice{"", lookAtNode})
	case f.Kind == WrongBytes:
		return advice{"", "take the node out of service, and run the vendor's diagnostics"}
	case f.Kind == Untrusted:
		return advice{"", "give it and its folders to root, and let nobody else write there"}
	case f.IsOurs():
		return advice{}
	}
	return advice{"", lookAtNode}
}

// lacksPeerPath reports whether a copy between two GPUs has failed only because the runtime offers none.
func (f *Failure) lacksPeerPath() bool {
	return hasStatus(f, statusNoPeerAccess, statusNotSupported, dl.NoSymbol)
}

// StartFinding is the finding for a failure of [Start]. It is an error unless the trouble is ours.
func (f *Failure) StartFinding() gres.Finding {
	finding := gres.Finding{Severity: gres.Warning, Code: codes.RuntimeMissing, Message: f.Error(), Remedy: f.advice().remedy}
	switch {
	case f.Kind == Missing:
		finding.Severity = gres.Info
	case !f.IsOurs():
		finding.Severity, finding.Code = gres.Error, codes.RuntimeFailed
		finding.Message = fmt.Sprintf("%s (%s) cannot start: %s", runtimes[f.Vendor].name, f.Library, f)
	}
	return finding
}

// CopyFinding is the finding for a failed copy to a GPU. It is an error unless the trouble is ours.
func (f *Failure) CopyFinding(g gres.GPU) gres.Finding {
	finding := gres.Finding{Severity: gres.Error, Code: codes.RuntimeFailed, Device: g.PCI,
		Message: fmt.Sprintf("the copy to %s failed: %s", fileOf(g), f), Remedy: f.advice().remedy}
	if f.IsOurs() {
		finding.Severity = gres.Warning
	}
	return finding
}
