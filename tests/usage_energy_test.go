package tests

import (
	"math"
	"strconv"
	"testing"

	"github.com/gresgen/gresgen/internal/hardware/sysfs"
	"github.com/gresgen/gresgen/tests/sim"
)

// energyByRSMI prints the first GPU's counter in joules, as a library reads it.
const energyByRSMI = `import ctypes as c, sys
rsmi = c.CDLL(sys.argv[1])
count, microjoules, time = c.c_uint64(), c.c_float(), c.c_uint64()
assert rsmi.rsmi_init(c.c_uint64(0)) == 0
assert rsmi.rsmi_dev_energy_count_get(0, c.byref(count), c.byref(microjoules), c.byref(time)) == 0
print(count.value * microjoules.value / 1e6)`

func TestAMDsLibraryReadsTheSameEnergy(t *testing.T) {
	t.Parallel()
	sim.Need(t, "python3")
	h := boot(t, "mi210")
	for release, lastRevision := range map[string]int{"debian": 3, "7.0.2": 8} {
		for revision := 1; revision <= lastRevision; revision++ {
			h.PutEnergy(sim.Address(0), revision, firstCount)
			count, _ := sysfs.ReadAMDEnergy(sysfs.Host{Root: h.Root}, sim.Address(0))
			ours := float64(count) / sysfs.AMDCountsPerJoule
			theirs, err := strconv.ParseFloat(h.Must("python3", "-c", energyByRSMI, rsmiLib(t, release)), 64)
			if err != nil || math.Abs(theirs/ours-1) > 0.003 { // The library rounds the unit of 15.26 µJ to 15.3.
				t.Errorf("revision %d: %g J, but %g J by rocm-smi-lib %s (%v)", revision, ours, theirs, release, err)
			}
		}
	}
}
