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
	// AutoDetect is the value, other than off, of a NodeName line in gres.conf that covers the node.
	AutoDetect string `json:"autodetect,omitempty"`
	// GresConfUnread is set when gres.conf was out of reach, so that AutoDetect is unknown.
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
func (d *Declared) CompareTypes(a, b string) int {
	types := d.GPUTypes()
	return cmp.Compare(slices.Index(types, a), slices.Index(types, b))
}

// TypeOf returns the declared type that means g, in the site's spelling, or "".
// Like Slurm's AutoDetect it accepts any part of the product name, and prefers the longest.
func (d *Declared) TypeOf(g GPU) string {
	names := []string{string(g.Vendor) + "_" + g.DefaultType(), "0x" + g.DeviceID}
	model, _ := g.tableModel()
	for _, product := range []string{g.Name, model.Product} {
		names = append(names, strings.ToLower(strings.ReplaceAll(product, " ", "_"))+g.variant())
	}
	best, bestRank := "", 0
	for _, declared := range d.GPUTypes() {
		lower := strings.ToLower(declared)
		matches := declared == g.Type || slices.ContainsFunc(names, func(name string) bool { return strings.Contains(name, lower) })
		if !matches || !IsWord(declared) {
			continue
		}
		rank := len(declared)
		switch {
		case declared == g.Type || lower == g.DefaultType():
			rank += 2 * maxWord
		case g.variant() != "" && strings.Contains(lower, g.variant()[1:]):
			rank += maxWord // For a slice, 3g.20gb beats nvidia_a100.
		}
		if rank > bestRank {
			best, bestRank = declared, rank
		}
	}
	return best
}
