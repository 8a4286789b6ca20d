package signal

import (
	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/hardware/detect"
	"github.com/gresgen/gresgen/internal/hardware/kmsg"
)

// recovery reads from NVML what repairs the driver is waiting for.
type recovery struct{ alreadyRead }

const (
	resetRemedy = "reboot; or, when the GPU is idle, stop gresgen's daemon and run `nvidia-smi --gpu-reset`"
	imexRemedy  = "run `systemctl restart nvidia-imex`; the GPU needs no reset"
)

func (recovery) Faults() map[string]Nature {
	return map[string]Nature{codes.RemapFailed: broken, codes.RecoveryAction: resettable}
}

func (recovery) Judge(p *Pass) {
	for _, v := range p.Vitals.GPUs {
		r := v.Recovery
		if r.RemapFailed != nil && *r.RemapFailed {
			p.add(finding(gres.Error, codes.RemapFailed, v.PCI, "replace the GPU", "a bad memory row could not be remapped"))
		}
		if r.RemapPending {
			p.add(finding(gres.Warning, codes.RemapPending, v.PCI, resetRemedy, "a bad memory row waits for a reset to be remapped"))
		}
		if r.Action == nil || *r.Action == 0 {
			continue
		}
		f := finding(gres.Error, codes.RecoveryAction, v.PCI, resetRemedy, "the driver asks for %s", kmsg.RecoveryAction(*r.Action))
		if *r.Action == kmsg.RecoverIMEX {
			f.Remedy = imexRemedy
			p.addNotForReboot(f)
		} else {
			p.add(f)
		}
	}
}

func (recovery) WhyNotOver(p *Pass, f Fault) string {
	return p.eachGPU(f, func(v detect.Vitals) string {
		if r := v.Recovery; f.Code == codes.RemapFailed && r.RemapFailed == nil || f.Code == codes.RecoveryAction && r.Action == nil {
			return "NVML did not report the recovery status"
		}
		return ""
	})
}
