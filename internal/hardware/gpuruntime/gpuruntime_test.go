package gpuruntime_test

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/hardware/gpuruntime"
	"github.com/gresgen/gresgen/tests/sim"
)

type failures = map[string]*gpuruntime.Failure

func refused(call string, status int) *gpuruntime.Failure {
	return &gpuruntime.Failure{Kind: gpuruntime.Refused, Call: call, Status: status}
}

func whole(vendor gres.Vendor, i int) gres.GPU {
	return gres.GPU{Vendor: vendor, PCI: fmt.Sprintf("0000:a%d:00.0", i), Files: []string{fmt.Sprint("/dev/gpu", i)},
		UniqueID: fmt.Sprint("GPU-", i), RuntimeIndex: i, Arch: "gfx942"}
}

func instance(i int, uuid string) gres.GPU {
	g := whole(gres.NVIDIA, 0)
	g.MIG, g.UniqueID, g.Files = &gres.MIG{GPUInstance: i}, uuid, append(g.Files, fmt.Sprint("/dev/cap", i))
	return g
}

func partition(i int) gres.GPU {
	g := whole(gres.AMD, 0)
	g.Partition, g.Files = &gres.Partition{Mode: "DPX", Index: i}, []string{fmt.Sprintf("/dev/gpu0.%d", i)}
	return g
}

func TestIdentify(t *testing.T) {
	function := whole(gres.AMD, 0)
	function.PCI, function.Files = "0000:a0:00.1", []string{"/dev/vf"}
	for name, c := range map[string]struct {
		devices    string
		candidates []gres.GPU
		want       string
	}{
		"CUDA's spelling":       {"0000:A1:00.0 00000000:A0:00.0", []gres.GPU{whole(gres.NVIDIA, 0), whole(gres.NVIDIA, 1)}, "gpu1 gpu0"},
		"an unknown GPU":        {"0000:A7:00.0", []gres.GPU{whole(gres.NVIDIA, 0)}, "0000:a7:00.0"},
		"an instance":           {"0000:a0:00.0=bb", []gres.GPU{instance(1, "MIG-aa"), instance(2, "MIG-bb")}, "cap2"},
		"without its UUID":      {"0000:a0:00.0=bb", []gres.GPU{instance(2, ""), instance(1, "")}, "cap2"},
		"numbered partitions":   {"0000:a0:00.0 0000:a0:00.1", []gres.GPU{partition(1), partition(0)}, "gpu0.0 gpu0.1"},
		"unnumbered partitions": {"0000:a0:00.0 0000:a0:00.0", []gres.GPU{partition(1), partition(1), partition(0)}, "gpu0.1 gpu0.0"},
		"virtual functions":     {"0000:a0:00.1 0000:a0:00.0", []gres.GPU{whole(gres.AMD, 0), function}, "vf gpu0"},
	} {
		s, _ := (&sim.Runtime{Lists: []string{c.devices}}).Start(t.Context(), gpuruntime.Options{})
		var got []string
		for _, g := range gpuruntime.Identify(c.candidates[0].Vendor, s.Devices(), c.candidates) {
			label := g.Label()
			got = append(got, strings.Trim(label[strings.Index(label, " ")+1:], "()"))
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%s: %q, want %q", name, got, c.want)
		}
	}
}

func TestWhatTheNodesTestTouches(t *testing.T) {
	nvidia := func(i int) gres.GPU { return whole(gres.NVIDIA, i) }
	lost := nvidia(0)
	lost.RuntimeIndex = -1
	for name, c := range map[string]struct {
		node  gres.Node
		lists []string
		want  string
	}{
		"three GPUs": {gres.Node{GPUs: []gres.GPU{nvidia(0), nvidia(1), nvidia(2)}}, []string{"0:a0:0.0 0:a1:0.0 0:a2:0.0"},
			"start copy 0 copy 1 copy 2 copy 0>1 copy 1>2 copy 2>0"},
		"one is excluded": {gres.Node{GPUs: []gres.GPU{whole(gres.AMD, 1)}, LeftOut: []gres.GPU{whole(gres.AMD, 0), nvidia(2)}},
			[]string{"0:a1:0.0"}, "start ROCR_VISIBLE_DEVICES=1 copy 0"},
		"one has no number": {gres.Node{GPUs: []gres.GPU{nvidia(1)}, LeftOut: []gres.GPU{lost}},
			[]string{"0:a0:0.0 0:a1:0.0"}, "start CUDA_VISIBLE_DEVICES=GPU-1 copy 1"},
		"MIG": {gres.Node{GPUs: []gres.GPU{instance(1, "MIG-a"), instance(2, "MIG-b"), nvidia(1)}}, []string{"0:a1:0.0", "0:a0:0.0"},
			"start CUDA_VISIBLE_DEVICES=GPU-1 copy 0 start CUDA_VISIBLE_DEVICES=MIG-a copy 0 start CUDA_VISIBLE_DEVICES=MIG-b copy 0"},
		"MIG without NVML": {gres.Node{GPUs: []gres.GPU{instance(1, "")}}, nil, "info"},
		"partitions": {gres.Node{GPUs: []gres.GPU{partition(0), partition(1)}}, []string{"0:a0:0.0 0:a0:0.1"},
			"start copy 0 copy 1 copy 0>1 copy 1>0"},
		"two vendors": {gres.Node{GPUs: []gres.GPU{whole(gres.AMD, 0), nvidia(1)}}, []string{"0:a0:0.0", "0:a1:0.0"},
			"start copy 0 start copy 0"},
		"no GPU": {gres.Node{}, nil, ""},
	} {
		r := &sim.Runtime{Lists: c.lists}
		for _, f := range gpuruntime.RunNodeTest(t.Context(), &c.node, r.Start, true) {
			r.Steps = append(r.Steps, string(f.Severity))
		}
		if got := strings.Join(r.Steps, " "); got != c.want {
			t.Errorf("%s: %q, want %q", name, got, c.want)
		}
	}
}

func TestIntelHasNoTest(t *testing.T) {
	findings := gpuruntime.TestNode(t.Context(), &gres.Node{GPUs: []gres.GPU{whole(gres.Intel, 0)}}, gpuruntime.Patience{})
	sim.Match(t, fmt.Sprint(findings), "[info: gresgen cannot ask the runtime of Intel's GPUs [runtime-missing]]")
}

func TestWhoseFaultItIs(t *testing.T) {
	const oldHIP, newHIP = "/lib/libamdhip64.so.5.7.31921", "/lib/libamdhip64.so.6.2.41134"
	of := func(kind gpuruntime.Kind, call string) *gpuruntime.Failure {
		return &gpuruntime.Failure{Kind: kind, Call: call}
	}
	fails := func(step string, f *gpuruntime.Failure) sim.Runtime { return sim.Runtime{Failures: failures{step: f}} }
	noDevice := failures{"start": refused("hipGetDeviceCount", 100)}
	for name, c := range map[string]struct {
		runtime     sim.Runtime
		unsandboxed bool
		want        string
	}{
		"no library":     {runtime: fails("start", of(gpuruntime.Missing, "")), want: "info runtime-missing"},
		"not root's":     {runtime: fails("start", of(gpuruntime.Untrusted, "")), want: "warning runtime-missing"},
		"a cut file":     {runtime: fails("start", of(gpuruntime.Crashed, "")), want: "warning runtime-missing"},
		"a hung mount":   {runtime: fails("start", of(gpuruntime.Hung, "")), want: "warning runtime-missing"},
		"a stub":         {runtime: fails("start", refused("cuInit", 34)), want: "warning runtime-failed"},
		"our sandbox":    {runtime: fails("start", refused("cuInit", 304)), want: "warning runtime-failed"},
		"uvm, sandboxed": {runtime: fails("start", refused("cuInit", 999)), want: "warning runtime-failed"},
		"uvm":            {sim.Runtime{Failures: failures{"start": refused("cuInit", 999)}}, true, "error runtime-failed"},
		"no fabric":      {runtime: fails("start", refused("cuInit", 802)), want: "error runtime-failed"},
		"a hung start":   {runtime: fails("start", of(gpuruntime.Hung, "cuInit")), want: "error runtime-failed"},
		"a hung copy":    {runtime: fails("copy 1", of(gpuruntime.Hung, "x")), want: "error runtime-failed a1"},
		"killed":         {runtime: fails("copy 1", of(gpuruntime.Interrupted, "x")), want: "warning runtime-failed a1"},
		"in use":         {runtime: fails("copy 1", refused("x", 46)), want: "warning runtime-failed a1"},
		"not listed":     {runtime: sim.Runtime{Lists: []string{"0:a1:0.0"}}, want: "error runtime-failed a0"},
		"no peer path":   {runtime: fails("copy 0>1", refused("x", 217)), want: "info runtime-missing"},
		"a broken link":  {runtime: fails("copy 0>1", refused("x", 220)), want: "error runtime-failed a1"},
		"slow":           {runtime: sim.Runtime{Slow: []string{"copy 0"}}, want: "warning runtime-slow a0"},
		"all are slow":   {runtime: sim.Runtime{Slow: []string{"copy 0", "copy 1"}}},
		"an old HIP":     {runtime: sim.Runtime{Path: oldHIP, Failures: noDevice}, want: "warning runtime-failed"},
		"a new HIP":      {runtime: sim.Runtime{Path: newHIP, Failures: noDevice}, want: "error runtime-failed"},
		"old, wrong bytes": {runtime: sim.Runtime{Path: oldHIP, Failures: failures{"copy 0": of(gpuruntime.WrongBytes, "")}},
			want: "error runtime-failed a0"},
	} {
		vendor := gres.NVIDIA
		if c.runtime.Path != "" {
			vendor = gres.AMD
		}
		c.runtime.Lists = append(c.runtime.Lists, "0:a0:0.0 0:a1:0.0")
		var got []string
		node := &gres.Node{GPUs: []gres.GPU{whole(vendor, 0), whole(vendor, 1)}}
		for _, f := range gpuruntime.RunNodeTest(t.Context(), node, c.runtime.Start, !c.unsandboxed) {
			got = append(got, string(f.Severity), f.Code, cmp.Or(f.Device, "0000:  ")[5:7])
		}
		if got := strings.TrimSpace(strings.Join(got, " ")); got != c.want {
			t.Errorf("%s: %q, want %q", name, got, c.want)
		}
	}
}
