package slurmconf

import (
	"cmp"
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
		c.checkDetectedCores(g, mode, pos, remedy)
		// AutoDetect takes Cores from the NUMA node, and for AMD writes no link counts.
		if i := slices.IndexFunc(gpus, func(r Record) bool { return r.Names(g) }); i >= 0 {
			r := gpus[i]
			counted := g.Vendor == gres.AMD && strings.ContainsAny(strings.ReplaceAll(r.Links, "-1", ""), "123456789")
			if counted || r.Cores != "" && r.Cores != g.LocalCores {
				c.fail(c.ifDetected(g, r), codes.AutoDetect, pos, "remove the line, or add NodeName="+c.node.Name+" AutoDetect=off",
					"AutoDetect=%s drops GPUs that %s lists, because their Cores or Links differ from what it detects", mode, r.File)
			}
			continue
		}
		g.Type = "" // AutoDetect knows nothing of a type that gresgen has been given.
		detected = append(detected, Record{Position: pos, Name: "gpu", Type: cmp.Or(c.declared.TypeOf(g), g.DefaultType()),
			Files: g.Files, Multiple: g.MIG != nil, Flags: flagsFor([]gres.GPU{g})})
	}
	if len(detected) > 0 && len(c.usesOfAutoDetect()) == 0 {
		c.warn(codes.AutoDetect, pos, remedy,
			"AutoDetect=%s works only if Slurm was built with it, and may place jobs without regard to links", mode)
	}
	gpus = append(detected, gpus...)
	// AutoDetect sorts the GPUs itself.
	slices.SortStableFunc(gpus, func(a, b Record) int {
		return cmp.Compare(slices.IndexFunc(c.node.GPUs, a.Names), slices.IndexFunc(c.node.GPUs, b.Names))
	})
	return gpus
}

// ifDetected is the effect of a line whose Cores or Links differ from AutoDetect's. It has one only if its Type matches the GPU.
func (c *checker) ifDetected(g gres.GPU, r Record) gres.Effect {
	if isNamed(g, r.Type) && c.enabled("gpu") && gres.Total(c.declared.Gres, "gpu") > 0 {
		return gres.NodeInvalid
	}
	return noEffect
}

func (c *checker) checkDetectedCores(g gres.GPU, mode string, pos gres.Position, remedy string) {
	const noWholeSocket = "AutoDetect=%s takes Cores from NUMA nodes, which are not Slurm's sockets here"
	cores, _ := ranges.Parse(g.LocalCores) // gresgen wrote this value, so it parses.
	geometry := c.checkedGeometry()
	if len(cores) == 0 || len(cores) == geometry.Cores() || geometry.Cores() == 0 {
		return
	}
	sockets, partial := socketsOf(cores, geometry)
	// Slurm checks Cores only for the GPUs that AutoDetect matches to the declaration.
	declared := c.enabled("gpu") && gres.Total(c.declared.Gres, "gpu") >= len(c.node.GPUs) &&
		(len(c.declared.GPUTypes()) == 0 || isNamed(g, c.declared.GPUTypes()[0]))
	switch release := c.node.SlurmRelease; {
	case declared && (partial && release.NeedsWholeSockets() || (partial || sockets > 1) && release.NeedsOneSocket()):
		c.fail(gres.NodeInvalid, codes.AutoDetect, pos, remedy, noWholeSocket, mode)
	case partial || sockets > 1 && c.release.NeedsOneSocket():
		c.fail(noEffect, codes.AutoDetect, pos, remedy, noWholeSocket+"; Slurm %s and later refuse that", mode, firstToRefuse(partial))
	}
}

// isNamed reports whether AutoDetect matches a type to g: the type must be part of the product name.
func isNamed(g gres.GPU, gpuType string) bool {
	return strings.Contains(strings.ToLower(strings.ReplaceAll(g.Name, " ", "_")), strings.ToLower(gpuType))
}

// use is a place where the site's configuration asks for something that only AutoDetect's library gives.
type use struct {
	pos          gres.Position
	what, remedy string
}

func (c *checker) usesOfAutoDetect() []use {
	var uses []use
	for _, r := range c.GresConf.Records {
		if slices.Contains(flagList(r.Flags), "env_uuid") {
			uses = append(uses, use{r.Position, "Flags=env_uuid does nothing", "remove the flag"})
			break
		}
	}
	if c.Config == nil {
		return uses
	}
	value := func(key string) string { return strings.ToLower(c.Config.settings[key].value) }
	tres, gather := value("accountingstoragetres"), value("jobacctgathertype")
	// Tracking gres/gpu brings the other two with it.
	implied := c.Config.lists("accountingstoragetres", "gres/gpu") && gather != "" && !strings.HasSuffix(gather, "none") &&
		c.release.AccountsGPUUse()
	named := strings.Contains(tres, "gres/gpuutil") || strings.Contains(tres, "gres/gpumem")
	if (implied || named) && !strings.Contains(value("jobacctgatherparams"), "disablegpuacct") {
		uses = append(uses, use{c.place("accountingstoragetres"), "jobs get no gpuutil and gpumem accounting",
			"write JobAcctGatherParams=DisableGPUAcct"})
	}
	if energy := value("acctgatherenergytype"); strings.HasSuffix(energy, "gpu") || strings.HasSuffix(energy, "rsmi") {
		uses = append(uses, use{c.place("acctgatherenergytype"), "AcctGatherEnergyType measures no GPU energy",
			"choose another source of energy figures"})
	}
	if value("gpufreqdef") != "" {
		uses = append(uses, use{c.place("gpufreqdef"), "GpuFreqDef and --gpu-freq do nothing", "remove GpuFreqDef"})
	}
	return uses
}

// checkLossOfAutoDetect warns of settings that need AutoDetect, on a node where it is off.
func (c *checker) checkLossOfAutoDetect() {
	if len(c.node.GPUs) == 0 {
		return
	}
	for _, u := range c.usesOfAutoDetect() {
		c.findings = append(c.findings, gres.Finding{Severity: gres.Warning, Code: codes.NeedsAutoDetect, Position: u.pos,
			Message: u.what + " without AutoDetect, which is off on this node",
			Remedy:  "keep AutoDetect if you need that; otherwise " + u.remedy})
	}
}
