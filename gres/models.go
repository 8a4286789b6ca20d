package gres

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

type amdModel struct {
	model, product string
	gfx            int
	dies           int // partitions in CPX mode
}

// amdModels is keyed by PCI device id, because product_name is often blank and its spelling varies.
var amdModels = func() map[string]amdModel {
	table := map[string]amdModel{}
	for ids, m := range map[string]amdModel{
		"6860 686c":           {"mi25", "AMD Radeon Instinct MI25", 90000, 0},
		"66a1":                {"mi50", "AMD Instinct MI60 / MI50", 90006, 0},
		"738c 738e":           {"mi100", "AMD Instinct MI100", 90008, 0},
		"740f 7410":           {"mi210", "AMD Instinct MI210", 90010, 0},
		"740c":                {"mi250", "AMD Instinct MI250X / MI250", 90010, 0},
		"7408":                {"mi250x", "AMD Instinct MI250X", 90010, 0},
		"74a0":                {"mi300a", "AMD Instinct MI300A", 90402, 6},
		"74a1 74a9 74b5 74bd": {"mi300x", "AMD Instinct MI300X", 90402, 8},
		"74a2 74a8 74b6 74bc": {"mi308x", "AMD Instinct MI308X", 90402, 4},
		"74a5 74b9":           {"mi325x", "AMD Instinct MI325X", 90402, 8},
		"75a0 75b0":           {"mi350x", "AMD Instinct MI350X", 90500, 8},
		"75a3 75b3":           {"mi355x", "AMD Instinct MI355X", 90500, 8},
		"73a3":                {"w6800", "AMD Radeon Pro W6800", 100300, 0},
		"745e":                {"w7800", "AMD Radeon Pro W7800", 110000, 0},
		"7448 744a 744b":      {"w7900", "AMD Radeon Pro W7900", 110000, 0},
	} {
		for id := range strings.FieldsSeq(ids) {
			table[id] = m
		}
	}
	return table
}()

// KFD has no flag for integrated graphics; these are the gfx targets of AMD's APUs, MI300A apart.
var integratedTargets = []int{70000, 80001, 90002, 90009, 90012, 100103, 100303, 100305, 100306, 100307, 110003}

// nvidiaModels names the data-centre cards even while the driver says "Model: Unknown".
var nvidiaModels = map[string]string{
	"1db1": "v100", "1db4": "v100", "1db5": "v100", "1db6": "v100", "1eb8": "t4",
	"20b0": "a100", "20b2": "a100", "20b5": "a100", "20f1": "a100", "20b7": "a30", "2235": "a40", "2236": "a10",
	"2321": "h100", "2330": "h100", "2331": "h100", "2335": "h200", "26b5": "l40", "26b9": "l40s", "27b8": "l4",
}

// Identify sets Model, and what else the device id tells, from Vendor, DeviceID, Name and ComputeUnits.
// gfxTarget is KFD's gfx_target_version, or 0. It reports whether the device id is a known discrete GPU.
func (g *GPU) Identify(gfxTarget int) (known bool) {
	if g.Vendor == NVIDIA {
		model, known := nvidiaModels[g.DeviceID]
		g.Model = cmp.Or(model, shortNVIDIAName(g.Name), strings.TrimSuffix("nvidia_"+g.DeviceID, "_"))
		return known
	}
	m, known := amdModels[g.DeviceID]
	if gfx := cmp.Or(gfxTarget, m.gfx); gfx > 0 {
		g.Arch = fmt.Sprintf("gfx%d%x%x", gfx/10000, gfx/100%100, gfx%100)
	}
	g.Name = cmp.Or(g.Name, m.product)
	g.Model = cmp.Or(m.model, cmp.Or(g.Arch, "amd")+"_"+g.DeviceID)
	g.Integrated = !known && (slices.Contains(integratedTargets, gfxTarget) || gfxTarget/100 == 1105)
	switch { // Two products share each of these ids.
	case g.DeviceID == "740c" && g.ComputeUnits >= 110:
		g.Model = "mi250x"
	case g.DeviceID == "66a1" && g.ComputeUnits >= 64:
		g.Model = "mi60"
	}
	return known
}

// Partitions is the number of partitions that g's package should have in its mode, or 0 if unknown.
func (g GPU) Partitions() int {
	if g.Mode() == "CPX" {
		return amdModels[g.DeviceID].dies
	}
	return slices.Index([]string{"SPX", "DPX", "TPX", "QPX"}, g.Mode()) + 1
}

// shortNVIDIAName turns "NVIDIA H100 80GB HBM3" into h100 and "NVIDIA RTX A6000" into rtx_a6000.
func shortNVIDIAName(product string) string {
	var kept []string
	numbered := false
	for _, word := range strings.FieldsFunc(strings.ToLower(product), func(r rune) bool { return !isAlnum(r) }) {
		switch {
		case slices.Contains([]string{"nvidia", "tesla", "geforce", "unknown"}, word):
		case !numbered || slices.Contains([]string{"ti", "super", "ada"}, word):
			kept = append(kept, word)
			numbered = numbered || strings.ContainsAny(word, "0123456789")
		}
	}
	name := strings.Join(kept, "_")
	if name != "" && name[0] <= '9' {
		name = "nvidia_" + name // Slurm would read a leading digit as a count.
	}
	return name[:min(len(name), 32)]
}
