package conftext

import (
	"maps"
	"slices"
	"strings"
)

// NodeLine is a line of slurm.conf that declares nodes, with what it inherits.
type NodeLine struct {
	Line
	// defaults holds, for each key, the latest NodeName=DEFAULT line that sets it.
	defaults map[string]*Line
}

// Setting is the value that counts for a key of a node.
type Setting struct {
	Pair
	// Default is the NodeName=DEFAULT line that it is inherited from, or nil.
	Default *Line
}

// IsDefault reports whether a line sets defaults for the nodes that follow it.
func (l Line) IsDefault() bool {
	return l.Key() == "nodename" && strings.EqualFold(l.Get("nodename"), "default")
}

// NodeLines returns the well-formed lines that declare nodes.
func NodeLines(lines []Line) []NodeLine {
	var nodes []NodeLine
	defaults := map[string]*Line{}
	for i, l := range lines {
		switch {
		case l.Key() != "nodename" || l.Junk != "":
		case l.IsDefault():
			defaults = maps.Clone(defaults) // The earlier nodes keep their own defaults.
			for _, p := range l.Pairs[1:] {
				defaults[p.Key] = &lines[i]
			}
		default:
			nodes = append(nodes, NodeLine{l, defaults})
		}
	}
	return nodes
}

// Keys returns the keys that the line has or inherits, sorted.
func (n NodeLine) Keys() []string {
	keys := slices.Collect(maps.Keys(n.defaults))
	for _, p := range n.Pairs {
		keys = append(keys, p.Key)
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}

// Setting returns what counts for a key, whose names come in Slurm's order of preference.
// An inherited CPUs beats the line's own Procs. Only for Feature and Features does the line's own value always win.
func (n NodeLine) Setting(names ...string) Setting {
	if own, found := n.Find(names...); found && strings.HasPrefix(own.Key, "feature") {
		return Setting{Pair: own}
	}
	for _, name := range names {
		if own, found := n.Find(name); found {
			return Setting{Pair: own}
		}
		if from := n.defaults[strings.ToLower(name)]; from != nil {
			inherited, _ := from.Find(name)
			return Setting{inherited, from}
		}
	}
	return Setting{}
}
