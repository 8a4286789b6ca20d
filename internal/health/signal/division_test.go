package signal

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/hardware/detect"
)

func TestDivision(t *testing.T) {
	partitions := func(count int, mode, memory string) (gpus []gres.GPU) {
		for i := range count {
			gpus = append(gpus, gres.GPU{PCI: address, Vendor: gres.AMD, Files: []string{fmt.Sprint("/dev/dri/renderD", 128+i)},
				Partition: &gres.Partition{Mode: mode, MemoryMode: memory}})
		}
		return gpus
	}
	whole := func(file string) []gres.GPU {
		return []gres.GPU{{PCI: address, Vendor: gres.NVIDIA, Files: []string{file}}}
	}
	mig := func(instances ...gres.MIG) (gpus []gres.GPU) {
		for _, instance := range instances {
			gpus = append(gpus, gres.GPU{PCI: address, Vendor: gres.NVIDIA, Files: []string{"/dev/nvidia0"}, MIG: &instance})
		}
		return gpus
	}
	small, large := gres.MIG{Profile: "1g.16gb"}, gres.MIG{Profile: "3g.71gb"}
	for name, c := range map[string]struct {
		was, is       []gres.GPU
		code, message string
	}{
		"no change":           {was: partitions(4, "QPX", "NPS1"), is: partitions(4, "QPX", "NPS1")},
		"a partition is lost": {partitions(4, "QPX", ""), partitions(3, "QPX", ""), codes.PartitionLost, "3 of its 4"},
		"another mode":        {partitions(4, "QPX", ""), partitions(2, "DPX", ""), codes.PartitionChanged, "from QPX to DPX"},
		"another memory mode": {partitions(4, "QPX", "NPS1"), partitions(4, "QPX", "NPS4"),
			codes.MemoryPartitionChanged, "NPS1 to NPS4"},
		"an unread memory mode":     {was: partitions(4, "QPX", "NPS1"), is: partitions(4, "QPX", "")},
		"another device file":       {whole("/dev/nvidia0"), whole("/dev/nvidia1"), codes.DeviceFileChanged, "now /dev/nvidia1"},
		"MIG is turned on":          {whole("/dev/nvidia0"), mig(small), codes.MIGChanged, "from a whole GPU to MIG 1g.16gb"},
		"another profile":           {mig(small), mig(large), codes.MIGChanged, "to MIG 3g.71gb"},
		"unread profiles":           {was: mig(small), is: mig(gres.MIG{})},
		"unread, and fewer":         {mig(small, small), mig(gres.MIG{}), codes.MIGChanged, "to 1 MIG instance"},
		"a profile as 0.1 named it": {was: mig(small), is: mig(gres.MIG{Profile: "1g.18gb", RoundedProfile: "1g.16gb"})},
	} {
		p := passWith(detect.Vitals{})
		p.InUse, p.Node = &gres.Node{GPUs: c.was}, &gres.Node{GPUs: c.is}
		division{}.Judge(p)
		got := append(p.Findings, gres.Finding{})[0]
		if len(p.Findings) > 1 || got.Code != c.code || !strings.Contains(got.Message, c.message) {
			t.Errorf("%s: got %v, want %q with %q", name, p.Findings, c.code, c.message)
		}
	}
}
