package layout

import (
	"fmt"
	"strings"
	"testing"
)

func TestCardsAreDealt(t *testing.T) {
	under := func(numa int, route ...string) Place { return Place{NUMA: numa, Route: route} }
	card := func(name, kind string, mbps int, place Place) Card {
		place.PCI = strings.TrimSuffix(name, "'") + ".0" // a' is the second port of a.
		return Card{Place: place, Name: name, Kind: kind, Mbps: mbps, Up: mbps > 0}
	}
	near, beside, far := under(0, "host", "port", "switch"), under(0, "host", "other"), under(2, "host2")
	for want, cards := range map[string][]Card{
		"[a] [b]":     {card("a", InfiniBand, 200, near), card("b", InfiniBand, 200, near), card("c", InfiniBand, 200, beside)},
		"[a c] [b d]": {card("a", RoCE, 200, near), card("b", RoCE, 200, near), card("c", RoCE, 200, near), card("d", RoCE, 200, near)},
		"[]a []a":     {card("a", InfiniBand, 0, near), card("storage", InfiniBand, 200, far)},
		"[]b []b":     {card("b", InfiniBand, 0, near), card("storage", RoCE, 200, beside)},
		"[b]a [b]":    {card("a", InfiniBand, 0, near), card("b", InfiniBand, 200, near), card("storage", InfiniBand, 200, near)},
		"[a'] [a']":   {card("a", InfiniBand, 0, near), card("a'", InfiniBand, 200, near)},
		"[c] [c]":     {card("unused", RoCE, 0, near), card("c", InfiniBand, 200, far)},
		"[ib] [ib]": {card("eth", Ethernet, 400, near), card("roce", RoCE, 25, near),
			card("slow", InfiniBand, 40, near), card("ib", InfiniBand, 200, far)},
		"[]down []down": {card("eth", Ethernet, 10, near), card("down", Slingshot, 0, near)},
		"[eth] [eth]":   {card("bmc", Ethernet, 1, near), card("eth", Ethernet, 100, far)},
	} {
		first, second := near, near
		first.PCI, second.PCI = "1", "2"
		assigned := Layout{}.AssignCards([]Place{first, second}, cards)
		show := func(d Assignment) string {
			var names []string
			for _, c := range d.Cards {
				names = append(names, c.Name)
			}
			return fmt.Sprint(names, d.Down)
		}
		if got := show(assigned["1"]) + " " + show(assigned["2"]); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
