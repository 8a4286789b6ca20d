package health

import (
	"fmt"
	"maps"
	"slices"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/detect"
	"github.com/gresgen/gresgen/internal/sysfs"
)

// baseline holds, by "address/block", the uncorrectable errors that are not new.
type baseline map[string]int

// update takes in counters that are seen for the first time, or that a driver reload has reset.
func (b baseline) update(vitals []detect.Vitals) {
	for _, v := range vitals {
		for block, counts := range v.Blocks {
			if old, known := b[v.PCI+"/"+block]; !known || counts.Uncorrectable < old {
				b[v.PCI+"/"+block] = counts.Uncorrectable
			}
		}
	}
}

// assessVitals applies the rules to a GPU's counters. In its result, an error is a fault.
func assessVitals(v detect.Vitals, known baseline, rules Rules) []gres.Finding {
	var findings []gres.Finding
	report := func(severity gres.Severity, code, message, remedy string) {
		findings = append(findings, gres.Finding{Severity: severity, Code: code, Device: v.PCI, Message: message, Remedy: remedy})
	}
	var total sysfs.ErrorCounts
	fresh := 0
	for _, block := range slices.Sorted(maps.Keys(v.Blocks)) {
		counts := v.Blocks[block]
		fresh += counts.Uncorrectable - known[v.PCI+"/"+block]
		total.Uncorrectable, total.Correctable, total.Deferred = total.Uncorrectable+counts.Uncorrectable, total.Correctable+counts.Correctable, total.Deferred+counts.Deferred
	}
	if v.Pages.Failed > 0 {
		report(gres.Error, codes.BadPage, fmt.Sprintf("bad memory pages could not be retired (%d)", v.Pages.Failed), "reset the GPU; if they stay, replace it")
	}
	if fresh > 0 {
		severity := gres.Warning
		if rules.DrainUncorrectable && fresh >= rules.UncorrectableLimit {
			severity = gres.Error
		}
		report(severity, codes.ECCUncorrectable, fmt.Sprintf("new uncorrectable errors (%d)", fresh), "test the GPU; `gresgen accept` then takes the count as known")
	} else if total.Uncorrectable > 0 {
		report(gres.Info, codes.ECCUncorrectable, fmt.Sprintf("earlier uncorrectable errors (%d)", total.Uncorrectable), "")
	}
	if total.Correctable >= rules.CorrectableLimit {
		report(gres.Warning, codes.ECCCorrectable, fmt.Sprintf("corrected errors (%d)", total.Correctable), "watch whether they keep rising")
	}
	if total.Deferred > 0 {
		report(gres.Warning, codes.ECCDeferred, fmt.Sprintf("deferred errors (%d)", total.Deferred), "reset the GPU when it is idle")
	}
	if v.Pages.Retired+v.Pages.Pending >= rules.RetiredPageLimit {
		report(gres.Warning, codes.RetiredPages, fmt.Sprintf("memory pages retired (%d) or waiting to be (%d)", v.Pages.Retired, v.Pages.Pending), "watch whether they keep rising")
	}
	if 0 < v.Lanes && v.Lanes < v.MaxLanes && v.MaxLanes <= 32 { // An unknown width reads as 63 or 255.
		report(gres.Warning, codes.LinkNarrow, fmt.Sprintf("the PCIe link runs at x%d of x%d", v.Lanes, v.MaxLanes), "reseat the card")
	}
	return findings
}
