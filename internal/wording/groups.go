package wording

import "iter"

// Groups collects items under keys, so that findings that differ only in their device, file or node can be printed once.
// The zero value is ready.
type Groups[Key comparable, Item any] struct {
	keys  []Key
	items map[Key][]Item
}

// Add puts items in a key's group. Without items, it only creates the group.
func (g *Groups[Key, Item]) Add(key Key, items ...Item) {
	if g.items == nil {
		g.items = map[Key][]Item{}
	}
	earlier, known := g.items[key]
	if !known {
		g.keys = append(g.keys, key)
	}
	g.items[key] = append(earlier, items...)
}

// Of returns a key's items.
func (g *Groups[Key, Item]) Of(key Key) []Item { return g.items[key] }

// All yields the groups in the order in which their keys first came.
func (g *Groups[Key, Item]) All() iter.Seq2[Key, []Item] {
	return func(yield func(Key, []Item) bool) {
		for _, key := range g.keys {
			if !yield(key, g.items[key]) {
				return
			}
		}
	}
}
