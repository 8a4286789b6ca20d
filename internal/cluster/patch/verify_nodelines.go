package patch

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/cluster/merge"
	"github.com/gresgen/gresgen/internal/ranges"
	"github.com/gresgen/gresgen/internal/slurm/conftext"
	"github.com/gresgen/gresgen/internal/wording"
	"github.com/gresgen/gresgen/slurmconf"
)

// noteNodeLines notes each change of meaning in GresTypes and in the nodes' lines.
func noteNodeLines(today, patched *version, members []*merge.Member, plans plans, notes *notes) {
	oldTypes, _ := today.setting("grestypes")
	if types, _ := patched.setting("grestypes"); types != oldTypes {
		notes.change(nil, changed("GresTypes", oldTypes, types)+", so Slurm starts to use those GRES on every node that declares them", "")
	}
	var byLines wording.Groups[[2]*conftext.NodeLine, string]
	for _, m := range members {
		p, planned := plans[m.Name]
		if is := patched.nodes[m.Name]; planned && is != nil {
			was := cmp.Or(today.nodes[m.Name], &declaration{})
			byLines.Add([2]*conftext.NodeLine{was.NodeLine, is.NodeLine}, m.Name)
		}
		if p.staleFeatures != nil {
			notes.review([]string{m.Name},
				"it keeps the feature "+wording.List(p.staleFeatures)+", which is no longer true, because a NodeSet needs it",
				"change the node's Features and the NodeSet together, by hand")
		}
	}
	for lines, names := range byLines.All() {
		was, is := lines[0], lines[1]
		if was == nil {
			notes.change(names, "the patch declares the node, which had no line, and it joins "+partitionList(partitionsOf(patched, is)),
				"if it should not run jobs (a login node, for example), make the patch without its answer")
			continue
		}
		for _, keyNames := range [][]string{nodeKeys[gresKey], nodeKeys[features]} {
			if from, to := was.Setting(keyNames...).Value, is.Setting(keyNames...).Value; from != to {
				notes.change(names, changed(keyNames[len(keyNames)-1], from, to), "")
			}
		}
		noteSize(today.declared(names[0]), patched.declared(names[0]), is, names, notes)
		if plans[names[0]].values[features] == "" {
			continue
		}
		earlier := partitionsOf(today, was)
		joined := slices.DeleteFunc(partitionsOf(patched, is), func(p string) bool { return slices.Contains(earlier, p) })
		if len(joined) > 0 {
			notes.change(names, "with its new Features, it joins "+partitionList(joined), "")
		}
	}
}

// noteSize notes lower memory and fewer processors, and the reservations on the line that no longer fit.
func noteSize(old, now *gres.Declared, line *conftext.NodeLine, names []string, notes *notes) {
	if old.RealMemory != now.RealMemory {
		notes.change(names, fmt.Sprintf("RealMemory falls from %d to %d MiB", old.RealMemory, now.RealMemory), "")
	}
	if old.Geometry != now.Geometry {
		notes.change(names,
			fmt.Sprintf("the declared processors change from %s to %s", processors(old.Geometry), processors(now.Geometry)),
			"if the node should have more, repair it and ask it again")
	}
	// Slurm drops a reservation that no longer fits the node, and only logs that.
	for _, r := range []struct {
		key, outcome string
		was, is      int
	}{
		{"CpuSpecList", "ignores it", old.Geometry.CPUs, now.Geometry.CPUs},
		{"CoreSpecCount", "reserves only one core", old.Geometry.Cores(), now.Geometry.Cores()},
		{"MemSpecLimit", "ignores it", old.RealMemory, now.RealMemory},
	} {
		value := line.Setting(r.key).Value
		if highest := ranges.Highest(value); r.is <= highest && highest < r.was {
			notes.change(names, fmt.Sprintf("%s=%.60s no longer fits the node, so Slurm %s", r.key, value, r.outcome),
				"lower "+r.key+" by hand")
		}
	}
}

func changed(key, from, to string) string {
	if from == "" {
		return fmt.Sprintf("%s=%.200s is added", key, to)
	}
	return fmt.Sprintf("%s changes from %.200s to %.200s", key, from, to)
}

// partitionsOf returns the partitions that take in a line's nodes without naming them. Each comes with its Nodes=.
func partitionsOf(v *version, line *conftext.NodeLine) (partitions []string) {
	sets := v.nodeSets(strings.Split(line.Setting(nodeKeys[features]...).Value, ","))
	defaultNodes := ""
	for _, l := range v.settings {
		name := l.Get("partitionname")
		nodes, hasOwn := l.Find("nodes")
		if !hasOwn {
			nodes.Value = defaultNodes
		}
		list, _ := slurmconf.ParseHostList(nodes.Value) // Slurm does not start on a list that it cannot read.
		switch {
		case l.Key() != "partitionname":
		case strings.EqualFold(name, "default"):
			defaultNodes = cmp.Or(nodes.Value, defaultNodes)
		case strings.EqualFold(nodes.Value, "all") || slices.ContainsFunc(sets, list.Contains):
			partitions = append(partitions, fmt.Sprintf("%.60s (Nodes=%.60s)", name, nodes.Value))
		}
	}
	return partitions
}

func partitionList(names []string) string {
	switch len(names) {
	case 0:
		return "no partition"
	case 1:
		return "the partition " + names[0]
	}
	return "the partitions " + wording.List(names)
}

func processors(g gres.Geometry) string {
	return fmt.Sprintf("%d CPUs in %d×%d cores", g.CPUs, g.Sockets, g.CoresPerSocket)
}
