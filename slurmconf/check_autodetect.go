package slurmconf

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/ranges"
	"github.com/gresgen/gresgen/internal/vendors"
)

// checkAutoDetect returns the GPUs that Slurm ends up with when its own detection runs beside the lines.
func (c *checker) checkAutoDetect(mode string, gpus []Record) []Record {
	pos := cmp.Or(c.GresConf.local.pos, c.GresConf.global.pos)
	remedy := "replace the line with: Include " + FragmentPath
	var detected []Record
	for _, g := range c.node.GPUs {
		if !slices.Contains(vendors.Named(g.Vendor).AutoDetect, mode) {
			continue
		}
		// AutoDetect takes Cores from the NUMA node, and for AMD writes no link counts.
		if i := slices.IndexFunc(gpus, func(r Record) bool { return r.Names(g) }); i >= 0 {
			r := gpus[i]
			counted := g.Vendor == gres.AMD && strings.ContainsAny(strings.ReplaceAll(r.Links, "-1", ""), "123456789")
			if counted || r.Cores != "" && r.Cores != g.LocalCores {
				c.report(gres.Error, codes.AutoDetect, pos, fmt.Sprintf("AutoDetect=%s drops GPUs whose Cores or Links differ from its own, as those in %s do, so the node is invalid", mode, r.File),
					"remove the line, or add NodeName="+c.node.Name+" AutoDetect=off")
			}
			continue
		}
		geometry := c.geometry()
		if g.LocalCores != "" && g.LocalCores != geometry.SocketOf(g.LocalCores) && g.LocalCores != ranges.Span(0, geometry.Cores()-1) {
			c.report(gres.Error, codes.AutoDetect, pos, fmt.Sprintf("AutoDetect=%s takes Cores from NUMA nodes, which are no whole sockets here, so from Slurm 24.11 the node is invalid", mode), remedy)
		}
		detected = append(detected, Record{Position: pos, Name: "gpu", Type: cmp.Or(c.declared.TypeOf(g), g.Type), Files: g.Files, Multiple: g.MIG != nil,
			Links: formatLinks(g.Links), Flags: flagsFor([]gres.GPU{g})})
	}
	if len(detected) > 0 {
		c.report(gres.Warning, codes.AutoDetect, pos, fmt.Sprintf("AutoDetect=%s works only if Slurm was built with it, and may place jobs without regard to links", mode), remedy)
	}
	gpus = append(detected, gpus...)
	// AutoDetect sorts the GPUs itself.
	slices.SortStableFunc(gpus, func(a, b Record) int {
		return cmp.Compare(slices.IndexFunc(c.node.GPUs, a.Names), slices.IndexFunc(c.node.GPUs, b.Names))
	})
	return gpus
}
