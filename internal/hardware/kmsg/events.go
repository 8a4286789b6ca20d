package kmsg

import (
	"bytes"
	"cmp"
	"slices"
	"strings"
)

// Verdict is what an event says of the GPU.
type Verdict string

// The verdicts.
const (
	Fatal Verdict = "fatal"
	// Uncorrectable is memory errors, which are a fault if the site says so.
	Uncorrectable Verdict = "uncorrectable"
	// Suspect is an event that a job can cause too, or about which the vendor's documents disagree.
	Suspect Verdict = "suspect"
	// Harmless is a program's own error, or news of a recovery.
	Harmless Verdict = "job"
)

// Event is a kind of record about one device. It holds none of the record's own text, part of which a user can choose.
type Event struct {
	// Device is "" if the record names none.
	Device string `json:"device"`
	// Name is such as xid-79 or reset-failed.
	Name    string  `json:"name"`
	Verdict Verdict `json:"verdict"`
	// Xid is NVIDIA's number for the event, or 0. Action is the recovery action that Xid 154 names.
	Xid    int `json:"xid,omitempty"`
	Action int `json:"action,omitempty"`
}

// The event names that other packages test for.
const (
	StartFailed  = "start-failed"
	BadPageLimit = "bad-page-limit"
	Throttled    = "throttled"
	// CallFailed repeats what a fatal Xid has said, if there is one.
	CallFailed = "call-failed"
	uvmFatal   = "uvm-fatal"
)

// Meaning says in a few words what happened.
func (e Event) Meaning() string {
	if known, found := textNamed(e.Name); found {
		return known.meaning
	}
	number := strings.NewReplacer("sxid-", "SXid ", "xid-", "Xid ").Replace(e.Name)
	switch known := xids[e.Xid].meaning; {
	case e.Name == StartFailed:
		return "the GPU failed to start"
	case e.Action != 0:
		return number + " (the driver asks for " + RecoveryAction(e.Action) + ")"
	case known != "" && !e.IsOfSwitch():
		return number + " (" + known + ")"
	}
	return number
}

// IsOfSwitch reports whether the event's device is an NVSwitch.
func (e Event) IsOfSwitch() bool { return strings.HasPrefix(e.Name, "sxid") }

// IsOfNetworkCard reports whether the event's device is a network card.
func (e Event) IsOfNetworkCard() bool {
	known, _ := textNamed(e.Name)
	return known.drivers == mellanox
}

// IsAMDs reports whether only amdgpu logs such an event.
func (e Event) IsAMDs() bool {
	known, _ := textNamed(e.Name)
	return known.drivers == amd
}

// errorCount is the number of memory errors that a record gives: the new ones, or else all so far.
type errorCount struct {
	errors int
	isNew  bool
}

// classify returns the event that a record's text describes.
// All patterns are anchored at the start, since a program's name, which its user chooses, comes later in the line.
func classify(text []byte) (e Event, count errorCount, found bool) {
	starts := func(prefix string) bool { return bytes.HasPrefix(text, []byte(prefix)) }
	switch {
	case starts("NVRM: "), starts("nvidia-nvswitch"):
		if e, found := classifyNVIDIA(string(text)); found {
			return e, count, true
		}
		return classifyText(string(text))
	case starts("amdgpu"), starts("kfd kfd: "), starts("[drm:amdgpu"), starts("nvidia "), starts("xe "), starts("i915 "), starts("mlx"):
		return classifyText(string(text))
	}
	return e, count, false
}

// devicePattern matches a PCI address, and its function if that is there.
const devicePattern = `([0-9a-fA-F]{4,8}:[0-9a-fA-F]{2}:[0-9a-fA-F]{2})(\.[0-7])?`

// address joins a device and its function, which an Xid lacks.
func address(device, function string) string { return strings.ToLower(device + cmp.Or(function, ".0")) }

// NeedsRepair reports whether the event tells of damage that no reboot cures, although the next boot's log may be silent about it.
func (e Event) NeedsRepair() bool {
	return e.Name == BadPageLimit || e.Xid == xidRemapFailed && !e.IsOfSwitch()
}

// IsOfWear reports whether the event is a reset or an uncorrectable error, which a vendor asks about even if it was no fault.
func (e Event) IsOfWear() bool {
	return e.Verdict == Uncorrectable ||
		slices.Contains([]string{"reset", "engine-reset", "poison", "bad-pages-near-limit", "xid-63", "xid-94"}, e.Name)
}
