package detect

import (
	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/hardware/nvml"
	"github.com/gresgen/gresgen/internal/hardware/sysfs"
)

// loads has no memory, since Intel's drivers do not tell how much is in use.
//
// The driver widens registers of 32 bits, but only when they are read, and it can guess wrongly that one has wrapped.
// That of the energy holds 262 kJ, and that of sleep 92 minutes.
func (intelSurveyor) loads(fsys sysfs.FS, gpus []gres.GPU, depth Depth, _ []nvml.Device) map[string]Load {
	const energyWrap, sleepWrap = 262_144e6, 5_497_558 // µJ and ms
	loads := map[string]Load{}
	for _, g := range gpus {
		if depth == Glimpse {
			break
		}
		load, part := Load{}, Part{BusyIsTimeAwake: true}
		if count, chipOnly, known := sysfs.ReadIntelEnergy(fsys, g.PCI); known {
			load.Energy = &Counter{Count: count, PerUnit: 1e6, LongestGap: 400, FalseWrap: energyWrap}
			if chipOnly {
				load.EnergyOf = ChipOnly
			}
		}
		if milliseconds, tiles := sysfs.ReadIntelSleep(fsys, g.PCI); milliseconds > 0 { // Where sleep is turned off, they stay at 0.
			part.Busy.Counters = []Counter{
				{Count: milliseconds, PerUnit: 1000 * float64(tiles), CountsRest: true, LongestGap: sleepWrap / 1000, FalseWrap: sleepWrap},
			}
		}
		load.Parts = map[string]Part{OwnFile(g): part}
		loads[g.PCI] = load
	}
	return loads
}
