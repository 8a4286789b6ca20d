package render

import (
	"slices"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/hardware/layout"
	"github.com/gresgen/gresgen/internal/ranges"
)

// Topology is the JSON of `gresgen topo`.
type Topology struct {
	NUMA []topoNUMA `json:"numa"`
	GPUs []topoGPU  `json:"gpus"`
	NICs []topoNIC  `json:"nics"`
}

type topoNUMA struct {
	gres.NUMANode
	CPUs string `json:"cpus"`
}

type topoGPU struct {
	Index int    `json:"index"`
	PCI   string `json:"pci"`
	Type  string `json:"type"`
	NUMA  int    `json:"numa"`
	Cores string `json:"cores"`
	NIC   string `json:"nic"`
	Links []int  `json:"links"` // null if unknown
}

type topoNIC struct {
	gres.NIC
	Ports []gres.Port `json:"ports"`
}

// NewTopology describes a node.
func NewTopology(n *gres.Node, l layout.Layout) Topology {
	t := Topology{NUMA: []topoNUMA{}, GPUs: []topoGPU{}, NICs: []topoNIC{}}
	for _, numa := range n.CPU.NUMA {
		cores := slices.DeleteFunc(slices.Clone(l.Cores), func(c layout.Core) bool { return c.NUMA != numa.ID })
		t.NUMA = append(t.NUMA, topoNUMA{numa, ranges.Format(layout.Layout{Cores: cores}.CPUs())})
	}
	for i, g := range n.GPUs {
		t.GPUs = append(t.GPUs, topoGPU{i, g.PCI, g.Type, g.NUMA, g.LocalCores, g.NIC, g.Links})
	}
	for _, nic := range n.NICs {
		t.NICs = append(t.NICs, topoNIC{nic, portsOf(n, nic)})
	}
	return t
}

func portsOf(n *gres.Node, nic gres.NIC) []gres.Port {
	return slices.DeleteFunc(append([]gres.Port{}, n.Ports...), func(p gres.Port) bool { return p.PCI != nic.PCI })
}

// isDown reports whether a card has ports, none of which is up.
func isDown(n *gres.Node, nic gres.NIC) bool {
	ports := portsOf(n, nic)
	return len(ports) > 0 && !slices.ContainsFunc(ports, func(p gres.Port) bool { return p.Up })
}
