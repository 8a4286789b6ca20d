package detect_test

import (
	"testing"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/hardware/detect"
	"github.com/gresgen/gresgen/tests/sim"
)

func TestReselect(t *testing.T) {
	declare := func(gpuType string, count int) *gres.Declared {
		return &gres.Declared{Gres: []gres.Resource{{Name: "gpu", Type: gpuType, Count: count}}}
	}
	hadNVIDIA := func(severity gres.Severity) *gres.Node {
		return &gres.Node{GPUs: []gres.GPU{{Vendor: gres.NVIDIA}}, Findings: []gres.Finding{{Severity: severity, Code: codes.OtherVendor}}}
	}
	apu := sim.Fixtures["integrated-first"]()
	apu.AMD = apu.AMD[:1]
	mixed, integrated := sim.Build(t, sim.Fixtures["both-vendors"]()), sim.Build(t, apu)
	for _, c := range []struct {
		name     string
		tree     *sim.Tree
		declared *gres.Declared
		last     *gres.Node
		want     gres.Vendor
	}{
		{"a tie", mixed, nil, nil, gres.AMD},
		{"a declared type", mixed, declare("l40s", 2), nil, gres.NVIDIA},
		{"gresgen's earlier choice", mixed, nil, hadNVIDIA(gres.Warning), gres.NVIDIA},
		{"a setting's earlier choice", mixed, nil, hadNVIDIA(gres.Info), gres.AMD},
		{"the type beats the earlier choice", mixed, declare("mi210", 2), hadNVIDIA(gres.Warning), gres.AMD},
		{"an APU", integrated, nil, nil, ""},
		{"a declared APU", integrated, declare("", 1), nil, gres.AMD},
		{"another product is declared", integrated, declare("w7900", 1), nil, ""},
		{"a card is gone", integrated, declare("", 1), hadNVIDIA(gres.Info), ""},
	} {
		result, err := detect.Run(t.Context(), c.tree.Machine(), detect.Options{Source: detect.Kernel})
		result.Reselect(gres.Policy{}, c.declared, c.last)
		var got gres.Vendor
		if gpus := result.Node.GPUs; len(gpus) > 0 {
			got = gpus[0].Vendor
		}
		if err != nil || got != c.want {
			t.Errorf("%s: got %q, %v; want %q", c.name, got, err, c.want)
		}
	}
}
