package stored

import (
	"encoding/json"
	"path/filepath"
	"slices"

	"github.com/gresgen/gresgen/gres"
)

const acceptedName = "accepted.json"

// Accepted reads the admin's record. The cache may be nil; if it is not, the caller must not change the node.
func (n Nodes) Accepted(cache *NodeCache) (*gres.Node, error) {
	return readNode(filepath.Join(n.StateDir, acceptedName), cache)
}

// Accept replaces the admin's record.
func (n Nodes) Accept(record *gres.Node) error {
	data, err := json.MarshalIndent(record, "", "  ")
	if err != nil {
		return err
	}
	return n.writeState(acceptedName, data)
}

// IsFor reports whether a record is the node's own, or a reference for its kind.
func IsFor(record, n *gres.Node) bool {
	if !record.Reference {
		shares := func(g gres.GPU) bool {
			return g.UniqueID != "" && slices.ContainsFunc(record.GPUs, func(was gres.GPU) bool { return was.UniqueID == g.UniqueID })
		}
		// A renamed node is recognised by its GPUs' ids. Some virtual GPUs all have one id, so the whole list must match too.
		sameGPUs := slices.ContainsFunc(n.GPUs, shares) && slices.Equal(gres.Addresses(record.GPUs), gres.Addresses(n.GPUs))
		return record.Name == n.Name || sameGPUs
	}
	isStranger := func(g gres.GPU) bool {
		return !slices.ContainsFunc(record.GPUs, func(was gres.GPU) bool { return was.PCI == g.PCI && was.DeviceID == g.DeviceID })
	}
	// A node of this kind has no GPUs beyond the reference's, and a fault is assumed not to remove most of them.
	found := slices.DeleteFunc(n.All(), isStranger)
	return !slices.ContainsFunc(n.GPUs, isStranger) && 2*len(gres.Addresses(found)) > len(gres.Addresses(record.GPUs))
}
