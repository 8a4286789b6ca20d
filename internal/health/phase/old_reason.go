package phase

import (
	"regexp"
	"strings"
	"sync"

	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/health/signal"
)

// releasedMessages holds what gresgen 0.1 could say of each fault. It gave no checksum, so any other text has been edited.
var releasedMessages = map[string]string{
	codes.GPULost: `the GPU is gone|the GPU has fallen off the bus|(KFD|the driver) lists the GPU, but it is gone from the bus|` +
		`NVML has lost the GPU(, one of [0-9a-f:., ]+( and \d+ more)?)?`,
	codes.ResetRequired:     `the GPU needs a reset(, one of [0-9a-f:., ]+( and \d+ more)?)?`,
	codes.NoDriver:          `the GPU is on the bus but has no driver`,
	codes.OtherDriver:       `the GPU is set aside for a virtual machine \(\S+\)|the GPU has the driver \S+, which cannot compute`,
	codes.NoKFDNode:         `the GPU has the amdgpu driver but no KFD node, so ROCm cannot use it`,
	codes.NotInDriver:       `the GPU is bound to nvidia but missing from /proc/driver/nvidia/gpus`,
	codes.NoDeviceFile:      `/dev/\S+ is missing, so the GPU is left out`,
	codes.GPUCount:          `\d+ of the \d+ declared GPUs are present; the node is now Gres=\S+`,
	codes.PartitionLost:     `\d+ of its \d+ partitions are left`,
	codes.PartitionChanged:  `changed from \w+ to \w+; declare Gres=\S*`,
	codes.MIGChanged:        `changed from [^;]+ to [^;]+; declare Gres=\S*`,
	codes.DeviceFileChanged: `the fragment has (/dev/\S+ )+which is now /dev/\S+( /dev/\S+)*`,
	codes.OrderChanged:      `the runtime no longer counts the GPUs in the fragment's order`,
	codes.BadPage:           `bad memory pages could not be retired \(\d+\)`,
	codes.ECCUncorrectable:  `new uncorrectable errors \(\d+\)`,
	codes.LibraryMismatch: `\S+ is of another release than the driver \([^()]*\); ` +
		`memory sizes, NVLinks, MIG profiles and GPU faults are unknown`,
}

var releasedForm = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^gresgen: (?:([0-9a-f]{4,8}:[0-9a-f:.]{7}): )?(.*) \(([a-z-]+)\)( and \d+ more)?$`)
})

// parseReleasedReason reads "gresgen: DEVICE: MESSAGE (CODE) and N more".
func parseReleasedReason(text string) (r reason, isOurs bool) {
	match := releasedForm().FindStringSubmatch(text)
	if match == nil {
		return r, false
	}
	device, message, code := match[1], match[2], match[3]
	if pattern, known := releasedMessages[code]; !known || !regexp.MustCompile(`^(?:`+pattern+`)$`).MatchString(message) {
		return r, false
	}
	r.cause = Cause{code, device, message}
	r.faults = []signal.Fault{{Code: code, Device: device, Library: strings.HasPrefix(message, "NVML"), NoBaseline: true}}
	if match[4] != "" {
		r.faults = append(r.faults, signal.Fault{NoBaseline: true})
	}
	return r, true
}

// tellsOfLastingFault reports whether a message of gresgen 0.2 or 0.3 is of a logged fault that no reboot cures.
func tellsOfLastingFault(message string) bool {
	return strings.Contains(message, "logged: Xid 64 (") || strings.HasSuffix(message, "has reached its limit of bad pages")
}
