package realmemory

import (
	"testing"

	"github.com/gresgen/gresgen/gres"
)

func TestCompare(t *testing.T) {
	for name, c := range map[string]struct {
		total, gpus int
		declared    *gres.Declared
		want        Fit
	}{
		"undeclared":            {1000, 0, nil, Accepted},
		"unknown":               {0, 0, &gres.Declared{RealMemory: 1000}, Accepted},
		"exactly":               {1000, 0, &gres.Declared{RealMemory: 1000}, Accepted},
		"one MiB short":         {999, 0, &gres.Declared{RealMemory: 1000}, TooHigh},
		"overridden":            {1, 0, &gres.Declared{RealMemory: 1000, ConfigOverrides: true}, Accepted},
		"at the percentage":     {900, 100, &gres.Declared{RealMemory: 1000, MemoryPercent: 90}, Accepted},
		"below the percentage":  {899, 0, &gres.Declared{RealMemory: 1000, MemoryPercent: 90}, TooHigh},
		"without the GPUs' own": {1100, 100, &gres.Declared{RealMemory: 1000}, Accepted},
		"only with the GPUs'":   {1000, 1, &gres.Declared{RealMemory: 1000}, CountsGPUs},
	} {
		if got := Compare(c.total, c.gpus, c.declared); got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
	}
}
