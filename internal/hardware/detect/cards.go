package detect

import (
	"slices"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/hardware/layout"
	"github.com/gresgen/gresgen/internal/hardware/sysfs"
)

// readCards notes every network card, and returns those that jobs may be given.
func (s *surroundings) readCards(fsys sysfs.FS, bus sysfs.Bus, o Options) []layout.Card {
	var cards []layout.Card
	for _, address := range bus.NICs {
		name, class := sysfs.NICName(fsys, address)
		if name == "" {
			continue
		}
		place, _ := sysfs.ReadPlace(fsys, address)              // An error is harmless, since Slurm is never told where a card is.
		ports, _ := sysfs.ReadPorts(fsys, address, name, class) // health reports a port that cannot be read.
		s.nics = append(s.nics, gres.NIC{Name: name, PCI: address, NUMA: place.NUMA, RDMA: class != "net"})
		s.ports = append(s.ports, ports...)

		// A card without port information, as in the snapshots of gresgen 0.1, is assumed to be up.
		kind := map[string]string{"infiniband": layout.InfiniBand, "cxi": layout.Slingshot, "net": layout.Ethernet}[class]
		card := layout.Card{Place: place, Name: name, Kind: kind, Port: 1, Up: true}
		for i, port := range ports {
			if i == 0 || port.Up && (!card.Up || port.Mbps > card.Mbps) {
				card.Kind, card.Port, card.Mbps, card.Up = port.Kind, port.Number, port.Mbps, port.Up
			}
		}
		if card.Up && (card.Kind == layout.InfiniBand || card.Kind == layout.RoCE) {
			card.Subnet, card.Denied = sysfs.ReadSubnet(fsys, card), sysfs.VerbsDenied(fsys, address)
		}
		cards = append(cards, card)
	}
	var forJobs []layout.Card
	for i, card := range cards {
		s.nics[i].Internal = bus.Has(gres.NVIDIA) && isInternal(fsys, card, cards, o.Previous)
		if o.Cards == nil && !s.nics[i].Internal || slices.Contains(o.Cards, card.Name) {
			forJobs = append(forJobs, card)
		}
	}
	return forJobs
}

// isInternal reports whether a card only manages the NVSwitches of an HGX board.
// That is one InfiniBand device with four functions, where a card for the network has at most two.
func isInternal(fsys sysfs.FS, card layout.Card, all []layout.Card, previous *gres.Node) bool {
	if card.Kind != layout.InfiniBand {
		return false
	}
	if previous != nil && slices.ContainsFunc(previous.NICs, func(n gres.NIC) bool { return n.Internal && n.PCI == card.PCI }) {
		return true
	}
	functions := slices.DeleteFunc(slices.Clone(all), func(c layout.Card) bool {
		return c.Kind != layout.InfiniBand || c.Device() != card.Device() || sysfs.IsVirtual(fsys, c.PCI)
	})
	// Product data is slow to read, so it is read only for a device with several functions.
	marked := func(c layout.Card) bool { return sysfs.ManagesSwitches(fsys, c.PCI) }
	return len(functions) >= 4 || len(functions) > 1 && slices.ContainsFunc(functions, marked)
}
