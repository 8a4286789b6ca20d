package health

import (
	"slices"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/hardware/kmsg"
)

// assessLog applies the rules to the kernel's events since the boot, or since `accept`. In its result, an error is a fault.
func assessLog(o *observation, s *state, rules Rules) []gres.Finding {
	// Within a boot the numbers only rise. A file in which they start again is another boot's log.
	if o.logErr == nil && o.logNext > 0 && (o.logNext < s.LogFrom || slices.ContainsFunc(s.Events, func(t kmsg.Tally) bool { return t.Last >= o.logNext })) {
		s.LogFrom, s.Events = 0, nil
	}
	events := slices.DeleteFunc(slices.Clone(o.events), func(t kmsg.Tally) bool { return t.Last < s.LogFrom })
	for _, kept := range s.Events {
		if !slices.ContainsFunc(events, func(t kmsg.Tally) bool { return t.Event == kept.Event }) {
			events = append(events, kept)
		}
	}
	var findings []gres.Finding
	for _, t := range events {
		f, found := judgeEvent(t, rules)
		if f.Severity == gres.Error && o.isSetAside(t.Device) {
			f.Severity = gres.Warning
		}
		if found {
			findings = append(findings, f)
		}
		if f.Severity == gres.Error && !slices.ContainsFunc(s.Events, func(kept kmsg.Tally) bool { return kept.Event == t.Event }) {
			s.Events = append(s.Events, t)
		}
	}
	return findings
}

func judgeEvent(t kmsg.Tally, rules Rules) (f gres.Finding, found bool) {
	switch {
	case t.Xid != 0 && slices.Contains(rules.IgnoreXids, t.Xid):
		return f, false
	case t.Xid != 0 && slices.Contains(rules.DrainXids, t.Xid):
		t.Verdict = kmsg.Fatal
	}
	f = gres.Finding{Severity: gres.Error, Code: codes.AMDGPUFatal, Device: t.Device, Message: "the kernel has logged: " + t.Meaning(),
		Remedy: "see `dmesg`; reboot, or reset the GPU and run `gresgen accept`"}
	switch t.Verdict {
	case kmsg.Fatal:
		if t.Xid != 0 {
			f.Code = codes.Xid
		}
	case kmsg.Uncorrectable:
		f.Code, f.Severity = codes.ECCLogged, faultIf(rules.DrainUncorrectable && max(t.Count, t.Errors) >= rules.UncorrectableLimit)
	case kmsg.Suspect:
		f.Code, f.Severity, f.Remedy = codes.KernelWarning, gres.Warning, "see `dmesg`; a job can cause this too. `gresgen accept` takes it as known"
	case kmsg.Harmless:
		return gres.Finding{}, false
	}
	return f, true
}

// isSetAside reports whether no job gets the GPU at an address, by choice.
func (o *observation) isSetAside(pci string) bool {
	left := gres.At(o.now.LeftOut, pci)
	chosen := []gres.Omission{gres.OmitExcluded, gres.OmitIntegrated, gres.OmitOtherVendor, gres.OmitOtherDriver, gres.OmitDriverExcluded}
	return gres.At(o.expected(), pci) == nil && (len(left) > 0 && slices.Contains(chosen, left[0].Omitted) || o.policy.Excludes(gres.GPU{PCI: pci}))
}
