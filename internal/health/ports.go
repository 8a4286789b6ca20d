package health

import (
	"cmp"
	"slices"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/hardware/detect"
)

// assessCards compares the network ports with the accepted record, since ports that were never cabled are down on healthy nodes.
func assessCards(o *observation, rules Rules) []gres.Finding {
	var findings []gres.Finding
	for _, card := range o.readings.Cards {
		out := verdicts{device: card.PCI}
		out.width(card.Name, card.Width)
		if card.Err != nil {
			out.add(gres.Warning, codes.Unreadable, "if this lasts, look at `dmesg`", "cannot tell the state of %s: %v", card.Name, card.Err)
		}
		findings = append(findings, out.findings...)
	}
	for _, was := range cmp.Or(o.accepted, &gres.Node{}).Ports {
		if !was.Up || was.Kind == "ethernet" || o.lookErr != nil {
			continue
		}
		const remedy = "check the cable and the switch; if that is as it should be, run `gresgen accept`"
		out, severity := verdicts{device: was.PCI}, faultIf(rules.DrainNetwork)
		card := o.card(was.PCI)
		i := slices.IndexFunc(card.Ports, func(p gres.Port) bool { return p.Number == was.Number })
		switch name := cmp.Or(card.Name, was.NIC); {
		case i < 0 && (card.Err != nil || detect.Unreadable(o.now, was.PCI)):
		case i < 0:
			out.add(severity, codes.PortDown, remedy, "%s port %d is gone", name, was.Number)
		case !card.Ports[i].Up:
			out.add(severity, codes.PortDown, remedy, "%s port %d is down", name, was.Number)
		case card.Ports[i].Mbps > 0 && card.Ports[i].Mbps < was.Mbps:
			out.add(severity, codes.PortSlow, remedy, "%s port %d runs at %g of %g Gb/s", name, was.Number, float64(card.Ports[i].Mbps)/1000, float64(was.Mbps)/1000)
		}
		findings = append(findings, out.findings...)
	}
	return findings
}

// card returns the network card at an address, or an empty one.
func (o *observation) card(pci string) detect.Card {
	if i := slices.IndexFunc(o.readings.Cards, func(c detect.Card) bool { return c.PCI == pci }); i >= 0 {
		return o.readings.Cards[i]
	}
	return detect.Card{}
}
