package signal

import (
	"time"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/hardware/detect"
)

// fabric reads from NVML whether each GPU has joined its NVLink fabric. Until it has, every CUDA program fails.
type fabric struct{ alreadyRead }

// fabricPatience is how long Fabric Manager may take after a boot.
const fabricPatience = 10 * time.Minute

func (fabric) Faults() map[string]Nature { return map[string]Nature{codes.FabricFailed: resettable} }

func (fabric) Judge(p *Pass) {
	const remedy = "look at `systemctl status nvidia-fabricmanager`"
	for _, v := range p.Vitals.GPUs {
		fault := func(format string, args ...any) gres.Finding {
			return finding(gres.Error, codes.FabricFailed, v.PCI, remedy, format, args...)
		}
		switch r := v.Recovery; {
		case p.pendingFor(v) >= fabricPatience:
			p.add(fault("the GPU has not joined the NVLink fabric in %.0f minutes", fabricPatience.Minutes()))
		case r.FabricPending:
			p.add(finding(gres.Warning, codes.FabricPending, v.PCI, remedy, "the GPU has not joined the NVLink fabric yet"))
		case r.FabricStatus != nil && *r.FabricStatus != 0:
			p.add(fault("the GPU could not join the NVLink fabric (NVML status %d)", *r.FabricStatus))
		case r.FabricMisconfigured:
			p.addNotForReboot(fault("the NVLink fabric is wrongly configured"))
		case r.RouteUnhealthy:
			p.add(fault("the GPU's route through the NVLink fabric is unhealthy"))
		case r.FabricUnhealthy:
			p.add(finding(gres.Warning, codes.FabricDegraded, v.PCI, remedy, "the driver calls the GPU's NVLink fabric unhealthy"))
		case r.BandwidthDegraded:
			p.add(finding(gres.Warning, codes.FabricDegraded, v.PCI, remedy, "the GPU's NVLink bandwidth is degraded"))
		}
	}
}

// pendingFor returns how long a GPU has been seen waiting to join. In MIG mode it never joins, and does not need to.
func (p *Pass) pendingFor(v detect.Vitals) time.Duration {
	since, noted := p.Known.PendingSince[v.PCI]
	switch {
	case p.lacksNVML(v.PCI):
		return 0
	case !v.Recovery.FabricPending || gres.At(p.Node.GPUs, v.PCI)[0].MIG != nil:
		delete(p.Known.PendingSince, v.PCI)
		return 0
	case !noted || since.After(p.Time):
		p.Known.PendingSince[v.PCI] = p.Time
		return 0
	}
	return p.Time.Sub(since)
}

func (fabric) WhyNotOver(p *Pass, f Fault) string {
	return p.eachGPU(f, func(v detect.Vitals) string {
		if v.Recovery.FabricStatus == nil && (p.lacksNVML(v.PCI) || gres.At(p.Node.GPUs, v.PCI)[0].MIG == nil) {
			return "NVML did not report that the GPU has joined the fabric"
		}
		return ""
	})
}
