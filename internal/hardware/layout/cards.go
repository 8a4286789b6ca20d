package layout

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
	// Subnet is equal for cards that reach each other without a router. It is "" if the kernel does not report it.
	Subnet string
	// Denied is set if this process cannot open the card, as in a container that lacks /dev/infiniband.
	Denied bool
}

// The kinds of card.
const (
	InfiniBand = "infiniband"
	Slingshot  = "slingshot"
	RoCE       = "roce"
	EFA        = "efa"
	IWARP      = "iwarp"
	Ethernet   = "ethernet"
)

// Device returns the card's PCI address without the function.
func (p Place) Device() string { return p.PCI[:max(len(p.PCI)-len(".0"), 0)] }

// Assignment is the network cards of one GPU.
type Assignment struct {
	// Cards are up. The first is the GPU's own; any others are as near, and no other GPU's.
	Cards []Card
	// Down names the card that the GPU would have if it were up. Cards then holds another GPU's card, or none.
	Down string
}

// AssignCards returns the cards of each GPU, by its address.
// It is given all of the node's GPUs, so that two jobs on one node take different cards.
func (l Layout) AssignCards(gpus []Place, cards []Card) map[string]Assignment {
	assigned := map[string]Assignment{}
	cards = forJobs(cards)
	if len(cards) == 0 {
		return assigned
	}
	// Cards that are down are assigned too. Otherwise their GPUs would take the next nearest, which may be the storage fabric's.
	owned := l.assignAll(gpus, cards)
	var inUse []Card
	for _, g := range gpus {
		if own := owned[g.PCI][0]; own.Up {
			inUse = append(inUse, own)
		}
	}
	for _, g := range gpus {
		own := owned[g.PCI][0]
		up := slices.DeleteFunc(owned[g.PCI], func(c Card) bool { return !c.Up })
		if own.Up {
			assigned[g.PCI] = Assignment{Cards: up}
			continue
		}
		d := Assignment{Down: own.Name}
		if len(inUse) > 0 {
			shared := l.cardToShare(g, inUse)
			// If the GPU has a nearer spare card, which may be just as good, assign none and let the network library choose.
			if len(up) == 0 || slices.Compare(l.nearness(g, shared), l.nearness(g, up[0])) >= 0 {
				d.Cards, inUse = []Card{shared}, append(inUse, shared)
			}
		}
		assigned[g.PCI] = d
	}
	return assigned
}

// cardToShare returns the nearest and then least used of the cards in use, which lists a card once for each of its GPUs.
func (l Layout) cardToShare(g Place, inUse []Card) Card {
	load := map[string]int{}
	for _, card := range inUse {
		load[card.Name]++
	}
	return slices.MaxFunc(inUse, func(a, b Card) int {
		return cmp.Or(slices.Compare(l.nearness(g, a), l.nearness(g, b)), cmp.Compare(load[b.Name], load[a.Name]))
	})
}

// assignAll gives each GPU one of its nearest cards, and then shares out those that are left.
func (l Layout) assignAll(gpus []Place, cards []Card) map[string][]Card {
	assigned := map[string][]Card{}
	groups := l.ties(gpus, cards)
	load := make([]int, len(cards))
	for _, t := range groups {
		var picks []int
		for range t.gpus {
			pick := slices.MinFunc(t.cards, func(a, b int) int { return cmp.Compare(load[a], load[b]) })
			picks = append(picks, pick)
			load[pick]++
		}
		slices.Sort(picks) // If GPUs must share a card, neighbours do.
		for i, address := range t.gpus {
			assigned[address] = []Card{cards[picks[i]]}
		}
	}
	for _, t := range groups {
		idle := slices.DeleteFunc(t.cards, func(card int) bool { return load[card] > 0 })
		for i, card := range idle {
			address := t.gpus[i%len(t.gpus)]
			assigned[address] = append(assigned[address], cards[card])
			load[card]++
		}
	}
	return assigned
}

// forJobs returns the cards that jobs' traffic is meant for, whether they are up or down.
// Those that are up are of one kind, since a rank on InfiniBand cannot reach one on RoCE.
func forJobs(cards []Card) []Card {
	const usualMbps = 100_000
	hasRDMA := slices.ContainsFunc(cards, func(c Card) bool { return c.Kind != Ethernet })
	total, fastest, cabled := map[string]int{}, map[string]int{}, map[string]bool{}
	for _, c := range cards {
		if c.Up && (c.Kind != Ethernet || !hasRDMA) {
			total[c.Kind] += cmp.Or(c.Mbps, usualMbps)
			fastest[c.Kind] = max(fastest[c.Kind], c.Mbps)
			cabled[c.Device()] = true
		}
	}
	kinds := []string{Slingshot, InfiniBand, RoCE, EFA, IWARP, Ethernet}
	kind := slices.MaxFunc(kinds, func(a, b string) int { return cmp.Compare(total[a], total[b]) })
	var chosen []Card
	for _, c := range cards {
		switch {
		case c.Up && c.Kind == kind && (c.Mbps == 0 || 2*c.Mbps >= fastest[kind]):
			chosen = append(chosen, c)
		case c.Up || c.Kind == Ethernet || cabled[c.Device()]: // The second port of a card often has no cable.
		case c.Kind == kind || c.Kind == InfiniBand || c.Kind == Slingshot: // With these down, RoCE is likely for storage.
			c.Mbps = fastest[kind] // A port that is down does not report its rate.
			chosen = append(chosen, c)
		}
	}
	return chosen
}

// tie is a group of GPUs that have the same nearest cards.
type tie struct {
	gpus     []string
	cards    []int
	nearness []int
}

// ties groups the GPUs by their nearest cards. Groups that are nearer to their cards come first, then those with fewer cards.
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
		i := slices.IndexFunc(groups, func(t *tie) bool {
			return slices.Equal(t.cards, own.cards) && slices.Equal(t.nearness, own.nearness)
		})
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
	return []int{max(shared-1, 0), -l.Distance(g.NUMA, card.NUMA), min(shared, 1), card.Mbps}
}

// OnOneSubnet reports whether the cards of all the node's GPUs reach each other, as far as the kernel tells.
func (l Layout) OnOneSubnet() bool {
	subnets := map[string]bool{}
	for _, assigned := range l.Cards {
		for _, card := range assigned.Cards {
			subnets[card.Subnet] = true
		}
	}
	return len(subnets) <= 1
}
