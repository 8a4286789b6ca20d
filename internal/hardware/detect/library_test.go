package detect_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/hardware/detect"
	"github.com/gresgen/gresgen/internal/hardware/nvml"
	"github.com/gresgen/gresgen/internal/hardware/probe"
	"github.com/gresgen/gresgen/rsmi"
	"github.com/gresgen/gresgen/tests/sim"
)

// library gives a fixed answer.
type library probe.Attempt

func (l library) Ask(context.Context, probe.Request) []probe.Attempt {
	return []probe.Attempt{probe.Attempt(l)}
}

// run returns the node, and a text with its GPU count, the first GPU's links, the findings and the error.
func run(t *testing.T, tree *sim.Tree, l library, o detect.Options) (*gres.Node, string) {
	m := tree.Machine()
	m.Libraries = l
	result, err := detect.Run(t.Context(), m, o)
	n := result.Node
	var links []int
	if len(n.GPUs) > 0 {
		links = n.GPUs[0].Links
	}
	return n, fmt.Sprintf("%d GPUs, links %v, findings %v, error %v", len(n.GPUs), links, n.Findings, err)
}

func TestAFailingLibraryCostsNoGPU(t *testing.T) {
	for _, fixture := range []string{"mi210", "a100"} {
		tree := sim.Build(t, sim.Fixtures[fixture]())
		for _, status := range []probe.Status{
			probe.NotFound, probe.Untrusted, probe.Unloadable, probe.Crashed, probe.Hung, probe.InitFailed, probe.Mismatch,
		} {
			_, got := run(t, tree, library{Status: status}, detect.Options{Source: detect.Auto})
			sim.Match(t, got, "4 GPUs", "[warning: ", "[library-"+string(status)+"]; fix: ", "error <nil>")
		}
	}
}

// rsmiAnswer agrees with the kernel about the fixture mi210.
func rsmiAnswer() library {
	l := library{Status: probe.OK}
	for i := range 4 {
		d := probe.AMDDevice{Device: rsmi.Device{RenderMinor: 128 + i, Location: (0x14 + 0x1c*i) << 8, DeviceID: 0x740f}}
		for peer := i + 1; peer < 4; peer++ {
			link := rsmi.Link{XGMI: true, Weight: 15, MinBandwidth: 50, MaxBandwidth: 50}
			d.Links = append(d.Links, probe.AMDLink{To: 128 + peer, Link: link})
		}
		l.AMD = append(l.AMD, d)
	}
	return l
}

func TestRSMI(t *testing.T) {
	tree := sim.Build(t, sim.Fixtures["mi210"]())
	doubleLink := func(l *library) { l.AMD[0].Links[0].MaxBandwidth = 100 }
	extraGPU := func(l *library) {
		l.AMD = append(l.AMD, probe.AMDDevice{Device: rsmi.Device{RenderMinor: 140, Location: 0xf000}})
	}
	for _, c := range []struct {
		source detect.Source
		change func(*library)
		want   []string
	}{
		{detect.Auto, func(*library) {}, []string{"4 GPUs, links [-1 1 1 1], findings [], error <nil>"}},
		{detect.Auto, func(l *library) { l.AMD = l.AMD[:3] }, []string{"4 GPUs", "the library sees 3 of 4 GPUs"}},
		{detect.Auto, func(l *library) { l.AMD[1].Location = 0xf000 }, []string{"puts /dev/dri/renderD129 at 0000:f0:00.0"}},
		{detect.Auto, func(l *library) { l.AMD[1].DeviceID = 1 }, []string{"device id 0001, the kernel 740f"}},
		{detect.Auto, func(l *library) { l.AMD[1].UniqueID = 1 }, []string{"unique id 0000000000000001, the kernel"}},
		{detect.Auto, doubleLink, []string{"links [-1 1 1 1]", "counts 2 links to " + sim.Address(1) + ", the kernel 1"}},
		{detect.Auto, extraGPU, []string{"4 GPUs", "renderD140, which KFD does not list"}},

		{detect.RSMI, doubleLink, []string{"4 GPUs, links [-1 2 1 1], findings [], error <nil>"}},
		{detect.RSMI, func(l *library) { l.AMD = l.AMD[1:] }, []string{"3 GPUs", "(not-in-library)", "[index-shift]"}},
		{detect.RSMI, extraGPU, []string{"[order-unknown]"}},
		{detect.RSMI, func(l *library) { l.Status = probe.NotFound }, []string{"error " + detect.ErrNoLibrary.Error()}},
		{detect.RSMI, func(l *library) { l.Status = probe.InitFailed }, []string{"the library gave no answer"}},
	} {
		l := rsmiAnswer()
		c.change(&l)
		_, got := run(t, tree, l, detect.Options{Source: c.source})
		sim.Match(t, got, c.want...)
	}
}

// nvmlAnswer has the GPUs of the fixture a100, with two links between the first pair.
func nvmlAnswer() library {
	l := library{Status: probe.OK}
	for i := range 4 {
		l.NVIDIA = append(l.NVIDIA, nvml.Device{PCI: sim.Address(i), MemoryMiB: 40960})
	}
	l.NVIDIA[0].Peers, l.NVIDIA[1].Peers = []string{sim.Address(1), sim.Address(1)}, []string{sim.Address(0), sim.Address(0)}
	return l
}

func TestNVML(t *testing.T) {
	tree := sim.Build(t, sim.Fixtures["a100"]())
	last, lost := sim.Address(3), nvml.Device{Fault: nvml.GPULost}
	for _, c := range []struct {
		change func(*library)
		want   []string
	}{
		{func(*library) {}, []string{"4 GPUs, links [-1 2 0 0], findings []"}},
		{func(l *library) { l.NVIDIA[0].SwitchLinks, l.NVIDIA[2].SwitchLinks = 18, 12 }, []string{"links [-1 2 12 0]"}},
		{func(l *library) { l.NVIDIA[3].Fault = nvml.ResetRequired }, []string{"3 GPUs", last + ": the GPU needs a reset"}},
		{func(l *library) { l.NVIDIA[3] = lost }, []string{"3 GPUs", last + ": NVML has lost the GPU ["}},
		{func(l *library) { l.NVIDIA = append(l.NVIDIA[:2], lost) }, []string{"4 GPUs", "one of " + sim.Address(2) + ", " + last}},
		{func(l *library) { l.NVIDIA = l.NVIDIA[:3] }, []string{"3 GPUs", last + ": NVML cannot reach the GPU"}},
		{func(l *library) { l.NVIDIA[1].Persistent = new(bool) }, []string{"4 GPUs", "persistence mode is off"}},
		{func(l *library) { *l = library{Status: probe.InitFailed, Fault: nvml.GPULost} }, []string{"error: NVML has lost the GPU"}},
	} {
		l := nvmlAnswer()
		c.change(&l)
		_, got := run(t, tree, l, detect.Options{})
		sim.Match(t, got, c.want...)
	}
}

func TestAnEarlierNodeReplacesAHungNVML(t *testing.T) {
	tree := sim.Build(t, sim.Fixtures["a100-mig"]())
	l := nvmlAnswer()
	enabled := true
	l.NVIDIA[3].MIG = &enabled
	l.NVIDIA[2].Instances = []nvml.Instance{{GI: 1, Profile: "3g.20gb"}}
	before, _ := run(t, tree, l, detect.Options{})
	n, got := run(t, tree, library{Status: probe.Hung}, detect.Options{Previous: before})
	sim.Match(t, got, "5 GPUs, links [-1 2 0 0 0]")
	if n.GPUs[0].MemoryMiB != 40960 || n.GPUs[2].DefaultType() != "a100_3g.20gb" {
		t.Errorf("got %+v", n.GPUs)
	}
}
