package patch

import (
	"strings"

	"github.com/gresgen/gresgen/internal/slurm/conftext"
	"github.com/gresgen/gresgen/slurmconf"
)

// perNodeList is a value of a node line that has an item for each of the line's nodes.
type perNodeList struct {
	key   key
	items []string
}

var port = key{"Port"}

// perNodeLists returns the lists that must be split when the line is. A single value is every node's, and so is not among them.
func perNodeLists(l conftext.NodeLine) []perNodeList {
	lists := []perNodeList{{nodeName, expand(l.Get("nodename"))}}
	for _, k := range []key{{"NodeHostname"}, {"NodeAddr"}, {"BcastAddr"}, port} {
		value := l.Setting(k.lower()...).Value
		if k[0] == port[0] && !strings.HasPrefix(value, "[") { // Slurm reads 7001-7003 as [7001-7003].
			value = "[" + value + "]"
		}
		if items := expand(value); len(items) >= len(lists[0].items) {
			lists = append(lists, perNodeList{k, items})
		}
	}
	return lists
}

// only returns the change that keeps the items at some places.
func (l perNodeList) only(places []int) change {
	items := make([]string, len(places))
	for i, place := range places {
		items[i] = l.items[place]
	}
	value := foldInOrder(items)
	if l.key[0] == port[0] && len(items) > 1 { // A bracket that does not start the value is a fatal error in Slurm.
		value = "[" + strings.NewReplacer("[", "", "]", "").Replace(value) + "]"
	}
	return change{l.key, value}
}

// expand returns the items of a host list, or nil if Slurm could not read it.
func expand(value string) []string {
	list, _ := slurmconf.ParseHostList(value) // Reading the file has reported any mistake.
	names, _ := list.Expand()
	return names
}

// foldInOrder folds names without sorting them, since a node's address goes by its place in the list.
func foldInOrder(names []string) string {
	var runs []string
	for len(names) > 0 {
		n := 1
		for n < len(names) && slurmconf.CompareHosts(names[n-1], names[n]) < 0 {
			n++
		}
		runs, names = append(runs, slurmconf.Fold(names[:n])), names[n:]
	}
	return strings.Join(runs, ",")
}
