package gres_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/gresgen/gresgen/gres"
)

func TestIdentify(t *testing.T) {
	for _, c := range []struct {
		gpu        gres.GPU
		gfx        int
		want       string
		integrated bool
	}{
		{gres.GPU{Vendor: gres.AMD, DeviceID: "740c", ComputeUnits: 110}, 90010, "mi250x gfx90a", false},
		{gres.GPU{Vendor: gres.AMD, DeviceID: "740c", ComputeUnits: 104}, 90010, "mi250 gfx90a", false},
		{gres.GPU{Vendor: gres.AMD, DeviceID: "738c"}, 0, "mi100 gfx908", false},
		{gres.GPU{Vendor: gres.AMD, DeviceID: "74a0"}, 90402, "mi300a gfx942", false},
		{gres.GPU{Vendor: gres.AMD, DeviceID: "75b3"}, 90500, "mi355x gfx950", false},
		{gres.GPU{Vendor: gres.AMD, DeviceID: "744c", Name: "x y"}, 110000, "gfx1100_744c gfx1100", false},
		{gres.GPU{Vendor: gres.AMD, DeviceID: "1586"}, 110501, "gfx1151_1586 gfx1151", true},
		{gres.GPU{Vendor: gres.AMD, DeviceID: "1638"}, 90012, "gfx90c_1638 gfx90c", true},
		{gres.GPU{Vendor: gres.AMD, DeviceID: "1234"}, 0, "amd_1234", false},
		{gres.GPU{Vendor: gres.NVIDIA, DeviceID: "2330"}, 0, "h100", false},
		{gres.GPU{Vendor: gres.NVIDIA, Name: "NVIDIA GH200 480GB"}, 0, "gh200", false},
		{gres.GPU{Vendor: gres.NVIDIA, Name: "Tesla P100-PCIE-16GB"}, 0, "p100", false},
		{gres.GPU{Vendor: gres.NVIDIA, Name: "NVIDIA RTX A6000"}, 0, "rtx_a6000", false},
		{gres.GPU{Vendor: gres.NVIDIA, Name: "NVIDIA RTX 6000 Ada Generation"}, 0, "rtx_6000_ada", false},
		{gres.GPU{Vendor: gres.NVIDIA, Name: "NVIDIA GeForce RTX 4070 Ti SUPER"}, 0, "rtx_4070_ti_super", false},
		{gres.GPU{Vendor: gres.NVIDIA, Name: "GeForce 210"}, 0, "nvidia_210", false},
		{gres.GPU{Vendor: gres.NVIDIA, DeviceID: "ffff", Name: "#$ \""}, 0, "nvidia_ffff", false},
	} {
		c.gpu.Identify(c.gfx)
		if got := strings.TrimSpace(c.gpu.Model + " " + c.gpu.Arch); got != c.want || c.gpu.Integrated != c.integrated {
			t.Errorf("got %q, integrated %t; want %q, %t", got, c.gpu.Integrated, c.want, c.integrated)
		}
	}
}

func TestTypeOf(t *testing.T) {
	mi250x := gres.GPU{DeviceID: "7408", Model: "mi250x", Name: "AMD INSTINCT MI250 (MCM) OAM AC MBA"}
	cpx := gres.GPU{DeviceID: "74a1", Model: "mi300x", Partition: &gres.Partition{Mode: "CPX"}}
	slice := gres.GPU{Vendor: gres.NVIDIA, Model: "a100", Name: "NVIDIA A100-SXM4-40GB", MIG: &gres.MIG{Profile: "3g.20gb"}}
	for _, c := range []struct {
		gpu            gres.GPU
		declared, want string
	}{
		{mi250x, "MI250", "MI250"},
		{mi250x, "amd_instinct_mi250_(mcm)_oam_ac_mba", "amd_instinct_mi250_(mcm)_oam_ac_mba"},
		{mi250x, "mi210 instinct MI250X", "MI250X"},
		{mi250x, "a100 mi210", ""},
		{cpx, "amd_instinct_mi300x cpx", "cpx"},
		{cpx, "mi300x", "mi300x"},
		{slice, "nvidia_a100 1g.5gb 3g.20gb", "3g.20gb"},
		{slice, "a100 nvidia_a100_3g.20gb", "nvidia_a100_3g.20gb"},
		{slice, "1g.5gb", ""},
	} {
		var d gres.Declared
		for name := range strings.FieldsSeq(c.declared) {
			d.Gres = append(d.Gres, gres.Resource{Name: "gpu", Type: name, Count: 1})
		}
		if got := d.TypeOf(c.gpu); got != c.want {
			t.Errorf("%s among %q is %q, want %q", c.gpu.DefaultType(), c.declared, got, c.want)
		}
	}
}

func TestCoresFollowTheDeclaredSockets(t *testing.T) {
	listed := func(sockets, cores int) *gres.Declared {
		return &gres.Declared{Listed: true, Geometry: gres.Geometry{CPUs: 128, Sockets: sockets, CoresPerSocket: cores, ThreadsPerCore: 2}}
	}
	for name, c := range map[string]struct {
		declared *gres.Declared
		want     string
	}{
		"nothing declared":     {nil, "0-63"},
		"one socket":           {listed(1, 64), "0-63"},
		"two halves":           {listed(2, 32), "32-63"},
		"NUMA as socket":       {listed(4, 16), "48-63"},
		"L3 as socket":         {listed(8, 8), ""},
		"only CPUs":            {listed(128, 1), ""},
		"threads as cores":     {listed(2, 64), ""},
		"dynamic, NUMA":        {&gres.Declared{SocketUnit: "numa"}, "48-63"},
		"dynamic, L3":          {&gres.Declared{SocketUnit: "l3"}, ""},
		"the site's detection": {&gres.Declared{AutoDetect: "rsmi"}, ""},
	} {
		n := gres.New("c1")
		n.CPU = gres.CPU{Geometry: listed(1, 64).Geometry, L3Caches: 8, NUMA: make([]gres.NUMANode, 4)}
		n.GPUs = []gres.GPU{{Model: "x", LocalCores: "48-63"}}
		n.Follow(c.declared, gres.Policy{})
		if got := n.GPUs[0].Cores; got != c.want || (got == "") != (len(n.Findings) == 1) {
			t.Errorf("%s: Cores=%s with %v, want %q, and a finding only without it", name, got, n.Findings, c.want)
		}
	}
}

func TestSelect(t *testing.T) {
	found := make([]gres.GPU, 3)
	for i, links := range [][]int{{-1, 4, 1}, {4, -1, 2}, {1, 2, -1}} {
		found[i] = gres.GPU{Vendor: gres.AMD, PCI: fmt.Sprintf("0000:c%d:00.0", i),
			Files: []string{fmt.Sprint("/dev/dri/renderD", 128+i)}, RuntimeIndex: i, Links: links}
	}
	for _, name := range []string{"0000:C2:00.0", "c2:00.0", "renderD130", "/dev/dri/renderD130"} {
		n := gres.New("c1")
		if err := n.Select(found, gres.Policy{Exclude: []string{name}}); err != nil || len(n.GPUs) != 2 || gres.HasError(n.Findings) {
			t.Errorf("excluding %s: %v, %d GPUs, %v", name, err, len(n.GPUs), n.Findings)
		}
	}
	var refusal *gres.ExclusionError
	if err := gres.New("c1").Select(found, gres.Policy{Exclude: []string{"renderD129"}}); !errors.As(err, &refusal) {
		t.Errorf("excluding the middle GPU: %v", err)
	}
	n := gres.New("c1")
	if err := n.Select(found, gres.Policy{Exclude: []string{"renderD129"}, ForceExclude: true}); err != nil || !gres.HasError(n.Findings) {
		t.Errorf("forced: %v with %v, want the error as a finding", err, n.Findings)
	}
	if diff := cmp.Diff([][]int{{-1, 1}, {1, -1}}, [][]int{n.GPUs[0].Links, n.GPUs[1].Links}); diff != "" {
		t.Error(diff)
	}
}

// testdata/node-v1.json is as version 1 wrote it, and is never regenerated.
func TestVersion1OpensWhole(t *testing.T) {
	stored, err := os.ReadFile("testdata/node-v1.json")
	if err != nil {
		t.Fatal(err)
	}
	n, err := gres.Decode(stored)
	if err != nil {
		t.Fatal(err)
	}
	again, _ := json.Marshal(n)
	if diff := cmp.Diff(strings.TrimSpace(string(stored)), string(again)); diff != "" {
		t.Error(diff)
	}
	for edit, want := range map[[2]string]string{
		{`"version":1`, `"version":2`}:                         "reads only up to version 1",
		{`"name":"c1"`, `"name":"c1\nPartitionName=x"`}:        "not a valid node name",
		{`"type":"MI300X"`, `"type":"a File=/etc/shadow"`}:     "cannot be used in a Slurm file",
		{`"cores":"0-7","links"`, `"cores":"0 x=1 7","links"`}: "wrong Links or Cores",
		{`"links":[-1,`, `"links":[`}:                          "wrong Links or Cores",
		{`"format":"gresgen-node"`, `"format":"x"`}:            "not a gresgen node",
	} {
		_, err := gres.Decode([]byte(strings.Replace(string(stored), edit[0], edit[1], 1)))
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("with %s: %v, want %q", edit[1], err, want)
		}
	}
}

// Sites have declared the name that a card had before its id was in the table.
func TestFallbackNamesStillMatch(t *testing.T) {
	for id, c := range map[string]struct {
		gfx             int
		model, fallback string
	}{
		"74b4": {90402, "mi300a", "gfx942_74b4"}, "75a2": {90500, "mi358", "gfx950_75a2"},
		"75b2": {90500, "mi358", "gfx950_75b2"}, "75a8": {90500, "mi350p", "gfx950_75a8"},
	} {
		g := gres.GPU{Vendor: gres.AMD, DeviceID: id, Partition: &gres.Partition{Mode: "DPX"}}
		g.Identify(c.gfx)
		declared := gres.Node{GPUs: []gres.GPU{g}}
		declared.Follow(&gres.Declared{Gres: []gres.Resource{{Name: "gpu", Type: c.fallback + "_dpx", Count: 1}}}, gres.Policy{})
		renamed := gres.Node{GPUs: []gres.GPU{g}}
		renamed.Follow(nil, gres.Policy{Types: map[string]string{c.fallback + "_dpx": "ours"}})
		if g.Model != c.model || declared.GPUs[0].Type != c.fallback+"_dpx" || renamed.GPUs[0].Type != "ours" {
			t.Errorf("%s is %s, declared %s, renamed %s", id, g.Model, declared.GPUs[0].Type, renamed.GPUs[0].Type)
		}
	}
}

func TestOnlyALabelIsAdopted(t *testing.T) {
	for declared, adopted := range map[string]bool{
		"tesla": true, "a10_24gb": true, "NVIDIA-A10": true, "a100": false, "h100": false, "amd": false, "a10_1g.5gb": false, "mig": false,
	} {
		n := gres.Node{GPUs: []gres.GPU{{Vendor: gres.NVIDIA, Model: "a10", DeviceID: "2236"}}}
		n.Follow(&gres.Declared{Gres: []gres.Resource{{Name: "gpu", Type: declared, Count: 1}}}, gres.Policy{})
		if got := n.GPUs[0].Type; (got == declared) != adopted {
			t.Errorf("with %s declared, the type is %s", declared, got)
		}
	}
}

func TestParseRelease(t *testing.T) {
	for version, want := range map[string]gres.Release{
		"24.11": "24.11", "slurm-wlm 22.05.8\n": "22.05", "slurm 26.05.0-0rc1": "26.05", "24": "",
		"24.5": "", "24.13": "", "24.115": "", "new": "",
	} {
		if got, err := gres.ParseRelease(version); got != want || (err == nil) != (want != "") {
			t.Errorf("%q: %q, %v", version, got, err)
		}
	}
}
