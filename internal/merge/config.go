package merge

import (
	"cmp"
	"slices"
	"strings"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/slurmconf"
)

// memorySlack is how many MiB above the lowest still count as the same memory: kernels and firmware reserve differing amounts.
func memorySlack(lowest int) int { return min(max(lowest/200, 128), 1024) }

// NodeLines returns slurm.conf's lines. Nodes that differ only by a little memory share one, with the lowest.
func (c *Cluster) NodeLines() string {
	type line struct{ first, text string }
	var lines []line
	for _, group := range groupBy(c.sorted(), func(m *member) string { return m.nodeLine }) {
		slices.SortStableFunc(group, func(a, b *member) int { return cmp.Compare(a.realMemory, b.realMemory) })
		for len(group) > 0 {
			settings := group[0].node.Slurm
			settings.RealMemory = group[0].realMemory
			n := 1
			for n < len(group) && group[n].realMemory-settings.RealMemory <= memorySlack(settings.RealMemory) {
				n++
			}
			first := slices.MinFunc(group[:n], byName)
			lines, group = append(lines, line{first.name, slurmconf.NodeLine(fold(group[:n]), settings)}), group[n:]
		}
	}
	slices.SortFunc(lines, func(a, b line) int { return slurmconf.CompareHosts(a.first, b.first) })
	var b strings.Builder
	for _, l := range lines {
		b.WriteString(l.text + "\n")
	}
	return b.String()
}

// GresConf returns one gres.conf for all the nodes.
func (c *Cluster) GresConf() string {
	var b strings.Builder
	b.WriteString("# Written by gresgen merge.\n")
	for _, group := range groupBy(c.sorted(), func(m *member) string { return m.gresLines }) {
		if group[0].gresLines == "" {
			continue
		}
		b.WriteString("\n")
		for _, f := range group[0].node.Findings {
			if f.Code == codes.LinksOmitted {
				b.WriteString(slurmconf.Comment(f.Message))
			}
		}
		prefix := "NodeName=" + fold(group) + " "
		b.WriteString(prefix + "AutoDetect=off\n")
		for line := range strings.Lines(group[0].gresLines) {
			b.WriteString(prefix + line)
		}
	}
	return b.String()
}

// ReleaseUnknown returns a warning if some nodes get Links that a newer Slurm would apply backwards.
func (c *Cluster) ReleaseUnknown() []gres.Finding {
	for _, p := range c.profiles {
		if i := slices.IndexFunc(p.node.Findings, func(f gres.Finding) bool { return f.Code == codes.ReleaseUnknown }); i >= 0 {
			return p.node.Findings[i : i+1]
		}
	}
	return nil
}
