package signal

import (
	"cmp"
	"slices"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/hardware/detect"
	"github.com/gresgen/gresgen/internal/hardware/layout"
)

// ports compares the network ports with the accepted record, since ports without a cable are down on healthy nodes.
type ports struct{ alreadyRead }

func (ports) Faults() map[string]Nature {
	return map[string]Nature{codes.PortDown: external, codes.PortSlow: external}
}

func (ports) Judge(p *Pass) {
	const remedy = "check the cable and the switch; if the change is intended, run `gresgen accept`"
	for _, card := range p.Vitals.Cards {
		if card.Err != nil {
			p.add(finding(gres.Warning, codes.Unreadable, card.PCI, "if this lasts, look at `dmesg`",
				"cannot read the state of %s: %v", card.Name, card.Err))
		}
	}
	for _, was := range cmp.Or(p.Accepted, &gres.Node{}).Ports {
		if !was.Up || was.Kind == layout.Ethernet || p.Err != nil {
			continue
		}
		card, severity := p.card(was.PCI), faultIf(p.DrainNetwork)
		i := slices.IndexFunc(card.Ports, func(port gres.Port) bool { return port.Number == was.Number })
		switch name := cmp.Or(card.Name, was.NIC); {
		case i < 0 && (card.Err != nil || detect.Unreadable(p.Node, was.PCI)):
		case i < 0:
			p.add(finding(severity, codes.PortDown, was.PCI, remedy, "%s port %d is gone", name, was.Number))
		case !card.Ports[i].Up:
			p.add(finding(severity, codes.PortDown, was.PCI, remedy, "%s port %d is down", name, was.Number))
		case card.Ports[i].Mbps > 0 && card.Ports[i].Mbps < was.Mbps:
			p.add(finding(severity, codes.PortSlow, was.PCI, remedy,
				"%s port %d runs at %g of %g Gb/s", name, was.Number, float64(card.Ports[i].Mbps)/1000, float64(was.Mbps)/1000))
		}
	}
}

func (ports) WhyNotOver(p *Pass, f Fault) string {
	card := p.card(f.Device)
	someDown := slices.ContainsFunc(card.Ports, func(port gres.Port) bool { return !port.Up })
	switch {
	case card.Err != nil || len(card.Ports) == 0:
		return "the card's ports cannot be read"
	case p.Accepted == nil && (f.Code == codes.PortSlow || someDown): // Only the accepted record says which ports were in use.
		return "there is no accepted record to compare the ports with"
	}
	return ""
}

// card returns the network card at an address, or an empty one.
func (p *Pass) card(pci string) detect.Card {
	if i := slices.IndexFunc(p.Vitals.Cards, func(c detect.Card) bool { return c.PCI == pci }); i >= 0 {
		return p.Vitals.Cards[i]
	}
	return detect.Card{}
}
