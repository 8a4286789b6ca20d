package health

import (
	"cmp"
	"fmt"
	"maps"
	"strings"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/hardware/detect"
	"github.com/gresgen/gresgen/internal/hardware/nvml"
	"github.com/gresgen/gresgen/internal/hardware/sysfs"
)

// baseline holds counts that are not new.
type baseline map[string]int

// note takes in a counter that is seen for the first time, or that a reset or a reload of the driver has lowered.
func (b baseline) note(key string, count int) {
	if old, known := b[key]; !known || count < old {
		b[key] = count
	}
}

func (s *state) update(vitals []detect.Vitals) {
	for _, v := range vitals {
		for block, counts := range v.Blocks {
			s.Uncorrectable.note(v.PCI+"/"+block, counts.Uncorrectable)
			s.Uncorrectable.note(v.PCI+"/"+block+"/deferred", counts.Deferred)
		}
		if v.HasPages {
			s.FailedPages.note(v.PCI, v.Pages.Failed)
		}
	}
}

// noteReplaced finds the GPUs that another has taken the place of, and forgets the old one's errors.
func (s *state) noteReplaced(e evidence) []gres.Finding {
	var findings []gres.Finding
	for _, pci := range gres.Addresses(e.now.GPUs) {
		g := gres.At(e.now.GPUs, pci)[0]
		if g.UniqueID == "" || g.MIG != nil {
			continue
		}
		key := pci + "/" + g.Mode() // Newer kernels give each partition an id of its own.
		former := s.IDs[key]
		s.IDs[key] = g.UniqueID
		if former != "" && former != g.UniqueID {
			maps.DeleteFunc(s.Uncorrectable, func(key string, _ int) bool { return strings.HasPrefix(key, pci+"/") })
			delete(s.FailedPages, pci)
		}
		if recorded := gres.At(cmp.Or(e.accepted, &gres.Node{}).GPUs, pci); len(recorded) > 0 && recorded[0].MIG == nil && recorded[0].Mode() == g.Mode() {
			former = cmp.Or(recorded[0].UniqueID, former)
		}
		if former != "" && former != g.UniqueID {
			findings = append(findings, gres.Finding{Severity: gres.Info, Code: codes.GPUReplaced, Device: pci,
				Message: fmt.Sprintf("the GPU was replaced (%s is now %s), and its error counts start anew", former, g.UniqueID), Remedy: "run `gresgen accept`"})
		}
	}
	return findings
}

// verdicts collects the findings about one device.
type verdicts struct {
	device   string
	findings []gres.Finding
}

func (v *verdicts) add(severity gres.Severity, code, remedy, format string, args ...any) {
	v.findings = append(v.findings, gres.Finding{Severity: severity, Code: code, Device: v.device, Message: fmt.Sprintf(format, args...), Remedy: remedy})
}

// assessVitals applies the rules to a GPU's counters. In its result, an error is a fault.
func assessVitals(v detect.Vitals, s *state, rules Rules) []gres.Finding {
	out := verdicts{device: v.PCI}
	out.pages(v, s, rules)
	out.counters(v, s, rules)
	out.recovery(v.Recovery)
	out.width("the GPU", v.Width)
	return out.findings
}

const watchThem = "watch whether they keep rising"

func (v *verdicts) pages(vitals detect.Vitals, s *state, rules Rules) {
	// Drivers before April 2024 print F for pages that were retired well, so only a new one counts.
	known := min(s.FailedPages[vitals.PCI], vitals.Pages.Failed)
	if fresh := vitals.Pages.Failed - known; fresh > 0 {
		v.add(gres.Error, codes.BadPage, "reset the GPU; if they stay, replace it", "bad memory pages could not be retired (%d)", fresh)
	}
	if p := vitals.Pages; p.Retired+known+p.Pending >= rules.RetiredPageLimit {
		v.add(gres.Warning, codes.RetiredPages, watchThem, "memory pages retired (%d) or waiting to be (%d)", p.Retired+known, p.Pending)
	}
}

func totalErrors(v detect.Vitals) sysfs.ErrorCounts {
	var total sysfs.ErrorCounts
	for _, counts := range v.Blocks {
		total.Uncorrectable += counts.Uncorrectable
		total.Correctable += counts.Correctable
		total.Deferred += counts.Deferred
	}
	return total
}

func (v *verdicts) counters(vitals detect.Vitals, s *state, rules Rules) {
	const remedy = "test the GPU; `gresgen accept` then takes the count as known"
	total := totalErrors(vitals)
	fresh := total
	for block := range vitals.Blocks {
		fresh.Uncorrectable -= s.Uncorrectable[vitals.PCI+"/"+block]
		fresh.Deferred -= s.Uncorrectable[vitals.PCI+"/"+block+"/deferred"]
	}
	severity := faultIf(rules.DrainUncorrectable && fresh.Uncorrectable+fresh.Deferred >= rules.UncorrectableLimit)
	switch {
	case fresh.Uncorrectable > 0:
		v.add(severity, codes.ECCUncorrectable, remedy, "new uncorrectable errors (%d)", fresh.Uncorrectable)
	case total.Uncorrectable > 0:
		v.add(gres.Info, codes.ECCUncorrectable, "", "earlier uncorrectable errors (%d)", total.Uncorrectable)
	}
	switch {
	case fresh.Deferred > 0:
		v.add(severity, codes.ECCDeferred, remedy, "new deferred errors (%d)", fresh.Deferred)
	case total.Deferred > 0:
		v.add(gres.Warning, codes.ECCDeferred, "reset the GPU when it is idle", "earlier deferred errors (%d)", total.Deferred)
	}
	if total.Correctable >= rules.CorrectableLimit {
		v.add(gres.Warning, codes.ECCCorrectable, watchThem, "corrected errors (%d)", total.Correctable)
	}
}

var recoveryActions = map[int]string{1: "a reset of the GPU", 2: "a reboot", 3: "an end to the GPU's peer traffic", 4: "a drain, and then a reset of the GPU"}

func (v *verdicts) recovery(r nvml.Recovery) {
	const reset = "run `nvidia-smi --gpu-reset` when the GPU is idle, or reboot"
	if r.RemapFailed != nil && *r.RemapFailed {
		v.add(gres.Error, codes.RemapFailed, "replace the GPU", "a bad memory row could not be remapped")
	}
	if r.RemapPending {
		v.add(gres.Warning, codes.RemapPending, reset, "a bad memory row waits for a reset to be remapped")
	}
	if r.Action != nil && *r.Action != 0 {
		v.add(gres.Error, codes.RecoveryAction, reset, "the driver asks for %s", cmp.Or(recoveryActions[*r.Action], fmt.Sprint("recovery action ", *r.Action)))
	}
	const fabricManager = "look at `systemctl status nvidia-fabricmanager`"
	if r.FabricStatus != nil && *r.FabricStatus != 0 {
		v.add(gres.Error, codes.FabricFailed, fabricManager, "the GPU could not join the NVLink fabric (NVML status %d)", *r.FabricStatus)
	}
	if r.FabricPending {
		v.add(gres.Warning, codes.FabricPending, fabricManager, "the GPU has not joined the NVLink fabric yet")
	}
}

func (v *verdicts) width(what string, w sysfs.Width) {
	switch w.NarrowAt {
	case "":
	case v.device:
		v.add(gres.Warning, codes.LinkNarrow, "reseat the card", "the PCIe link of %s runs at x%d of x%d", what, w.NarrowLanes, w.Possible)
	default:
		v.add(gres.Warning, codes.LinkNarrow, "reseat the card, and any riser or cable", "the PCIe link at %s, on the way to %s, runs at x%d of x%d", w.NarrowAt, what, w.NarrowLanes, w.Possible)
	}
}
