package probe

import (
	"slices"

	"github.com/gresgen/gresgen/internal/hardware/nvml"
)

// stalledChild is a child that was killed in a call on one GPU. It lives on for as long as the driver holds that call.
type stalledChild struct {
	gpu    nvml.Device
	exited <-chan struct{}
}

// orderFor tells the next child which GPUs have stalled. skipped stands for those that it will not ask.
func (c *Children) orderFor(library Library) (order nvml.Order, skipped []nvml.Device) {
	if library != NVML {
		return order, nil
	}
	for _, s := range c.stalls {
		if isClosed(s.exited) {
			order.Last = append(order.Last, s.gpu.Stall.Index)
		} else {
			order.Skip, skipped = append(order.Skip, s.gpu.Stall.Index), append(skipped, s.gpu)
		}
	}
	return order, skipped
}

// noteStall remembers the first GPU that has stalled, since any later one may only have waited for it.
func (c *Children) noteStall(devices []nvml.Device, exited <-chan struct{}) {
	i := slices.IndexFunc(devices, nvml.Device.HasStalled)
	c.stalls = slices.DeleteFunc(c.stalls, func(s stalledChild) bool {
		return isClosed(s.exited) && (i < 0 || s.gpu.Stall.Index == devices[i].Stall.Index)
	})
	if i >= 0 {
		// Counts of errors only rise, so they stay true while the GPU is left out. Its load does not.
		d, r := devices[i], devices[i].Readings
		counts := nvml.Readings{Correctable: r.Correctable, Uncorrectable: r.Uncorrectable, CorrectableSRAM: r.CorrectableSRAM}
		c.stalls = append(c.stalls, stalledChild{nvml.Device{PCI: d.PCI, Stall: d.Stall, Readings: counts}, exited})
	}
}
