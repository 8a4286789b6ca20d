package health

import (
	"fmt"
	"maps"
	"slices"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/detect"
	"github.com/gresgen/gresgen/internal/sysfs"
)

// Vitals are the changing values of one physical GPU.
type Vitals struct {
	PCI string
	sysfs.RAS
	sysfs.Sensors
	// Lanes and MaxLanes are 0 if unknown.
	Lanes, MaxLanes int
}

func readVitals(fsys sysfs.FS, result detect.Result) []Vitals {
	var all []Vitals
	for _, pci := range gres.Addresses(result.Node.GPUs) {
		v := Vitals{PCI: pci}
		if gres.At(result.Node.GPUs, pci)[0].Vendor == gres.AMD {
			v.RAS, v.Sensors = sysfs.ReadRAS(fsys, pci), sysfs.ReadSensors(fsys, pci)
		} else if r, ok := result.Readings[pci]; ok {
			v.Sensors = sysfs.Sensors{Celsius: r.Celsius, Watts: r.Watts, MemoryInUse: r.MemoryInUse}
			if r.Correctable != nil && r.Uncorrectable != nil {
				v.Blocks = map[string]sysfs.ErrorCounts{"all": {Correctable: int(*r.Correctable), Uncorrectable: int(*r.Uncorrectable)}}
			}
		}
		if lanes, possible, err := sysfs.LinkWidth(fsys, pci); err == nil {
			v.Lanes, v.MaxLanes = lanes, possible
		}
		all = append(all, v)
	}
	return all
}

// baseline holds, by "address/block", the uncorrectable errors that are not new.
type baseline map[string]int

// update takes in counters that are seen for the first time, or that a driver reload has reset.
func (b baseline) update(vitals []Vitals) {
	for _, v := range vitals {
		for block, counts := range v.Blocks {
			if old, known := b[v.PCI+"/"+block]; !known || counts.Uncorrectable < old {
				b[v.PCI+"/"+block] = counts.Uncorrectable
			}
		}
	}
}

// assessVitals applies the rules to a GPU's counters. In its result, an error is a fault.
func assessVitals(v Vitals, known baseline, rules Rules) []gres.Finding {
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
		report(gres.Error, "bad-page", fmt.Sprintf("bad memory pages could not be retired (%d)", v.Pages.Failed), "reset the GPU; if they stay, replace it")
	}
	if fresh > 0 {
		severity := gres.Warning
		if rules.DrainUncorrectable && fresh >= rules.UncorrectableLimit {
			severity = gres.Error
		}
		report(severity, "ecc-uncorrectable", fmt.Sprintf("new uncorrectable errors (%d)", fresh), "test the GPU; `gresgen accept` then takes the count as known")
	} else if total.Uncorrectable > 0 {
		report(gres.Info, "ecc-uncorrectable", fmt.Sprintf("earlier uncorrectable errors (%d)", total.Uncorrectable), "")
	}
	if total.Correctable >= rules.CorrectableLimit {
		report(gres.Warning, "ecc-correctable", fmt.Sprintf("corrected errors (%d)", total.Correctable), "watch whether they keep rising")
	}
	if total.Deferred > 0 {
		report(gres.Warning, "ecc-deferred", fmt.Sprintf("deferred errors (%d)", total.Deferred), "reset the GPU when it is idle")
	}
	if v.Pages.Retired+v.Pages.Pending >= rules.RetiredPageLimit {
		report(gres.Warning, "retired-pages", fmt.Sprintf("memory pages retired (%d) or waiting to be (%d)", v.Pages.Retired, v.Pages.Pending), "watch whether they keep rising")
	}
	if 0 < v.Lanes && v.Lanes < v.MaxLanes && v.MaxLanes <= 32 { // An unknown width reads as 63 or 255.
		report(gres.Warning, "link-narrow", fmt.Sprintf("the PCIe link runs at x%d of x%d", v.Lanes, v.MaxLanes), "reseat the card")
	}
	return findings
}
