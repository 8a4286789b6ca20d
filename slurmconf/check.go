package slurmconf

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/wording"
)

// Setup is a site's configuration for one node.
type Setup struct {
	// Config may be nil; the node's own Declared, if any, is checked either way.
	Config           *Config
	GresConf         *GresConf
	ConstrainDevices bool
	// Exists reports whether the node has a file. Nil takes every file to be there.
	Exists func(path string) bool
}

type checker struct {
	Setup
	node     *gres.Node
	declared *gres.Declared
	findings []gres.Finding
}

// Check holds a configuration against a node's hardware, by the rules of the newest Slurm.
// The node has been through [gres.Node.Follow], so that its own records are the right lines.
func Check(n *gres.Node, setup Setup) []gres.Finding {
	c := checker{Setup: setup, node: n, declared: cmp.Or(n.Declared, &gres.Declared{})}
	if c.Config != nil {
		c.findings = slices.Clone(c.Config.problems)
		c.checkSettings()
	}
	c.checkNodeLine()
	// Anything more that is said about a file that Slurm cannot read would be noise.
	c.findings = append(c.findings, c.GresConf.Problems...)
	if len(c.GresConf.Problems) > 0 && len(c.GresConf.Records) == 0 {
		return c.findings
	}
	c.checkLines()
	gpus := c.GresConf.GPUs(nil)
	if mode, _ := c.GresConf.AutoDetect(); mode != "" {
		gpus = c.checkAutoDetect(mode, gpus)
	}
	c.checkDevices(gpus)
	c.checkCounts(gpus)
	return c.findings
}

// CheckDeclared holds what is declared against the node's own fragment.
func CheckDeclared(n *gres.Node) []gres.Finding {
	c := checker{node: n, declared: cmp.Or(n.Declared, &gres.Declared{})}
	if !c.declared.Listed {
		return nil
	}
	c.checkNodeLine()
	c.checkCounts(Records(n)[:len(n.GPUs)])
	return c.findings
}

func (c *checker) report(severity gres.Severity, code string, pos gres.Position, message, remedy string) {
	f := gres.Finding{Severity: severity, Code: code, Position: pos, Message: wording.Printable(message), Remedy: remedy}
	if len(c.findings) < 10*maxProblems && !slices.Contains(c.findings, f) {
		c.findings = append(c.findings, f)
	}
}

func (c *checker) checkSettings() {
	types := c.Config.settings["grestypes"]
	types.pos.File = cmp.Or(types.pos.File, c.Config.path)
	needed := []string{"gpu"}
	if gres.Total(c.declared.Gres, "shard") > 0 || slices.ContainsFunc(c.GresConf.Records, func(r Record) bool { return r.Name == "shard" }) {
		needed = append(needed, "shard")
	}
	for _, name := range needed {
		if len(c.node.GPUs) > 0 && !c.Config.hasGresType(name) {
			c.report(gres.Error, codes.GresTypes, types.pos, fmt.Sprintf("GresTypes lacks %s, so nobody can request one", name), "add "+name+" to GresTypes=")
		}
	}
	if c.Config.hasGresType("shard") && slices.ContainsFunc(c.GresConf.Records, func(r Record) bool { return r.Multiple }) {
		c.report(gres.Warning, codes.Shards, types.pos, "with shard in GresTypes, Slurm before 23.11 cannot start jobs on most MultipleFiles GPUs", "upgrade Slurm, or do without shards")
	}
	if !c.declared.Listed && c.Config.settings["maxnodecount"].value == "" {
		c.report(gres.Error, codes.NodeUndeclared, c.declared.Position, fmt.Sprintf("no line declares %s, so slurmd dies", c.node.Name),
			"write "+NodeLine(c.node.Name, c.node.Slurm))
	}
	for _, n := range c.Config.nodes {
		if n.declared.Position != c.declared.Position && n.names.Contains(c.node.Name) {
			c.report(gres.Error, codes.NodeTwice, n.declared.Position, fmt.Sprintf("%s is also declared at %s, so Slurm does not start", c.node.Name, c.declared.Position), "keep one line")
		}
	}
	if c.ConstrainDevices && c.Config.settings["taskplugin"].value == "" {
		c.report(gres.Warning, codes.TaskPlugin, gres.Position{File: c.Config.path}, "ConstrainDevices=yes does nothing without task/cgroup", "write TaskPlugin=task/cgroup")
	}
}

func (c *checker) checkNodeLine() {
	d, n := c.declared, c.node
	if !d.Listed {
		return
	}
	if n.MemoryMiB > 0 && d.RealMemory > n.MemoryMiB {
		c.report(gres.Error, codes.RealMemory, d.Position, fmt.Sprintf("RealMemory=%d is above the node's %d MiB, so the node is invalid", d.RealMemory, n.MemoryMiB),
			fmt.Sprintf("write RealMemory=%d", n.Slurm.RealMemory))
	}
	if threads := max(d.Geometry.CPUs, d.Geometry.Cores()*d.Geometry.ThreadsPerCore); n.CPU.CPUs > 0 && threads > n.CPU.CPUs {
		c.report(gres.Error, codes.Geometry, d.Position, fmt.Sprintf("%d CPUs are declared and the node has %d, so it is invalid", threads, n.CPU.CPUs),
			"write "+NodeLine(n.Name, gres.Slurm{Geometry: n.CPU.Geometry}))
	}
}

// checkCounts compares Gres= with the GPUs that gres.conf lists.
func (c *checker) checkCounts(gpus []Record) {
	d, types := c.declared, c.declared.GPUTypes()
	if !d.Listed {
		return
	}
	right := "write Gres=" + gres.Resources(c.node.Slurm.Gres)
	if len(c.node.GPUs) == 0 {
		right = "remove the GPUs from Gres="
	}
	declared := map[string]int{}
	for _, r := range d.Gres {
		if r.Name == "gpu" {
			declared[r.Type] += r.Count
		}
	}
	switch {
	case gres.Total(d.Gres, "gpu") == 0 && len(gpus) > 0:
		c.report(gres.Error, codes.GresMissing, d.Position, fmt.Sprintf("the node has no Gres= for its %s, so nobody can request them", wording.Count(len(gpus), "GPU")), right)
		return
	case len(types) > 0 && declared[""] > 0:
		c.report(gres.Error, codes.TypeMixed, d.Position, "Gres= has GPUs with and without a type, and slurmd dies", right)
		return
	case len(types) == 0:
		types = []string{""}
	}
	listed := map[string]int{}
	for _, r := range gpus {
		if types[0] == "" {
			r.Type = ""
		}
		listed[r.Type]++
		if !slices.Contains(types, r.Type) && listed[r.Type] == 1 {
			c.reportType(r, right)
		}
	}
	for _, t := range types {
		c.compareCount(gres.Resource{Name: "gpu", Type: t, Count: declared[t]}, listed[t], right)
	}
	c.checkOrder(gpus)
}

func (c *checker) compareCount(declared gres.Resource, listed int, right string) {
	holder := "gres.conf"
	if c.GresConf == nil {
		holder = "the node"
	}
	counts := fmt.Sprintf("%s is declared, and %s has %d", gres.Resources([]gres.Resource{declared}), holder, listed)
	switch {
	case listed > declared.Count:
		c.report(gres.Error, codes.Count, c.declared.Position, counts+": with Links the node is invalid, and without them the rest are dropped", right)
	case listed < declared.Count:
		if len(c.node.GPUs) < gres.Total(c.declared.Gres, "gpu") {
			right = "bring the missing GPUs back (see `gresgen doctor`), or " + right
		} else if c.GresConf != nil {
			right = "list every GPU as `gresgen detect --format gres` does"
		}
		c.report(gres.Error, codes.Count, c.declared.Position, counts+`: the node is invalid ("count reported lower than configured")`, right)
	}
}

func (c *checker) reportType(r Record, right string) {
	if g := c.hardware(r); g != nil && c.declared.TypeOf(*g) != "" {
		right = "write Type=" + c.declared.TypeOf(*g)
	}
	c.report(gres.Error, codes.TypeMismatch, cmp.Or(r.Position, c.declared.Position),
		fmt.Sprintf("Type=%s is not in Gres=%s, letter for letter, so the node is invalid", cmp.Or(r.Type, "(none)"), gres.Resources(c.declared.Gres)), right)
}

// checkOrder finds an order of types in Gres= that makes Slurm regroup lines which were in the right order.
func (c *checker) checkOrder(gpus []Record) {
	regrouped := !slices.IsSortedFunc(gpus, func(a, b Record) int { return c.declared.CompareTypes(a.Type, b.Type) })
	if !regrouped || c.ConstrainDevices || c.GresConf != nil || slices.ContainsFunc(gpus, func(r Record) bool { return r.Multiple }) {
		return
	}
	c.report(gres.Warning, codes.Order, c.declared.Position,
		"Slurm regroups the GPUs by the types in Gres=, out of the runtime's order; without ConstrainDevices=yes, jobs land on the wrong GPUs",
		"write Gres="+gres.Resources(c.node.Slurm.Gres))
}
