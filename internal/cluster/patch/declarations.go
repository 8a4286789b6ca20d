package patch

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/ranges"
	"github.com/gresgen/gresgen/internal/wording"
)

// compareDeclarations notes each change of meaning in slurm.conf.
func (d *draft) compareDeclarations(after *reading) {
	if was, is := d.before.setting("grestypes"), after.setting("grestypes"); was != is {
		d.remarks.change(nil, changed("GresTypes", was, is)+", so Slurm starts to use those GRES on every node that declares them", "")
	}
	var byLines wording.Groups[[2]*declaringLine, string]
	for _, member := range d.members {
		if d.plans[member.Name] != nil && after.nodes[member.Name].declaringLine != nil {
			byLines.Add([2]*declaringLine{d.before.nodes[member.Name].declaringLine, after.nodes[member.Name].declaringLine}, member.Name)
		}
	}
	for lines, names := range byLines.All() {
		was, is := lines[0], lines[1]
		joined := after.groups.takingIn(featuresOf(is))
		if was == nil {
			d.remarks.change(names, "the patch declares the node, which had no line, and it joins "+partitions(joined),
				"if it should not run jobs (a login node, for example), make the patch without its answer")
			continue
		}
		d.compareLine(names, was, is, after.site.Declared[names[0]])
		earlier := d.before.groups.takingIn(featuresOf(was))
		joined = slices.DeleteFunc(joined, func(p string) bool { return slices.Contains(earlier, p) })
		if len(joined) > 0 {
			d.remarks.change(names, "with its new Features, it joins "+partitions(joined), "")
		}
	}
}

func (d *draft) compareLine(names []string, was, is *declaringLine, now *gres.Declared) {
	for _, k := range []key{nodeKeys[gresKey], nodeKeys[features]} {
		if from, to := was.Setting(k.lower()...).Value, is.Setting(k.lower()...).Value; from != to {
			d.remarks.change(names, changed(k[len(k)-1], from, to), "")
		}
	}
	old := d.site.Declared[names[0]]
	if old.RealMemory != now.RealMemory {
		d.remarks.change(names, fmt.Sprintf("RealMemory falls from %d to %d MiB", old.RealMemory, now.RealMemory), "")
	}
	if old.Geometry != now.Geometry {
		d.remarks.change(names,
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
		value := is.Setting(strings.ToLower(r.key)).Value
		if highest := ranges.Highest(value); r.is <= highest && highest < r.was {
			d.remarks.change(names, fmt.Sprintf("%s=%.60s no longer fits the node, so Slurm %s", r.key, value, r.outcome),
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

func featuresOf(l *declaringLine) []string {
	return strings.Split(l.Setting(nodeKeys[features].lower()...).Value, ",")
}

func partitions(names []string) string {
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
