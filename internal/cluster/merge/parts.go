package merge

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/wording"
)

// part is one property of a port or GPU, which identical nodes should share.
type part struct{ name, value string }

// portsOf leaves out plain Ethernet, whose spare ports are up on one node and down on the next.
func portsOf(n *gres.Node) []part {
	var parts []part
	for _, p := range n.Ports {
		state := "up"
		switch {
		case p.Kind == "ethernet":
			continue
		case !p.Up:
			state = "down"
		case p.Mbps > 0:
			state = fmt.Sprintf("at %g Gb/s", float64(p.Mbps)/1000)
		}
		parts = append(parts, part{fmt.Sprintf("%s/%d", p.NIC, p.Number), p.Kind + " " + state})
	}
	return parts
}

func lanesOf(n *gres.Node) []part {
	return ofGPUs(n, func(g gres.GPU) string {
		if g.Lanes == 0 {
			return ""
		}
		return "x" + strconv.Itoa(g.Lanes)
	})
}

func vbiosOf(n *gres.Node) []part { return ofGPUs(n, func(g gres.GPU) string { return g.VBIOS }) }

// ofGPUs has a part for each PCI address whose value is known.
func ofGPUs(n *gres.Node, value func(gres.GPU) string) []part {
	var parts []part
	for _, g := range n.GPUs {
		if p := (part{g.PCI, value(g)}); p.value != "" && !slices.Contains(parts, p) {
			parts = append(parts, p)
		}
	}
	return parts
}

func values(parts []part) []string {
	list := make([]string, len(parts))
	for i, p := range parts {
		list[i] = p.value
	}
	slices.Sort(list)
	return list
}

// tally counts the parts of each value.
func tally(parts []part) string { return wording.Printable(wording.Tally(values(parts))) }

// valuesOf lists each value once, so that a missing GPU is not reported as a second difference.
func valuesOf(parts []part) string {
	if len(parts) == 0 {
		return ""
	}
	return distinct(values(parts))
}

// oddParts names the parts that have a value which a typical node has nowhere.
func oddParts(have, typical []part) []string {
	usual := values(typical)
	var odd []string
	for _, p := range have {
		if !slices.Contains(usual, p.value) {
			odd = append(odd, p.name+" "+p.value)
		}
	}
	return odd
}

func cardsOf(n *gres.Node) string {
	rdma := 0
	for _, nic := range n.NICs {
		if nic.RDMA {
			rdma++
		}
	}
	return fmt.Sprintf("%d with RDMA and %d without", rdma, len(n.NICs)-rdma)
}

func bandwidth(n *gres.Node) (mbps int) {
	for _, p := range n.Ports {
		if p.Up {
			mbps += max(p.Mbps, 1)
		}
	}
	return mbps
}

func laneCount(n *gres.Node) (lanes int) {
	for _, g := range n.GPUs {
		lanes += g.Lanes
	}
	return lanes
}
