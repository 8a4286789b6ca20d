package slurmconf

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/slurm/realmemory"
	"github.com/gresgen/gresgen/internal/wording"
)

// checkSettings judges slurm.conf, apart from the numbers on the node's line.
func (c *checker) checkSettings() {
	c.checkGresTypes()
	c.checkSelectType()
	lines := c.Config.linesOf(c.node.Name)
	if !c.declared.Listed && c.Config.settings["maxnodecount"].value == "" {
		c.fail(gres.SlurmdDies, codes.NodeUndeclared, c.declared.Position, "write "+NodeLine(c.node.Name, c.node.Slurm),
			"no line declares %s", c.node.Name)
	}
	for i, l := range lines {
		if i > 0 {
			c.fail(gres.SlurmdDies, codes.NodeTwice, l.declared.Position, "keep one line",
				"the node is also declared at %s", lines[0].declared.Position)
		}
		c.checkGresValue(l)
	}
	if c.ConstrainDevices && c.Config.settings["taskplugin"].value == "" {
		c.warn(codes.TaskPlugin, gres.Position{File: c.Config.path}, "write TaskPlugin=task/cgroup",
			"ConstrainDevices=yes does nothing without task/cgroup")
	}
}

// place is where a setting stands, or the file if it is not set.
func (c *checker) place(key string) gres.Position {
	return cmp.Or(c.Config.settings[key].pos, gres.Position{File: c.Config.path})
}

// enabled reports whether GresTypes has a name. Slurm ignores any other GRES.
func (c *checker) enabled(name string) bool {
	return c.Config == nil || c.Config.lists("grestypes", name)
}

func (c *checker) checkGresTypes() {
	pos := c.place("grestypes")
	if (c.enabled("shard") || c.enabled("mps")) && !c.enabled("gpu") {
		c.fail(gres.SlurmdDies, codes.GresTypes, pos, "add gpu to GresTypes=", "GresTypes has shard or mps, but not gpu")
		return
	}
	var names []string
	if len(c.node.GPUs) > 0 {
		names = append(names, "gpu")
	}
	for _, r := range c.declared.Gres {
		names = append(names, r.Name)
	}
	for _, r := range c.GresConf.Records {
		if isShared(r.Name) {
			names = append(names, r.Name)
		}
	}
	slices.Sort(names)
	if missing := slices.DeleteFunc(slices.Compact(names), c.enabled); len(missing) > 0 {
		list := wording.List(missing)
		c.fail(noEffect, codes.GresTypes, pos, "add "+list+" to GresTypes=", "GresTypes lacks %s, so nobody can request any", list)
	}
	hasMIG := slices.ContainsFunc(c.GresConf.Records, func(r Record) bool { return r.Multiple })
	if hasMIG && c.enabled("shard") && (c.node.SlurmRelease == "" || c.release.ShardsBreakMIG()) {
		c.warn(codes.Shards, pos, "upgrade Slurm, or do without shards",
			"with shard in GresTypes, Slurm before 23.11 cannot start jobs on most MultipleFiles GPUs")
	}
}

// checkSelectType judges only a value that is written, since the default differs between releases and builds.
func (c *checker) checkSelectType() {
	const remedy = "write SelectType=select/cons_tres"
	plugin, pos := c.Config.settings["selecttype"].value, c.place("selecttype")
	switch lower := strings.ToLower(plugin); {
	case !strings.HasSuffix(lower, "linear") && !strings.HasSuffix(lower, "cons_res"):
	case c.enabled("shard") || c.enabled("mps"):
		c.fail(gres.ControllerDies, codes.SelectType, pos, remedy, "shard and mps do not work with %s", plugin)
	case len(c.node.GPUs) > 0:
		c.fail(noEffect, codes.SelectType, pos, remedy, "with %s, jobs cannot ask for GPUs with --gpus or --gpus-per-*", plugin)
	}
}

// checkGresValue finds the mistakes that [ParseResources] tolerates.
func (c *checker) checkGresValue(l nodeLine) {
	var s source
	for item := range strings.SplitSeq(l.gres, ",") {
		name, _, _ := strings.Cut(item, ":")
		s.checkCase(l.declared.Position, "Gres=", name)
		if name == "gpu" && strings.Contains(item, ":no_consume") {
			c.fail(noEffect, codes.NoConsume, l.declared.Position, "remove :no_consume",
				"with no_consume, Slurm does not allocate the GPUs, so no job gets one to itself")
		}
	}
	c.findings = append(c.findings, s.Problems...)
}

func (c *checker) checkNodeLine() {
	d, n := c.declared, c.node
	if !d.Listed || d.ConfigOverrides {
		return
	}
	lower := fmt.Sprintf("write RealMemory=%d", n.Slurm.RealMemory)
	switch realmemory.Compare(n.MemoryMiB, n.GPUMemoryMiB, d) {
	case realmemory.TooHigh:
		c.fail(gres.NodeInvalid, codes.RealMemory, d.Position, lower, "RealMemory=%d is above the node's %d MiB", d.RealMemory, n.MemoryMiB)
	case realmemory.CountsGPUs:
		c.warn(codes.RealMemory, d.Position, lower,
			"RealMemory=%d counts the GPUs' memory; the processors have %d MiB", d.RealMemory, n.MemoryMiB-n.GPUMemoryMiB)
	case realmemory.Accepted:
	}
	if threads := max(d.Geometry.CPUs, d.Geometry.Cores()*d.Geometry.ThreadsPerCore); n.CPU.CPUs > 0 && threads > n.CPU.CPUs {
		c.fail(gres.NodeInvalid, codes.Geometry, d.Position, "on the node's line, set "+NodeLine("", gres.Slurm{Geometry: n.CPU.Geometry}),
			"%d CPUs are declared and the node has %d", threads, n.CPU.CPUs)
	}
}
