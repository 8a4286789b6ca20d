package signal

import (
	"testing"

	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/hardware/detect"
	"github.com/gresgen/gresgen/internal/hardware/sysfs"
)

func TestAStormOfCorrectedErrors(t *testing.T) {
	p := passWith(detect.Vitals{})
	p.CorrectableLimit = 1
	for _, step := range []struct {
		count, inSRAM int
		accept        bool
		want          string
	}{
		{9_600_000_000, 0, false, codes.ECCStorm}, // at the first look
		{9_600_000_000, 0, true, codes.ECCCorrectable},
		{9_619_999_999, 0, false, codes.ECCCorrectable},
		{9_620_000_000, 0, false, codes.ECCStorm},
		{700, 700, false, codes.ECCCorrectable}, // after a reset
		{10_000, 10_000, false, codes.ECCStorm},
	} {
		inSRAM := float64(step.inSRAM)
		p.Vitals.GPUs[0].Blocks, p.Vitals.GPUs[0].CorrectedSRAM = map[string]sysfs.ErrorCounts{"all": {Correctable: step.count}}, &inSRAM
		p.Findings, p.accepting = nil, step.accept
		correctedErrors{}.Judge(p)
		if len(p.Findings) != 1 || p.Findings[0].Code != step.want {
			t.Errorf("%+v: %v", step, p.Findings)
		}
	}
	p.Vitals.GPUs[0].Blocks = nil
	if why := (correctedErrors{}).WhyNotOver(p, Fault{Code: codes.ECCStorm, Device: address}); why != noCounters {
		t.Errorf("without counters, the storm is not over because %q", why)
	}
}
