package signal

import (
	"testing"

	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/hardware/detect"
	"github.com/gresgen/gresgen/internal/hardware/sysfs"
)

// After a reboot there are no baselines, so only the kernel's list tells which counters there are.
func TestMemoryErrorsEndAfterAReboot(t *testing.T) {
	type blocks = map[string]sysfs.ErrorCounts
	for name, c := range map[string]struct {
		ras  sysfs.RAS
		over bool
	}{
		"all counters are 0":    {sysfs.RAS{Blocks: blocks{"gfx": {}, "umc": {}}}, true},
		"an error since":        {sysfs.RAS{Blocks: blocks{"gfx": {}, "umc": {Uncorrectable: 1}}}, false},
		"one cannot be read":    {sysfs.RAS{Blocks: blocks{"gfx": {}}, LacksBlock: true}, false},
		"there are no counters": {sysfs.RAS{}, false},
	} {
		p := passWith(detect.Vitals{RAS: c.ras})
		memoryErrors{}.Judge(p)
		why := memoryErrors{}.WhyNotOver(p, Fault{Code: codes.ECCUncorrectable, Device: address, NoBaseline: true})
		if (why == "") != c.over {
			t.Errorf("%s: not over because %q; want over: %t", name, why, c.over)
		}
	}
}
