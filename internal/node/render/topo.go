package render

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/ranges"
)

// card is a physical GPU: one of a node's GPUs, or several partitions or instances.
type card struct {
	gres.GPU
	indexes []int
}

func cards(n *gres.Node) []card {
	var list []card
	for i, g := range n.GPUs {
		place := slices.IndexFunc(list, func(c card) bool { return c.PCI == g.PCI })
		if place < 0 {
			place, list = len(list), append(list, card{GPU: g})
		}
		list[place].indexes = append(list[place].indexes, i)
	}
	return list
}

func (c card) title() string { return "GPU" + ranges.Format(c.indexes) }

// linksTo returns the number of links to another card, or -1 if unknown.
func (c card) linksTo(other card) int {
	if c.Links == nil {
		return -1
	}
	return c.Links[other.indexes[0]]
}

// Topo is the link matrix, with each GPU's NUMA node, cores and network card.
func (s Style) Topo(n *gres.Node) string {
	list := cards(n)
	if len(list) == 0 {
		return n.Name + " has no GPUs.\n"
	}
	header := []string{"GPU"}
	for _, c := range list {
		header = append(header, ranges.Format(c.indexes))
	}
	rows := [][]string{append(header, "PCI", "TYPE", "NUMA", "CORES", "NIC")}
	legend := "Numbers count direct XGMI links or NVLinks; . means none"
	for _, c := range list {
		row := []string{ranges.Format(c.indexes)}
		for _, peer := range list {
			count := c.linksTo(peer)
			if peer.PCI == c.PCI {
				row = append(row, "X")
			} else {
				row = append(row, cmp.Or(map[int]string{-1: "?", 0: "."}[count], strconv.Itoa(count)))
			}
		}
		var types []string
		for _, i := range c.indexes {
			types = append(types, n.GPUs[i].Type)
		}
		rows = append(rows, append(row, c.PCI, strings.Join(slices.Compact(types), ","), Known(c.NUMA, 0, ""), c.LocalCores, c.NIC))
	}
	if slices.ContainsFunc(list, func(c card) bool { return c.Links == nil }) {
		legend += ", and ? means unknown"
	}
	if len(list) < len(n.GPUs) {
		legend += ".\nThe partitions or MIG instances of one GPU share a row"
	}
	return s.Heading(n.Name) + Table(rows) + "\n" + legend + ".\n"
}
