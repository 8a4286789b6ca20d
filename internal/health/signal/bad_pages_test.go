package signal

import (
	"testing"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/hardware/detect"
	"github.com/gresgen/gresgen/internal/hardware/sysfs"
)

const address = "0000:14:00.0"

// passWith is a pass on a node with one GPU, which has these readings.
func passWith(v detect.Vitals) *Pass {
	v.PCI = address
	p := &Pass{Known: &Baselines{}, Vitals: detect.Readings{GPUs: []detect.Vitals{v}}}
	p.Node = &gres.Node{GPUs: []gres.GPU{{PCI: address, Vendor: gres.AMD}}}
	p.Known.Complete()
	return p
}

func TestBadPages(t *testing.T) {
	failed := func(pages int) sysfs.RAS { return sysfs.RAS{HasPages: true, Pages: sysfs.BadPages{Failed: pages}} }
	for name, c := range map[string]struct {
		ras         sysfs.RAS
		fault, over bool
	}{
		"a new failed page":      {ras: failed(2), fault: true},
		"only the old one":       {ras: failed(1), over: true},
		"none after a reset":     {ras: failed(0), over: true},
		"the list is unreadable": {},
	} {
		p := passWith(detect.Vitals{RAS: c.ras})
		p.Known.FailedPages[address] = 1
		badPages{}.Judge(p)
		fault := gres.HasError(p.Findings)
		over := !fault && badPages{}.WhyNotOver(p, Fault{Code: codes.BadPage, Device: address}) == ""
		if fault != c.fault || over != c.over {
			t.Errorf("%s: fault %t, over %t; want %t, %t", name, fault, over, c.fault, c.over)
		}
	}
}
