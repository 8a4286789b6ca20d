// Package stored owns the four stored nodes, and decides which of them counts:
//
//	node.json      what the hook last wrote in this boot
//	in-use.json    what the running slurmd has read, if the hook has run since
//	last.json      the hook's last good result, from any boot
//	accepted.json  what the admin has recorded as right
package stored

import (
	"slices"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/fileio"
)

// Nodes is the two folders that hold the stored nodes.
type Nodes struct {
	RunDir Dir
	// StateDir outlasts a boot. It is "" where nothing is to be remembered.
	StateDir string
}

// Published is a fragment that the hook has written, and the node that it describes.
type Published struct {
	Node     *gres.Node
	Fragment string
}

// Latest returns the node that the hook wrote in this boot, or else in an earlier one, or nil.
func (n Nodes) Latest() *gres.Node {
	if node := n.RunDir.Node(nil); node != nil {
		return node
	}
	_, node := n.readLast()
	return node
}

// GoodThisBoot returns what is in the run folder, or nil if no run in this boot has put GPUs there.
func (n Nodes) GoodThisBoot() *Published {
	node := n.RunDir.Node(nil)
	file, err := fileio.Read(n.RunDir.Fragment(), fileio.MaxNodeMiB)
	if node == nil || len(node.GPUs) == 0 || err != nil {
		return nil
	}
	return &Published{node, file.Text}
}

// LastGood is GoodThisBoot, or else the result of an earlier boot, or nil.
func (n Nodes) LastGood() *Published {
	if p := n.GoodThisBoot(); p != nil {
		return p
	}
	if l, node := n.readLast(); node != nil {
		return &Published{node, l.Fragment}
	}
	return nil
}

// EverListed returns the GPUs that the hook has listed in this boot, including those that were lost since.
func EverListed(written *gres.Node) []gres.GPU {
	missing := gres.Addresses(written.Missing)
	working := slices.DeleteFunc(slices.Clone(written.GPUs), func(g gres.GPU) bool { return slices.Contains(missing, g.PCI) })
	return append(working, written.Missing...)
}

// Expected returns the GPUs that a node should have: the accepted ones or else those ever listed,
// and in any case those that slurmd is sending jobs to. Either node may be nil.
func Expected(accepted, inUse *gres.Node, policy gres.Policy) []gres.GPU {
	var standing, listed []gres.GPU
	if inUse != nil {
		standing, listed = EverListed(inUse), inUse.GPUs
	}
	if accepted != nil {
		standing = accepted.GPUs
	}
	gpus := slices.DeleteFunc(slices.Clone(standing), policy.Excludes)
	known := gres.Addresses(gpus)
	for _, g := range listed {
		if !slices.Contains(known, g.PCI) {
			gpus = append(gpus, g)
		}
	}
	return gpus
}
