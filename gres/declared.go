package gres

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
)

// Declared is what the site's Slurm configuration says about a node.
type Declared struct {
	// Position is the node's line; File is "controller" when scontrol gave the answer.
	Position
	// Listed is false for a node that Slurm does not know, such as a new dynamic one.
	Listed     bool       `json:"listed"`
	Geometry   Geometry   `json:"geometry,omitzero"`
	RealMemory int        `json:"real_memory,omitempty"`
	Gres       []Resource `json:"gres,omitempty"`
	// SocketUnit is "numa" or "l3" where SlurmdParameters makes those the sockets.
	SocketUnit string `json:"socket_unit,omitempty"`
	// ConfigOverrides is set if Slurm uses the declared processors and memory, whatever the node really has.
	ConfigOverrides bool `json:"config_overrides,omitempty"`
	// MemoryPercent is the percentage of RealMemory that the node must have to be valid. 0 means 100.
	MemoryPercent float64 `json:"memory_percent,omitempty"`
	// AutoDetect is the value, other than off, of a NodeName line in gres.conf that covers the node.
	AutoDetect string `json:"autodetect,omitempty"`
	// GresConfUnread is set when gres.conf could not be read, so AutoDetect is unknown.
	GresConfUnread bool `json:"gres_conf_unread,omitempty"`
}

// Resource is one item of Gres=, such as gpu:mi250x:8.
type Resource struct {
	Name  string `json:"name"`
	Type  string `json:"type,omitempty"`
	Count int    `json:"count"`
}

// Resources writes the value of Gres=.
func Resources(list []Resource) string {
	items := make([]string, len(list))
	for i, r := range list {
		items[i] = r.Name + ":"
		if r.Type != "" {
			items[i] += r.Type + ":"
		}
		items[i] += strconv.Itoa(r.Count)
	}
	return strings.Join(items, ",")
}

// Total counts the resources of one name, of every type.
func Total(list []Resource, name string) int {
	total := 0
	for _, r := range list {
		if r.Name == name {
			total += r.Count
		}
	}
	return total
}

// GPUTypes returns the declared GPU types, in their order. It is empty for an untyped Gres=.
func (d *Declared) GPUTypes() []string {
	var types []string
	for _, r := range d.Gres {
		if r.Name == "gpu" && r.Type != "" && !slices.Contains(types, r.Type) {
			types = append(types, r.Type)
		}
	}
	return types
}

// CompareTypes orders two GPUs as Slurm does when it regroups gres.conf's lines by the order of Gres=.
// Types that are not declared, which Slurm drops, come last.
func (d *Declared) CompareTypes(a, b string) int {
	types := d.GPUTypes()
	place := func(gpuType string) int {
		if i := slices.Index(types, gpuType); i >= 0 {
			return i
		}
		return len(types)
	}
	return cmp.Compare(place(a), place(b))
}
