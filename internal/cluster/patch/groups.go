package patch

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/gresgen/gresgen/internal/slurm/conftext"
	"github.com/gresgen/gresgen/slurmconf"
)

// groups is the partitions and NodeSets of slurm.conf.
type groups struct {
	partitions, nodeSets []group
	// features are those by which the NodeSets choose their nodes.
	features []string
}

// group is a partition or a NodeSet.
type group struct {
	name, nodes string
	features    []string
}

func groupsOf(settings []conftext.Line) groups {
	var g groups
	defaultNodes := ""
	for _, l := range settings {
		switch name := l.Get("partitionname", "nodeset"); {
		case l.Key() == "nodeset":
			features := strings.FieldsFunc(l.Get("feature"), func(r rune) bool { return strings.ContainsRune(",&|()[] ", r) })
			g.nodeSets, g.features = append(g.nodeSets, group{name, l.Get("nodes"), features}), append(g.features, features...)
		case l.Key() != "partitionname":
		case strings.EqualFold(name, "default"):
			defaultNodes = cmp.Or(l.Get("nodes"), defaultNodes)
		default:
			nodes, own := l.Find("nodes")
			if !own {
				nodes.Value = defaultNodes
			}
			g.partitions = append(g.partitions, group{name: name, nodes: nodes.Value})
		}
	}
	return g
}

// takingIn returns the partitions that a node with these features joins without being named. Each comes with its Nodes=.
func (g groups) takingIn(features []string) []string {
	var found []string
	for _, p := range g.partitions {
		list, _ := slurmconf.ParseHostList(p.nodes) // Slurm does not start on a list that it cannot read.
		bySet := slices.ContainsFunc(g.nodeSets, func(set group) bool {
			hasFeature := slices.ContainsFunc(set.features, func(f string) bool { return slices.Contains(features, f) })
			return list.Contains(set.name) && (hasFeature || strings.EqualFold(set.nodes, "all"))
		})
		if bySet || strings.EqualFold(p.nodes, "all") {
			found = append(found, fmt.Sprintf("%.60s (Nodes=%.60s)", p.name, p.nodes))
		}
	}
	return found
}
