package signal

import (
	"context"
	"slices"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/hardware/kmsg"
)

// kernelLog judges what the GPUs' drivers have logged since the boot, or since `accept`.
type kernelLog struct{ err error }

func (*kernelLog) Faults() map[string]Nature {
	return map[string]Nature{
		codes.Xid: resettable, codes.AMDGPUFatal: resettable, codes.KernelFatal: resettable, codes.ECCLogged: resettable,
	}
}

func (k *kernelLog) Read(ctx context.Context, p *Pass) {
	// The log has a timeout of its own, since it matters most when a GPU's files hang.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), p.LogTimeout)
	defer cancel()
	p.Events, k.err = p.Log.Read(ctx, p.KernelLog)
}

func (k *kernelLog) Judge(p *Pass) {
	if k.err != nil && len(p.Node.All()) > 0 {
		p.add(finding(gres.Warning, codes.LogUnreadable, "", "run gresgen as root or with CAP_SYSLOG, or set kernel_log",
			"cannot read the kernel's log, so errors that the GPUs' drivers log there are not detected: %v", k.err))
	}
	events := k.current(p)
	var stillFatal []kmsg.Tally
	for _, t := range events {
		if p.hasEnded(t, events) {
			continue
		}
		t.Errors, t.Count = t.ErrorsFrom(p.Known.LogFrom), 0
		f, found := p.judgeEvent(t)
		if found && (t.Name != kmsg.CallFailed || !slices.ContainsFunc(events, isFatalXid)) {
			p.addEvent(t, f)
		}
		i := slices.IndexFunc(p.Known.Events, func(kept kmsg.Tally) bool { return kept.Event == t.Event })
		if i >= 0 { // Keep the first tally, so that each further line does not rewrite the state.
			stillFatal = append(stillFatal, p.Known.Events[i])
		} else if f.Severity == gres.Error {
			stillFatal = append(stillFatal, kmsg.Tally{Event: t.Event, Errors: t.Errors, Last: t.Last, Line: t.Line})
		}
	}
	p.Known.Events = stillFatal
	p.judgeDamage()
}

func (p *Pass) addEvent(t kmsg.Tally, f gres.Finding) {
	incident := Incident{Finding: f, Line: t.Line}
	if t.IsOfWear() && t.Device != "" {
		incident.Mark = t.Last + 1
	}
	p.Incidents = append(p.Incidents, incident)
	switch {
	case t.NeedsRepair() && f.Severity == gres.Error:
		p.addDamage(t.Event, t.Line, f)
	case t.Action == kmsg.RecoverIMEX:
		p.addNotForReboot(f)
	default:
		p.add(f)
	}
}

func isFatalXid(t kmsg.Tally) bool { return t.Xid != 0 && t.Verdict == kmsg.Fatal }

// current returns the events that `accept` has not taken as known, and the fatal ones whose records have left the ring buffer.
func (k *kernelLog) current(p *Pass) []kmsg.Tally {
	known, next := p.Known, p.Log.Next
	// Within a boot the numbers only rise. A file in which they start again is another boot's log.
	isAhead := func(t kmsg.Tally) bool { return t.Last >= next }
	if k.err == nil && next > 0 && (next < known.LogFrom || slices.ContainsFunc(known.Events, isAhead)) {
		known.LogFrom, known.Events = 0, nil
		clear(known.StartedAt)
	}
	events := slices.DeleteFunc(slices.Clone(p.Events), func(t kmsg.Tally) bool { return t.Last < known.LogFrom })
	for _, kept := range known.Events {
		i := slices.IndexFunc(events, func(t kmsg.Tally) bool { return t.Event == kept.Event })
		if i < 0 {
			events = append(events, kept)
		} else if events[i].ErrorsFrom(known.LogFrom) < kept.Errors {
			events[i] = kept
		}
	}
	return events
}

// hasEnded reports whether the driver has recovered from an event.
func (p *Pass) hasEnded(t kmsg.Tally, events []kmsg.Tally) bool {
	switch {
	case t.Name == kmsg.StartFailed || t.Xid == kmsg.XidStartFailed && !t.IsOfSwitch():
		// The driver does not log a successful start, so only NVML can confirm one.
		if gres.At(p.Node.GPUs, t.Device) != nil && !p.lacksNVML(t.Device) && t.Last >= p.Known.StartedAt[t.Device] {
			p.Known.StartedAt[t.Device] = max(p.Log.Next, t.Last+1)
		}
		return t.Last < p.Known.StartedAt[t.Device]
	case t.Action != 0:
		return slices.ContainsFunc(events, func(later kmsg.Tally) bool {
			return later.Xid == kmsg.XidRecovery && later.Verdict == kmsg.Harmless && later.Device == t.Device && later.Last > t.Last
		})
	}
	return false
}

func (p *Pass) judgeEvent(t kmsg.Tally) (f gres.Finding, found bool) {
	switch {
	case t.Xid != 0 && slices.Contains(p.IgnoreXids, t.Xid):
		return f, false
	case t.Xid != 0 && slices.Contains(p.DrainXids, t.Xid):
		t.Verdict = kmsg.Fatal
	}
	f = finding(gres.Error, codes.KernelFatal, t.Device, "see `dmesg`; reboot, or reset the GPU and run `gresgen accept`",
		"the kernel has logged: %s", t.Meaning())
	switch {
	case t.Verdict == kmsg.Harmless:
		return gres.Finding{}, false
	case t.Verdict == kmsg.Suspect:
		f.Code, f.Severity = codes.KernelWarning, gres.Warning
		f.Remedy = suspectRemedy(t.Event) + ". `gresgen accept` clears this warning"
	case t.Verdict == kmsg.Uncorrectable:
		f.Code, f.Severity = codes.ECCLogged, faultIf(p.DrainUncorrectable && t.Errors >= p.UncorrectableLimit)
	case t.Xid != 0:
		f.Code = codes.Xid
	case t.IsAMDs():
		f.Code = codes.AMDGPUFatal
	}
	if t.NeedsRepair() {
		f.Remedy = "replace the GPU; a reboot does not help"
	} else if t.Action == kmsg.RecoverIMEX {
		f.Remedy = imexRemedy
	}
	if f.Severity == gres.Error && !p.concernsJobs(t.Event) {
		f.Severity, f.Remedy = gres.Warning, "see `dmesg`; no job gets this card. `gresgen accept` clears this warning"
	}
	return f, true
}

func suspectRemedy(e kmsg.Event) string {
	switch {
	case e.IsOfNetworkCard():
		return "see `dmesg`, and check the card, its cable and its firmware"
	case e.Name == kmsg.Throttled:
		return "check the node's cooling and power supplies"
	case e.Name == kmsg.CallFailed:
		return "see `dmesg` and `nvidia-smi`"
	}
	return "see `dmesg`; a job can cause this too"
}

// concernsJobs reports whether an event is about a GPU that Slurm gets, or would get if it worked.
func (p *Pass) concernsJobs(e kmsg.Event) bool {
	expected := p.Expected()
	forSlurm := slices.Concat(expected, p.Node.GPUs)
	switch {
	case e.Device == "" || e.IsOfSwitch(): // Only NVIDIA's drivers have fatal lines that name no GPU.
		return len(forSlurm) == 0 || slices.ContainsFunc(forSlurm, func(g gres.GPU) bool { return g.Vendor == gres.NVIDIA })
	case gres.At(forSlurm, e.Device) != nil:
		return true
	case p.isLeftOutByChoice(e.Device):
		return false
	case gres.At(p.Node.LeftOut, e.Device) != nil: // It has failed, and may be one of those that are missing.
		return p.IsShort() || len(expected) == 0 && p.Declared == 0
	}
	// Detection lists neither Intel's integrated graphics nor a GPU that has left the bus.
	return !p.HasDevice(e.Device)
}

func (k *kernelLog) WhyNotOver(_ *Pass, f Fault) string {
	switch {
	case k.err != nil:
		return "the kernel's log cannot be read"
	case f.Lasting:
		return "no reboot cures it"
	}
	return ""
}
