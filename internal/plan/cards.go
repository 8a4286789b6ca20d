package plan

import (
	"cmp"
	"slices"
)

// Place is where a PCI function sits.
type Place struct {
	PCI  string
	NUMA int
	// Route leads from the host bridge to the function.
	Route []string
}

// Card is a network card, with the best of its ports.
type Card struct {
	Place
	Name string
	// Kind is that of [github.com/gresgen/gresgen/gres.Port].
	Kind       string
	Port, Mbps int
	Up         bool
}

// The kinds of card.
const (
	InfiniBand = "infiniband"
	Slingshot  = "slingshot"
	RoCE       = "roce"
	Ethernet   = "ethernet"
)

// DealCards returns the cards of each GPU, by its address. A GPU's first card is its own; any others are as near, and nobody's.
// It is given all of the node's GPUs, so that two jobs on one node take different cards.
func (l Layout) DealCards(gpus []Place, cards []Card) map[string][]Card {
	cards = fast(cards)
	dealt := map[string][]Card{}
	if len(cards) == 0 {
		return dealt
	}
	groups := l.ties(gpus, cards)
	load := make([]int, len(cards))
	for _, t := range groups {
		var picks []int
		for range t.gpus {
			pick := slices.MinFunc(t.cards, func(a, b int) int { return cmp.Compare(load[a], load[b]) })
			picks = append(picks, pick)
			load[pick]++
		}
		slices.Sort(picks) // Neighbours share, as they do a GPU.
		for i, address := range t.gpus {
			dealt[address] = []Card{cards[picks[i]]}
		}
	}
	for _, t := range groups {
		idle := slices.DeleteFunc(t.cards, func(card int) bool { return load[card] > 0 })
		for i, card := range idle {
			address := t.gpus[i%len(t.gpus)]
			dealt[address] = append(dealt[address], cards[card])
			load[card]++
		}
	}
	return dealt
}

// fast returns the cards that jobs' traffic is meant for, and that are up.
// They are of one kind, since a rank on InfiniBand cannot reach one on RoCE.
func fast(cards []Card) []Card {
	const usualMbps = 100_000
	rate := func(c Card) int { return cmp.Or(c.Mbps, usualMbps) }
	hasRDMA := slices.ContainsFunc(cards, func(c Card) bool { return c.Kind != Ethernet })
	cards = slices.DeleteFunc(slices.Clone(cards), func(c Card) bool { return !c.Up || hasRDMA && c.Kind == Ethernet })
	total, fastest := map[string]int{}, map[string]int{}
	for _, c := range cards {
		total[c.Kind] += rate(c)
		fastest[c.Kind] = max(fastest[c.Kind], rate(c))
	}
	kind := slices.MaxFunc([]string{Slingshot, InfiniBand, RoCE, Ethernet}, func(a, b string) int { return cmp.Compare(total[a], total[b]) })
	return slices.DeleteFunc(cards, func(c Card) bool { return c.Kind != kind || c.Mbps > 0 && 2*c.Mbps < fastest[kind] })
}

// tie is the GPUs to which the same cards are equally near.
type tie struct {
	gpus     []string
	cards    []int
	nearness []int
}

// ties puts first those who are nearest to their cards, and then those with the least choice.
func (l Layout) ties(gpus []Place, cards []Card) []*tie {
	var groups []*tie
	for _, g := range gpus {
		own := &tie{}
		for i, card := range cards {
			nearness := l.nearness(g, card)
			switch slices.Compare(nearness, own.nearness) {
			case 1:
				own.cards, own.nearness = []int{i}, nearness
			case 0:
				own.cards = append(own.cards, i)
			}
		}
		i := slices.IndexFunc(groups, func(t *tie) bool { return slices.Equal(t.cards, own.cards) && slices.Equal(t.nearness, own.nearness) })
		if i < 0 {
			i, groups = len(groups), append(groups, own)
		}
		groups[i].gpus = append(groups[i].gpus, g.PCI)
	}
	slices.SortStableFunc(groups, func(a, b *tie) int {
		return cmp.Or(slices.Compare(b.nearness, a.nearness), cmp.Compare(len(a.cards), len(b.cards)))
	})
	return groups
}

// nearness is greater for a better card: by shared PCI bridges, NUMA distance, a shared host bridge, and then rate.
func (l Layout) nearness(g Place, card Card) []int {
	shared := 0
	for shared < min(len(g.Route), len(card.Route)) && g.Route[shared] == card.Route[shared] {
		shared++
	}
	return []int{max(shared-1, 0), -l.distance(g.NUMA, card.NUMA), min(shared, 1), card.Mbps}
}

// giveCards gives each rank a card of each of its GPUs. The ranks on one GPU divide its cards between them.
func (l Layout) giveCards(ranks []Rank) {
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
			cards := l.Cards[address]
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
