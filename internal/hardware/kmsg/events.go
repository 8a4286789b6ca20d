package kmsg

import (
	"bytes"
	"cmp"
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
	uvmFatal     = "uvm-fatal"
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
	case e.Name == uvmFatal:
		return "a fatal error in NVIDIA's unified memory driver, which needs a reboot"
	case e.Action != 0:
		return number + " (the driver asks for " + RecoveryAction(e.Action) + ")"
	case known != "" && !e.IsOfSwitch():
		return number + " (" + known + ")"
	}
	return number
}

// IsOfSwitch reports whether the event's device is an NVSwitch.
func (e Event) IsOfSwitch() bool { return strings.HasPrefix(e.Name, "sxid") }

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
		e, found = classifyNVIDIA(string(text))
	case starts("amdgpu"), starts("[drm:amdgpu"), starts("nvidia "), starts("xe "), starts("i915 "):
		return classifyText(string(text))
	}
	return e, count, found
}

// devicePattern matches a PCI address, and its function if that is there.
const devicePattern = `([0-9a-fA-F]{4,8}:[0-9a-fA-F]{2}:[0-9a-fA-F]{2})(\.[0-7])?`

// address joins a device and its function, which an Xid lacks.
func address(device, function string) string { return strings.ToLower(device + cmp.Or(function, ".0")) }
