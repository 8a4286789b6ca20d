package slurmconf

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/ranges"
	"github.com/gresgen/gresgen/internal/wording"
)

// match is a GPU of gres.conf, with its paths resolved, and the hardware that it names.
type match struct {
	Record
	gpu *gres.GPU
}

// resolved returns r with the files to which its paths lead. A path that cannot be followed stays.
func (c *checker) resolved(r Record) Record {
	if c.Resolve == nil {
		return r
	}
	r.Files = slices.Clone(r.Files)
	for i, file := range r.Files {
		r.Files[i] = cmp.Or(c.Resolve(file), file)
	}
	return r
}

func (c *checker) hardware(r Record) *gres.GPU {
	r = c.resolved(r)
	for _, list := range [][]gres.GPU{c.node.GPUs, c.node.LeftOut} {
		if i := slices.IndexFunc(list, r.Names); i >= 0 {
			return &list[i]
		}
	}
	return nil
}

func (c *checker) isUnknown(file string) bool { return c.Resolve != nil && c.Resolve(file) == "" }

// checkDevices compares the GPUs of gres.conf with the hardware. kept are those of them that Slurm keeps.
func (c *checker) checkDevices(gpus, kept []Record) {
	listed := make([]match, 0, min(len(gpus), maxGresFiles))
	complete := true
	for _, r := range gpus[:min(len(gpus), maxGresFiles)] {
		g := c.hardware(r)
		twin := slices.IndexFunc(listed, func(m match) bool { return m.gpu == g })
		switch {
		case slices.ContainsFunc(r.Files, c.isMissing):
		case g == nil && slices.ContainsFunc(r.Files, c.isUnknown):
			complete = false
		case g == nil:
			complete = c.reportNotAGPU(r) && complete
		case twin < 0:
			listed = append(listed, match{c.resolved(r), g})
		case firstRepeat(kept) < 0 || r.Multiple: // Otherwise checkKept has reported it as fatal.
			c.fail(noEffect, codes.FileTwice, r.Position, "list each GPU once", "%s is also listed at %s", g.Label(), listed[twin].Position)
		}
	}
	c.reportUnknown()
	if complete {
		c.checkUnlisted(listed)
	}
	if len(listed) == 0 {
		return
	}
	c.checkFlags(listed)
	slices.SortStableFunc(listed, func(a, b match) int { return c.declared.CompareTypes(a.Type, b.Type) })
	c.checkIndexes(listed)
	for _, m := range listed {
		c.checkSocket(m)
		c.checkProfile(m)
	}
	if mode, _ := c.GresConf.AutoDetect(); mode == "" && len(listed) == len(gpus) {
		c.checkLinks(listed)
	}
}

// reportNotAGPU reports a line whose file is not a GPU's. It returns false if that line also explains why GPUs are unlisted.
func (c *checker) reportNotAGPU(r Record) bool {
	file := c.resolved(r).Files[0]
	for _, g := range c.node.All() {
		if g.MIG != nil && !r.Multiple && slices.Contains(g.Files[:1], file) {
			c.fail(noEffect, codes.MIGParent, r.Position, c.rightLine(Record{Files: g.Files, Multiple: true}),
				"%s is sliced by MIG, so jobs cannot use it whole; its instances must be listed instead", file)
			return false
		}
	}
	c.fail(noEffect, codes.NotAGPU, r.Position, c.rightLine(Record{}),
		"%s is not a GPU, but Slurm gives it to jobs", strings.Join(r.Files, ","))
	return true
}

func (c *checker) reportUnknown() {
	for _, r := range c.GresConf.Records {
		if i := slices.IndexFunc(r.Files, c.isUnknown); i >= 0 {
			c.warn(codes.Unchecked, r.Position, "run `gresgen check` on the node",
				"%s is unchecked, because the node's answer does not cover that file", r.Files[i])
		}
	}
}

func (c *checker) checkUnlisted(listed []match) {
	var unlisted []string
	var first Record
	for place, g := range c.node.All() {
		if slices.ContainsFunc(listed, func(m match) bool { return m.Names(g) }) {
			continue
		}
		if i := slices.IndexFunc(listed, func(m match) bool { return g.Ahead(*m.gpu) }); i >= 0 {
			c.fail(noEffect, codes.IndexShift, listed[i].Position, "list it too, or unbind it from its driver",
				"%s is not listed but the runtime counts it before %s, so jobs land on the wrong GPU, even with ConstrainDevices",
				g.Label(), listed[i].gpu.Label())
		}
		// A site may well schedule only the vendor that we would not have chosen.
		if place < len(c.node.GPUs) &&
			(len(listed) == 0 || slices.ContainsFunc(listed, func(m match) bool { return m.gpu.Vendor == g.Vendor })) {
			if len(unlisted) == 0 {
				first = c.right[place]
			}
			unlisted = append(unlisted, g.Label())
		}
	}
	if len(unlisted) > 0 {
		remedy := "add a line for each, such as " + first.String() +
			", and count it in Gres=; to keep a GPU out of service, set `exclude` in gresgen.conf"
		c.fail(noEffect, codes.GPUUnlisted, gres.Position{File: c.GresConf.path()}, remedy,
			"gres.conf does not list %s, so nobody can request them", wording.List(unlisted))
	}
}

// checkIndexes makes sure that a job's index N is the runtime's GPU N.
func (c *checker) checkIndexes(listed []match) {
	const constrain = "set ConstrainDevices=yes in cgroup.conf, with TaskPlugin=task/cgroup"
	if c.ConstrainDevices {
		return
	}
	for i, m := range listed {
		switch {
		case m.gpu.MIG != nil:
			c.fail(noEffect, codes.NeedsConstrain, m.Position, constrain,
				"without ConstrainDevices=yes a job cannot be confined to its MIG instance")
		case m.gpu.Vendor != listed[0].gpu.Vendor:
			c.fail(noEffect, codes.NeedsConstrain, m.Position, constrain,
				"with two vendors and without ConstrainDevices=yes, jobs land on the wrong GPUs")
		case i > 0 && m.gpu.Ahead(*listed[i-1].gpu):
			c.fail(noEffect, codes.Order, m.Position, "order the lines as `gresgen detect --format gres` does, with Gres="+c.rightGres(),
				"Slurm counts %s after %s and the runtime before it, so jobs land on the wrong GPUs",
				m.gpu.Label(), listed[i-1].gpu.Label())
		default:
			continue
		}
		return
	}
}

// checkFlags judges the first line's flags, which the later lines inherit.
func (c *checker) checkFlags(listed []match) {
	first := listed[0]
	var gpus []gres.GPU // one of each vendor in a row
	for i, m := range listed {
		if i == 0 || m.gpu.Vendor != listed[i-1].gpu.Vendor {
			gpus = append(gpus, *m.gpu)
		}
	}
	right, have := flagsFor(gpus), flagList(first.Flags)
	noEnv := slices.Contains(have, "no_gpu_env")
	lacking := slices.ContainsFunc(flagList(right), func(flag string) bool { return !slices.Contains(have, flag) })
	switch {
	case !noEnv && !slices.ContainsFunc(have, isEnvFlag):
		c.warn(codes.FlagsMissing, first.Position, "add Flags="+right+" to each GPU line",
			"without Flags Slurm sets every vendor's variables, and ROCm applies two of them in turn")
	case lacking && (c.ConstrainDevices || noEnv):
		c.warn(codes.FlagsWrong, first.Position, "write Flags="+right+" on each GPU line",
			"Flags=%.80s does not tell jobs which GPUs are theirs", first.Flags)
	case lacking:
		c.fail(noEffect, codes.FlagsWrong, first.Position, "write Flags="+right+" on each GPU line",
			"Flags=%.80s is for another vendor, so jobs can use GPUs that are not theirs", first.Flags)
	}
}

func (c *checker) checkSocket(m match) {
	g, list := c.geometry(), strings.Trim(m.Cores, "[]")
	if list == m.gpu.LocalCores || c.node.CPU.Uneven || g.Cores() != c.node.CPU.Cores() || ranges.Highest(list) >= g.Cores() {
		return
	}
	socket := g.SocketOf(list)
	if socket != "" && m.gpu.LocalCores != "" && !overlap(socket, m.gpu.LocalCores) {
		c.fail(noEffect, codes.CoresWrongSocket, m.Position, c.rightLine(m.Record),
			"%s is near cores %s, not %s, so its jobs run on the far socket", m.gpu.Label(), m.gpu.LocalCores, m.Cores)
	}
}

var profileInType = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?:[0-9]+c\.)?[0-9]+g\.[0-9]+gb`) })

// checkProfile finds a Type that promises another MIG profile than the instance has.
func (c *checker) checkProfile(m match) {
	promised := profileInType().FindString(strings.ToLower(m.Type))
	switch mig := m.gpu.MIG; {
	case promised == "":
	case mig == nil:
		c.fail(noEffect, codes.MIGType, m.Position, "write Type="+m.gpu.DefaultType()+", and declare that",
			"Type=%s names a MIG profile, but %s is a whole GPU", m.Type, m.gpu.Label())
	case mig.Profile == "":
	case !strings.Contains(profileInType().FindString(mig.Profile), promised) && !strings.Contains(mig.RoundedProfile, promised):
		c.fail(noEffect, codes.MIGType, m.Position, "write Type="+m.gpu.DefaultType()+", and declare that",
			"Type=%s, but the MIG instance %s is a %s", m.Type, m.gpu.Label(), mig.Profile)
	}
}

// overlap reports whether two lists of cores share one.
func overlap(a, b string) bool {
	first, _ := ranges.Parse(a) // gresgen wrote both lists, so they parse.
	second, _ := ranges.Parse(b)
	return slices.ContainsFunc(first, func(core int) bool {
		_, found := slices.BinarySearch(second, core)
		return found
	})
}
