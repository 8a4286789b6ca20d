package detect

import (
	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/hardware/probe"
	"github.com/gresgen/gresgen/internal/hardware/sysfs"
	"github.com/gresgen/gresgen/internal/vendors"
)

// intelSurveyor needs no library, since sysfs has all that Slurm needs.
type intelSurveyor struct{}

func (intelSurveyor) request(sysfs.Bus, Options) (probe.Request, bool) { return probe.Request{}, false }
func (intelSurveyor) confirm(survey, probe.Attempt) []gres.Finding     { return nil }
func (intelSurveyor) vitals(sysfs.FS, string, Result) Vitals           { return Vitals{} }

// processes finds none, since Intel's drivers do not list a GPU's processes.
func (intelSurveyor) processes(sysfs.FS, gres.GPU, Result) (map[int]int, error) {
	return map[int]int{}, nil
}

// survey lists the cards in PCI order. The runtime counts integrated graphics after them, so those shift no index.
func (intelSurveyor) survey(fsys sysfs.FS, in input) survey {
	var s survey
	if !in.bus.Has(gres.Intel) {
		return s
	}
	s.addDrivers(fsys, vendors.Intel)
	for _, function := range in.bus.GPUs {
		if function.Vendor != gres.Intel {
			continue
		}
		g := onBus(function)
		g.Omitted = s.checkBinding(fsys, function)
		if g.Omitted == "" {
			s.addRenderNode(fsys, &g)
		}
		s.gpus = append(s.gpus, g)
	}
	s.numberUsable()
	return s
}

func (s *survey) addRenderNode(fsys sysfs.FS, g *gres.GPU) {
	minors, err := sysfs.RenderMinors(fsys, g.PCI)
	switch {
	case err != nil && !sysfs.Absent(err):
		g.Omitted = s.fail(g.PCI, err)
	case len(minors) == 0:
		g.Omitted = gres.OmitNotReady
		s.report(gres.Warning, codes.NotInDriver, g.PCI, "the GPU has its driver but no render node",
			"if it has had time to come up, `dmesg | grep "+g.PCI+"` tells why")
	default:
		g.Files = []string{renderFile(minors[0])}
		g.Omitted = s.checkFiles(fsys, *g, "check udev; in a container, pass the file in")
	}
}
