package health

import (
	"slices"
	"strings"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/hardware/detect"
)

// unseen says why a pass that found no fault is still no evidence that f has ended, or returns "".
// Not seen is not well: the place where the fault showed has to be read again.
func (o *observation) unseen(f fault, s *state) string {
	if o.recordErr != nil {
		return "the accepted record cannot be read"
	}
	if f.Code == "" {
		return o.anyUnseen(f, s)
	}
	source := codes.Table[f.Code].Source
	switch source {
	case codes.FromLog:
		if o.logErr != nil {
			return "the kernel's log cannot be read"
		}
		return ""
	case codes.FromPorts:
		return o.portsUnseen(f)
	case codes.FromDeclaration:
		if o.here.FilesErr != nil || o.intended == 0 || o.partial {
			return "the declared GPUs cannot be counted"
		}
		return ""
	case codes.NoSource:
		return "this release does not know the fault"
	}
	devices := []string{f.Device}
	if f.Device == "" {
		devices = gres.Addresses(o.now.GPUs)
	}
	for _, pci := range devices {
		if why := o.gpuUnseen(f, source, pci, s); why != "" {
			return why
		}
	}
	return ""
}

// anyUnseen is for a fault of which nothing is known, so that every source has to be read.
func (o *observation) anyUnseen(f fault, s *state) string {
	for _, v := range o.readings.GPUs {
		if !s.Accepted && (v.Pages.Failed > 0 || f.NoBaseline && totalErrors(v).Uncorrectable > 0) {
			return "a GPU has errors that may be new"
		}
	}
	for _, code := range []string{codes.GPULost, codes.Xid} {
		if why := o.unseen(fault{Code: code, Library: true, NoBaseline: true}, s); why != "" {
			return why
		}
	}
	return ""
}

func (o *observation) portsUnseen(f fault) string {
	card := o.card(f.Device)
	switch {
	case card.Err != nil || len(card.Ports) == 0:
		return "the card's ports cannot be read"
	// Without a record, nothing tells which of the ports were in use.
	case o.accepted == nil && (f.Code == codes.PortSlow || slices.ContainsFunc(card.Ports, func(p gres.Port) bool { return !p.Up })):
		return "there is no accepted record to compare the ports with"
	}
	return ""
}

func (o *observation) gpuUnseen(f fault, source codes.Source, pci string, s *state) string {
	i := slices.IndexFunc(o.readings.GPUs, func(v detect.Vitals) bool { return v.PCI == pci })
	switch {
	case i < 0 && o.isSetAside(pci):
		return ""
	case i < 0:
		return "the GPU is not there"
	case detect.Unreadable(o.now, pci):
		return "some of the GPU's files cannot be read"
	}
	v := o.readings.GPUs[i]
	_, answered := o.result.Readings[pci]
	onNVML := gres.At(o.now.GPUs, pci)[0].Vendor == gres.NVIDIA
	// A fault that is known only from a reason may not have needed the library, which the node may never have had.
	if onNVML && !answered && (source == codes.FromLibrary || f.Library && (o.hasLibrary() || !f.NoBaseline)) {
		return "NVML does not tell of the GPU"
	}
	fresh := f.NoBaseline && !s.Accepted
	switch source {
	case codes.FromDriver:
		if v.Asleep && f.Code == codes.GPULost {
			return "the GPU is asleep, so whether it answers on the bus cannot be read"
		}
	case codes.FromLibrary:
		r := v.Recovery
		if f.Code == codes.RemapFailed && r.RemapFailed == nil || f.Code == codes.RecoveryAction && r.Action == nil || f.Code == codes.FabricFailed && r.FabricStatus == nil {
			return "NVML does not tell of the GPU's recovery"
		}
	case codes.FromCounters:
		return countersUnseen(v, s, fresh)
	case codes.FromPages:
		if !v.HasPages || fresh && v.Pages.Failed > 0 {
			return "the GPU's bad pages cannot be read, or may be new"
		}
	case codes.FromSlurmd:
		if o.fragment == nil && (o.accepted == nil || f.Code == codes.OrderChanged || f.Code == codes.DeviceFileChanged) {
			return "what slurmd has been given is not known"
		}
	case codes.FromProcesses:
		if !o.idle[pci] {
			return "the GPU is still in use"
		}
	}
	return ""
}

func countersUnseen(v detect.Vitals, s *state, withoutBaseline bool) string {
	for key := range s.Uncorrectable {
		block, ours := strings.CutPrefix(strings.TrimSuffix(key, "/deferred"), v.PCI+"/")
		if _, read := v.Blocks[block]; ours && !read {
			return "the GPU's error counters cannot be read"
		}
	}
	switch total := totalErrors(v); {
	case len(v.Blocks) == 0:
		return "the GPU's error counters cannot be read"
	case withoutBaseline && total.Uncorrectable+total.Deferred > 0:
		return "the GPU has errors that may be new"
	}
	return ""
}
