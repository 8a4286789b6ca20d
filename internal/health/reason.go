package health

import (
	"fmt"
	"hash/crc32"
	"regexp"
	"slices"
	"strings"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/wording"
)

// ReasonPrefix starts every reason that we give.
const ReasonPrefix = "gresgen:"

// A reason has all that is needed to return the node when its state has been lost:
//
//	gresgen: CODE DEVICE: MESSAGE; also CODE DEVICE, CODE DEVICE, and more (#CHECKSUM)
//
// The code comes first, since `sinfo -R` shows 20 characters. The checksum shows whether anyone has edited the reason.
const (
	also       = "; also "
	andMore    = "and more"
	maxInText  = 16
	maxMessage = 160
)

func isGone(f gres.Finding) bool { return f.Code == codes.GPULost }

func (f fault) String() string { return strings.TrimSpace(f.Code + " " + f.Device) }

// reasonFor explains the worst of what is seen now, and lists all the faults.
func reasonFor(seen []gres.Finding, faults []fault) string {
	worst := seen[max(slices.IndexFunc(seen, isGone), 0)]
	first := fault{Code: worst.Code, Device: worst.Device}
	// scontrol strips quotes.
	message := strings.NewReplacer(`"`, "'", also, ", also ").Replace(wording.Printable(worst.Message))
	reason := fmt.Sprintf("%s %s: %.*s", ReasonPrefix, first, maxMessage, message)
	var others []string
	unnamed := false
	for _, f := range faults {
		switch {
		case f.same(first):
		case f.Code == "" || len(others) == maxInText:
			unnamed = true
		default:
			others = append(others, f.String())
		}
	}
	if unnamed {
		others = append(others, andMore)
	}
	if others != nil {
		reason += also + strings.Join(others, ", ")
	}
	return reason + checksum(reason)
}

func checksum(text string) string {
	return fmt.Sprintf(" (#%06x)", crc32.ChecksumIEEE([]byte(text))>>8)
}

// parseReason returns the faults that a reason names, if it is one of ours and nobody has changed it.
func parseReason(reason string) (faults []fault, ours bool) {
	end := strings.LastIndex(reason, " (#")
	if end < 0 || reason[end:] != checksum(reason[:end]) {
		return parseReleasedReason(reason)
	}
	body, ours := strings.CutPrefix(reason[:end], ReasonPrefix+" ")
	first, _, _ := strings.Cut(body, ": ")
	items := []string{first}
	if _, list, found := strings.Cut(body, also); found {
		items = append(items, strings.Split(list, ", ")...)
	}
	for _, item := range items {
		f := fault{Library: true, NoBaseline: true}
		if item != andMore {
			f.Code, f.Device, _ = strings.Cut(item, " ")
		}
		faults = append(faults, f)
	}
	return faults, ours
}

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
	codes.LibraryMismatch:   `\S+ is of another release than the driver \([^()]*\); memory sizes, NVLinks, MIG profiles and GPU faults are unknown`,
}

// parseReleasedReason reads "gresgen: DEVICE: MESSAGE (CODE) and N more".
func parseReleasedReason(reason string) (faults []fault, ours bool) {
	match := regexp.MustCompile(`^gresgen: (?:([0-9a-f]{4,8}:[0-9a-f:.]{7}): )?(.*) \(([a-z-]+)\)( and \d+ more)?$`).FindStringSubmatch(reason)
	if match == nil {
		return nil, false
	}
	device, message, code := match[1], match[2], match[3]
	if pattern, known := releasedMessages[code]; !known || !regexp.MustCompile(`^(?:`+pattern+`)$`).MatchString(message) {
		return nil, false
	}
	faults = []fault{{Code: code, Device: device, Library: strings.HasPrefix(message, "NVML"), NoBaseline: true}}
	if match[4] != "" {
		faults = append(faults, fault{NoBaseline: true})
	}
	return faults, true
}
