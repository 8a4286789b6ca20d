package patch

import (
	"testing"

	"github.com/gresgen/gresgen/gres"
)

func TestNamesOtherHardware(t *testing.T) {
	whole := gres.GPU{Vendor: gres.AMD, Model: "mi300x"}
	slice := gres.GPU{Vendor: gres.AMD, Model: "mi300x", Partition: &gres.Partition{Mode: "CPX"}}
	for _, c := range []struct {
		gpu     gres.GPU
		gpuType string
		want    bool
	}{
		{whole, "mi210", true}, {whole, "NVIDIA_A100-80gb", true}, {whole, "mi300x_cpx", true}, {whole, "1g.5gb", true},
		{slice, "MI300X", true},
		{whole, "debug", false}, {whole, "1080ti", false}, {whole, "mi300x_debug", false}, {whole, "a1000", false}, {slice, "debug", false},
	} {
		if namesOtherHardware(c.gpuType, []gres.GPU{c.gpu}) != c.want {
			t.Errorf("%s on a %s is not %t", c.gpuType, c.gpu.DefaultType(), c.want)
		}
	}
}
