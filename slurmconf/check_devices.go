package slurmconf

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/ranges"
	"github.com/gresgen/gresgen/internal/wording"
)

// match is a GPU of gres.conf and the hardware that it names.
type match struct {
	Record
	gpu *gres.GPU
}

func (c *checker) hardware(r Record) *gres.GPU {
	for _, list := range [][]gres.GPU{c.node.GPUs, c.node.LeftOut} {
		if i := slices.IndexFunc(list, r.Names); i >= 0 {
			return &list[i]
		}
	}
	return nil
}

// checkDevices compares the GPUs of gres.conf with the hardware.
func (c *checker) checkDevices(gpus []Record) {
	var listed []match
	for _, r := range gpus[:min(len(gpus), maxGresFiles)] {
		g := c.hardware(r)
		twin := slices.IndexFunc(listed, func(m match) bool { return m.gpu == g })
		switch {
		case slices.ContainsFunc(r.Files, func(file string) bool { return !c.exists(r, file) }):
		case g == nil:
			c.report(gres.Error, codes.NotAGPU, r.Position, strings.Join(r.Files, ",")+" is no GPU, yet Slurm gives it to jobs", c.rightLine(Record{}))
		case twin >= 0:
			c.report(gres.Error, codes.FileTwice, r.Position, fmt.Sprintf("%s is also listed at %s, so slurmd dies or ignores this one", g.Label(), listed[twin].Position), "list each GPU once")
		default:
			listed = append(listed, match{r, g})
		}
	}
	slices.SortStableFunc(listed, func(a, b match) int { return c.declared.CompareTypes(a.Type, b.Type) })
	c.checkUnlisted(listed)
	if len(listed) == 0 {
		return
	}
	c.checkIndexes(listed)
	c.checkFlags(listed)
	for _, m := range listed {
		c.checkSocket(m)
	}
	if len(listed) == len(gpus) {
		c.checkLinks(listed)
	}
}

func (c *checker) checkUnlisted(listed []match) {
	pos := gres.Position{File: c.GresConf.files[0]}
	var idle []string
	var first Record
	for _, g := range c.node.All() {
		if slices.ContainsFunc(listed, func(m match) bool { return m.Names(g) }) {
			continue
		}
		if i := slices.IndexFunc(listed, func(m match) bool { return g.Ahead(*m.gpu) }); i >= 0 {
			c.report(gres.Error, codes.IndexShift, listed[i].Position,
				fmt.Sprintf("%s is not listed but the runtime counts it before %s, so jobs land on the wrong GPU, even with ConstrainDevices", g.Label(), listed[i].gpu.Label()),
				"list it too, or unbind it from its driver")
		}
		// A site may well schedule only the vendor that we would not have chosen.
		if g.Omitted == "" && (len(listed) == 0 || slices.ContainsFunc(listed, func(m match) bool { return m.gpu.Vendor == g.Vendor })) {
			idle = append(idle, g.Label())
			if len(idle) == 1 {
				first = Record{Files: g.Files}
			}
		}
	}
	if len(idle) > 0 {
		c.report(gres.Error, codes.GPUUnlisted, pos, "nobody can request "+wording.List(idle)+": not listed", c.rightLine(first))
	}
}

// checkIndexes makes sure that a job's index N is the runtime's GPU N.
func (c *checker) checkIndexes(listed []match) {
	if c.ConstrainDevices {
		return
	}
	for i, m := range listed {
		var code, message string
		remedy := "set ConstrainDevices=yes in cgroup.conf, with TaskPlugin=task/cgroup"
		switch {
		case m.gpu.MIG != nil:
			code, message = codes.NeedsConstrain, "without ConstrainDevices=yes a job cannot be held to its MIG instance"
		case m.gpu.Vendor != listed[0].gpu.Vendor:
			code, message = codes.NeedsConstrain, "with two vendors and without ConstrainDevices=yes, jobs land on the wrong GPUs"
		case i > 0 && m.gpu.Ahead(*listed[i-1].gpu):
			code, message = codes.Order, fmt.Sprintf("Slurm counts %s after %s and the runtime before it, so jobs land on the wrong GPUs", m.gpu.Label(), listed[i-1].gpu.Label())
			remedy = "order the lines as `gresgen detect --format gres` does, with Gres=" + gres.Resources(c.node.Slurm.Gres)
		default:
			continue
		}
		c.report(gres.Error, code, m.Position, message, remedy)
		return
	}
}

func (c *checker) checkFlags(listed []match) {
	// Later lines inherit the first one's flags.
	first := slices.MinFunc(listed, func(a, b match) int { return cmp.Compare(c.rank(a.Record), c.rank(b.Record)) })
	gpus := make([]gres.GPU, len(listed))
	for i, m := range listed {
		gpus[i] = *m.gpu
	}
	right, have := flagsFor(gpus), envFlags(first.Flags)
	lacking := slices.ContainsFunc(envFlags(right), func(flag string) bool { return !slices.Contains(have, flag) })
	switch {
	case first.Flags == "":
		c.report(gres.Warning, codes.FlagsMissing, first.Position, "without Flags Slurm sets every vendor's variables, and ROCm applies two of them in turn", "add Flags="+right)
	case lacking && (c.ConstrainDevices || slices.Contains(have, "no_gpu_env")):
		c.report(gres.Warning, codes.FlagsWrong, first.Position, fmt.Sprintf("Flags=%.80s does not tell jobs which GPUs are theirs", first.Flags), "write Flags="+right)
	case lacking:
		c.report(gres.Error, codes.FlagsWrong, first.Position, fmt.Sprintf("Flags=%.80s is for another vendor, so jobs can use GPUs that are not theirs", first.Flags), "write Flags="+right)
	}
}

func (c *checker) rank(r Record) int {
	return slices.IndexFunc(c.GresConf.Records, func(other Record) bool { return other.Position == r.Position })
}

func (c *checker) checkSocket(m match) {
	g := c.geometry()
	if !c.checkCores(m.Record) || c.node.CPU.Uneven || g.Cores() != c.node.CPU.Cores() {
		return
	}
	socket := g.SocketOf(strings.Trim(m.Cores, "[]"))
	if socket != "" && m.gpu.LocalCores != "" && !overlap(socket, m.gpu.LocalCores) {
		c.report(gres.Error, codes.CoresWrongSocket, m.Position,
			fmt.Sprintf("%s is near cores %s, not %s, so its jobs run on the far socket", m.gpu.Label(), m.gpu.LocalCores, m.Cores), c.rightLine(m.Record))
	}
}

// checkLinks compares Links with the wiring. Partitions of one GPU may have any count that ranks them first.
func (c *checker) checkLinks(listed []match) {
	place := make([]int, len(listed))
	for i, m := range listed {
		place[i] = slices.IndexFunc(c.node.GPUs, m.Names)
	}
	if slices.Contains(place, -1) || c.node.Slurm.OmitLinks {
		return
	}
	for i, m := range listed {
		if m.gpu.Links == nil {
			continue
		}
		wired := make([]int, len(listed))
		for j := range listed {
			wired[j] = m.gpu.Links[place[j]]
		}
		written := strings.Split(m.Links, ",")
		switch {
		case m.Links == "" && slices.Max(wired) > 0:
			c.report(gres.Warning, codes.LinksMissing, m.Position, "without Links, Slurm may give jobs GPUs that are not wired together", c.rightLine(m.Record))
			return
		case len(written) != len(wired) || m.Links == "":
		case slices.Contains(written, "-1") && written[i] != "-1":
			c.report(gres.Error, codes.Links, m.Position, fmt.Sprintf("the -1 in Links is not at the GPU's own place, %d, so Slurm misplaces jobs", i), c.rightLine(m.Record))
		case m.Links != formatLinks(wired) && !slices.Contains(wired, gres.SiblingLinks):
			c.report(gres.Warning, codes.LinksDiffer, m.Position, "Links differs from the wiring, which is "+formatLinks(wired), c.rightLine(m.Record))
		}
	}
}

// overlap reports whether two lists of cores share one.
func overlap(a, b string) bool {
	first, _ := ranges.Parse(a) // Both are of our own making.
	second, _ := ranges.Parse(b)
	return slices.ContainsFunc(first, func(core int) bool {
		_, found := slices.BinarySearch(second, core)
		return found
	})
}
