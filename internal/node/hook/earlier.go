package hook

import (
	"slices"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/hardware/detect"
)

// stillMatches reports whether the earlier GPUs still have the same files and order. A GPU that could not be read counts as unchanged.
func stillMatches(earlier, now *gres.Node) bool {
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

// lostGPUs returns the entries of before whose GPU has since failed, vanished or lost a partition.
func lostGPUs(before []gres.GPU, now *gres.Node, p gres.Policy) []gres.GPU {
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
		lost[i].Links = nil // The Links refer to the old list.
	}
	return lost
}
