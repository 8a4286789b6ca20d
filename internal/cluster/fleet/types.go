package fleet

import (
	"slices"

	"github.com/gresgen/gresgen/gres"
)

// Types is the GPU types that some nodes have.
type Types []string

// AddNode adds the types of a node's GPUs.
func (t *Types) AddNode(n *gres.Node) {
	for _, g := range n.GPUs {
		t.add(g.Type)
	}
}

func (t *Types) add(gpuType string) {
	if i, known := slices.BinarySearch(*t, gpuType); !known && gpuType != "" {
		*t = slices.Insert(*t, i, gpuType)
	}
}

// CheckTRES finds accounting for a type that no node has. It assumes that the unseen nodes have their declared types.
func (s *Site) CheckTRES(types Types, unseen []string) []gres.Finding {
	if s.Config == nil {
		return nil
	}
	for _, name := range unseen {
		if d := s.Declared[name]; d != nil {
			for _, gpuType := range d.GPUTypes() {
				types.add(gpuType)
			}
		}
	}
	return s.Config.CheckTRES(types)
}
