package merge

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/wording"
	"github.com/gresgen/gresgen/slurmconf"
)

// NodeLines returns slurm.conf's lines. Nodes that differ only by a little memory share one, with the lowest.
func (c *Cluster) NodeLines() string {
	type line struct{ first, text string }
	var lines []line
	for _, alike := range GroupBy(c.Members(), func(m *Member) string { return m.nodeLine }) {
		for _, group := range ByMemory(alike) {
			lines = append(lines, line{slices.MinFunc(group, byName).Name, slurmconf.NodeLine(fold(group), group[0].Node().Slurm)})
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
	for _, group := range GroupBy(c.Members(), func(m *Member) uint64 { return m.gresLines }) {
		n := group[0].Node()
		if len(n.GPUs) == 0 {
			continue
		}
		b.WriteString("\n")
		for _, f := range n.Findings {
			if f.Code == codes.LinksOmitted {
				b.WriteString(slurmconf.Comment(f.Message))
			}
		}
		prefix := "NodeName=" + fold(group) + " "
		b.WriteString(prefix + "AutoDetect=off\n")
		for line := range strings.Lines(gresLines(n)) {
			b.WriteString(prefix + line)
		}
	}
	return b.String()
}

// ReleaseUnknown returns a warning if some nodes get Links that a newer Slurm would apply backwards.
func (c *Cluster) ReleaseUnknown() []gres.Finding {
	for _, m := range c.members {
		if m.releaseUnknown {
			return slices.DeleteFunc(m.Node().Findings, func(f gres.Finding) bool { return f.Code != codes.ReleaseUnknown })
		}
	}
	return nil
}

// Shortfalls warns of the nodes that have fewer GPUs than their kind, since their lines would make the loss permanent.
func (c *Cluster) Shortfalls() []gres.Finding {
	var findings []gres.Finding
	for _, family := range GroupBy(c.Members(), func(m *Member) string { return m.models }) {
		for _, kind := range splitKinds(family) {
			variants := byFrequency(kind, func(m *Member) int { return m.wholeGPUs })
			for _, variant := range variants[1:] {
				if have, usual := variant[0].wholeGPUs, variants[0][0].wholeGPUs; have < usual {
					findings = append(findings, gres.Finding{Severity: gres.Warning, Code: codes.Count,
						Message: fmt.Sprintf("%s: the output gives it %s, but similar nodes have %d", fold(variant),
							wording.Count(have, "GPU"), usual),
						Remedy: "if a GPU has failed, repair the node and ask it again"})
				}
			}
		}
	}
	return findings
}
