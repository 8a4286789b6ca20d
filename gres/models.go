package gres

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/gresgen/gresgen/internal/vendors"
)

// KFD has no flag for integrated graphics; these are the gfx targets of AMD's APUs, except MI300A.
var integratedTargets = []int{70000, 80001, 90002, 90009, 90012, 100103, 100303, 100305, 100306, 100307, 110003}

// Identify sets Model, Arch, Integrated and a missing Name, from Vendor, DeviceID, Name and ComputeUnits.
// gfxTarget is KFD's gfx_target_version, or 0. It reports whether the device id is a known discrete GPU.
func (g *GPU) Identify(gfxTarget int) (known bool) {
	m, known := g.tableModel()
	if gfx := cmp.Or(gfxTarget, m.GFX); gfx > 0 {
		g.Arch = fmt.Sprintf("gfx%d%x%x", gfx/10000, gfx/100%100, gfx%100)
	}
	g.Name = cmp.Or(g.Name, m.Product)
	g.Model = cmp.Or(m.Name, g.fallbackModel())
	g.Integrated = !known && (slices.Contains(integratedTargets, gfxTarget) || gfxTarget/100 == 1105)
	switch { // Each of these device ids is shared by two products.
	case g.Model == "mi250" && g.ComputeUnits >= 110:
		g.Model = "mi250x"
	case g.Model == "mi50" && g.ComputeUnits >= 64:
		g.Model = "mi60"
	}
	return known
}

func (g GPU) tableModel() (vendors.Model, bool) {
	m, known := vendors.Named(cmp.Or(g.Vendor, AMD)).Models[g.DeviceID]
	return m, known
}

// fallbackModel is the name that g has when the table lacks its device id.
func (g GPU) fallbackModel() string {
	if g.Vendor == NVIDIA { // Only this driver has a product name for every card.
		return cmp.Or(shortNVIDIAName(g.Name), strings.TrimSuffix("nvidia_"+g.DeviceID, "_"))
	}
	return cmp.Or(g.Arch, string(g.Vendor), string(AMD)) + "_" + g.DeviceID
}

// Partitions is the number of partitions that g's package should have in its mode, or 0 if unknown.
func (g GPU) Partitions() int {
	if g.Mode() == "CPX" {
		m, _ := g.tableModel()
		return m.Dies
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
