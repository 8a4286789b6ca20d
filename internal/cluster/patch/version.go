package patch

import (
	"cmp"
	"slices"
	"strings"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/cluster/fleet"
	"github.com/gresgen/gresgen/internal/slurm/conftext"
	"github.com/gresgen/gresgen/slurmconf"
)

// version is the site's files as Slurm reads them, before or after the patch. Nothing changes it.
type version struct {
	*fleet.Site
	// lines are all of slurm.conf, and settings those that are not about single nodes.
	lines, settings []conftext.Line
	// nodeLines has the nodes of each line that declares any, and nodes the declaration that counts for each name.
	nodeLines [][]declaration
	nodes     map[string]*declaration
}

// listKeys are the keys whose value may have an item for each of a line's nodes.
var listKeys = [...]string{"NodeName", "NodeHostname", "NodeAddr", "BcastAddr", "Port"}

// declaration is one node of a line.
type declaration struct {
	*conftext.NodeLine
	// items has the node's own item for each of listKeys, or "" where the line has one value for all its nodes.
	items [len(listKeys)]string
}

// readVersion takes the texts with which the site was read, or nil.
func readVersion(site *fleet.Site, texts map[string]string) (*version, error) {
	source := conftext.Source{Substitutes: texts}
	if err := source.Read(site.SlurmPath); err != nil {
		return nil, err
	}
	v := &version{Site: site, lines: source.Lines, nodes: make(map[string]*declaration, len(site.Declared))}
	for _, l := range v.lines {
		if l.Key() != "nodename" || l.Junk != "" {
			v.settings = append(v.settings, l)
		}
	}
	for _, l := range conftext.NodeLines(v.lines) {
		nodes := declarationsOf(&l)
		for i, d := range nodes {
			v.nodes[d.name()] = cmp.Or(v.nodes[d.name()], &nodes[i]) // The first line wins.
		}
		if len(nodes) > 0 {
			v.nodeLines = append(v.nodeLines, nodes)
		}
	}
	return v, nil
}

func declarationsOf(l *conftext.NodeLine) []declaration {
	var nodes []declaration
	for k, key := range listKeys {
		value := l.Setting(key).Value
		if key == "Port" && !strings.HasPrefix(value, "[") { // Slurm reads 7001-7003 as [7001-7003].
			value = "[" + value + "]"
		}
		items := expand(value)
		if key == "NodeName" {
			nodes = slices.Repeat([]declaration{{NodeLine: l}}, len(items))
		}
		for i := 0; i < len(nodes) && len(items) >= len(nodes); i++ {
			nodes[i].items[k] = items[i]
		}
	}
	return nodes
}

// expand returns the items of a host list, or nil if Slurm could not read it.
func expand(value string) []string {
	list, _ := slurmconf.ParseHostList(value) // Reading the file has reported any mistake.
	names, _ := list.Expand()
	return names
}

func (d *declaration) name() string { return d.items[0] }

// value returns what a key is for this one node.
func (d *declaration) value(key string) string {
	for k, item := range d.items {
		if item != "" && strings.EqualFold(listKeys[k], key) {
			return item
		}
	}
	return d.Setting(key).Value
}

// setting returns a key's last value in slurm.conf, which is the one that counts, and the line that has it. That is nil if none does.
func (v *version) setting(key string) (string, *conftext.Line) {
	for i, l := range slices.Backward(v.lines) {
		if pair, found := l.Find(key); found {
			return pair.Value, &v.lines[i]
		}
	}
	return "", nil
}

// declared returns what slurm.conf declares for a node, which may be nothing.
func (v *version) declared(name string) *gres.Declared {
	return cmp.Or(v.Declared[name], &gres.Declared{})
}

// nodeSets returns the names of the NodeSets that take in a node with some features, though they do not name it.
func (v *version) nodeSets(features []string) (names []string) {
	for _, l := range v.settings {
		if l.Key() != "nodeset" {
			continue
		}
		chosen := slices.ContainsFunc(chosenFeatures(l), func(f string) bool { return slices.Contains(features, f) })
		if chosen || strings.EqualFold(l.Get("nodes"), "all") {
			names = append(names, l.Get("nodeset"))
		}
	}
	return names
}

// chosenFeatures returns the features by which a line chooses nodes, if it is a NodeSet.
func chosenFeatures(l conftext.Line) []string {
	if l.Key() != "nodeset" {
		return nil
	}
	return strings.FieldsFunc(l.Get("feature"), func(r rune) bool { return strings.ContainsRune(",&|()[] ", r) })
}
