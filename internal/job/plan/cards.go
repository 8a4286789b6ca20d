package plan

import (
	"slices"

	"github.com/gresgen/gresgen/internal/hardware/layout"
)

// giveCards gives each rank one network card for each of its GPUs. The ranks on one GPU divide its cards between them.
func giveCards(l layout.Layout, ranks []Rank) {
	addresses := func(r Rank) []string {
		var list []string
		for _, g := range r.GPUs {
			if !slices.Contains(list, g.PCI) {
				list = append(list, g.PCI)
			}
		}
		return list
	}
	users, served := map[string]int{}, map[string]int{}
	for _, r := range ranks {
		for _, address := range addresses(r) {
			users[address]++
		}
	}
	for i := range ranks {
		r := &ranks[i]
		for _, address := range addresses(*r) {
			cards := l.Cards[address].Cards
			if len(cards) == 0 {
				continue
			}
			card := cards[served[address]*len(cards)/users[address]]
			served[address]++
			if !slices.Contains(r.CardNames(), card.Name) {
				r.Cards = append(r.Cards, card)
			}
		}
	}
}
