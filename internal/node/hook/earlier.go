package hook

import (
	"slices"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/hardware/detect"
)

// holds reports whether nothing that detection could read contradicts the earlier GPUs, their files or their order.
func holds(earlier, now *gres.Node) bool {
	all := now.All()
	for _, g := range earlier.GPUs {
		same := func(other gres.GPU) bool {
			inPlace := other.RuntimeIndex == g.RuntimeIndex || slices.ContainsFunc(all, isUnreadable)
			return slices.Equal(other.Files, g.Files) && !other.Omitted.Failed() && other.Mode() == g.Mode() && inPlace
		}
		if !detect.Unreadable(now, g.PCI) && !slices.ContainsFunc(gres.At(all, g.PCI), same) {
			return false
		}
	}
	return true
}

func isUnreadable(g gres.GPU) bool { return g.Omitted == gres.OmitUnreadable }

// losses returns the entries of before whose GPU has since failed, vanished or lost a partition.
func losses(before []gres.GPU, now *gres.Node, p gres.Policy) []gres.GPU {
	var lost []gres.GPU
	all := now.All()
	for _, pci := range gres.Addresses(before) {
		was, is := gres.At(before, pci), gres.At(all, pci)
		failed := len(is) == 0 || slices.ContainsFunc(is, func(g gres.GPU) bool { return g.Omitted.Failed() }) ||
			len(is) < len(was) && is[0].Omitted == "" && was[0].MIG == nil && is[0].Mode() == was[0].Mode()
		if failed && !p.Excludes(was[0]) {
			lost = append(lost, was...)
		}
	}
	for i := range lost {
		lost[i].Links = nil // They refer to the old list.
	}
	return lost
}
