package slurmconf

import (
	"slices"
	"strings"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/ranges"
)

const maxGresFiles = 1024

// checkLines applies the rules that slurmd applies while it parses, to every line of the node, declared or not.
func (c *checker) checkLines() {
	var flags inheritedFlags
	for _, r := range c.GresConf.inFileOrder() {
		c.checkFiles(r)
		c.checkCount(r)
		c.checkFlagsAgree(r, &flags)
	}
}

func (c *checker) checkFiles(r Record) {
	if r.Multiple && len(r.Files) < 2 {
		c.fail(gres.SlurmdDies, codes.Syntax, r.Position, "write File= instead", "MultipleFiles has one file")
	}
	if i := slices.IndexFunc(r.Files, c.isMissing); i >= 0 {
		c.fail(gres.SlurmdDies, codes.FileMissing, r.Position, c.rightLine(Record{Name: r.Name}), "%s does not exist", r.Files[i])
	}
}

func (c *checker) isMissing(file string) bool { return c.Exists != nil && !c.Exists(file) }

func (c *checker) checkCount(r Record) {
	count, isCount := parseCount(r.Count)
	switch {
	case r.Count == "":
	case !isCount:
		c.fail(gres.SlurmdDies, codes.Count, r.Position, "write a number, with K, M or G if you like",
			"Count=%.20s is not a number", r.Count)
	case len(r.Files) > 0 && count != r.devices() && !isShared(r.Name):
		c.fail(gres.SlurmdDies, codes.Count, r.Position, "remove Count", "Count=%.20s is not the number of devices in File", r.Count)
	}
}

func (r Record) devices() int {
	if r.Multiple {
		return 1
	}
	return len(r.Files)
}

// count is the number of resources that the line gives.
func (r Record) count() int {
	if count, isCount := parseCount(r.Count); isCount {
		return count
	}
	return max(r.devices(), 1)
}

// inheritedFlags is the last line that set the flags, which the next ones of its name must repeat or leave out.
type inheritedFlags struct {
	from  Record
	flags []string
}

var envFlagNames = []string{"amd_gpu_env", "intel_gpu_env", "nvidia_gpu_env", "opencl_env"}

// flagList returns the flags of a line, sorted.
func flagList(value string) []string {
	flags := strings.FieldsFunc(strings.ToLower(value), func(r rune) bool { return r == ',' })
	slices.Sort(flags)
	return slices.Compact(flags)
}

func isEnvFlag(flag string) bool { return slices.Contains(envFlagNames, flag) }

func (c *checker) checkFlagsAgree(r Record, last *inheritedFlags) {
	flags := flagList(r.Flags)
	setsEnv, noEnv := slices.ContainsFunc(flags, isEnvFlag), slices.Contains(flags, "no_gpu_env")
	switch {
	case setsEnv && noEnv:
		c.fail(gres.SlurmdDies, codes.FlagsDiffer, r.Position, c.rightLine(r), "no_gpu_env cannot be combined with the other flags")
	case (setsEnv || noEnv) && last.from.Name == r.Name && !slices.Equal(flags, last.flags):
		c.fail(gres.SlurmdDies, codes.FlagsDiffer, r.Position, "give all the lines the same Flags",
			"Flags=%.80s differs from the line at %s", r.Flags, last.from.Position)
	case setsEnv || noEnv:
		*last = inheritedFlags{r, flags}
	case r.Name == "gpu" && (r.Flags != "" || last.from.Name != "gpu"):
		// Slurm marks the default flags as such, so they differ from any that are written.
		*last = inheritedFlags{r, nil}
	}
}

// checkConsistency demands that all lines of a name have a File or none does, and the same for Type. It reports whether the GPUs' do.
func (c *checker) checkConsistency() (gpusAgree bool) {
	gpusAgree = true
	firsts := map[string]Record{}
	for _, r := range c.GresConf.Records {
		first, seen := firsts[r.Name]
		if !seen {
			firsts[r.Name] = r
			continue
		}
		switch {
		case !c.enabled(r.Name):
			continue
		case (len(r.Files) == 0) != (len(first.Files) == 0):
			c.fail(gres.SlurmdDies, codes.NoFile, r.Position, "give all of them a File",
				"of this %s line and the one at %s, only one has a File", r.Name, first.Position)
		case (r.Type == "") != (first.Type == ""):
			c.fail(gres.SlurmdDies, codes.TypeMixed, r.Position, "give all of them a Type, or none",
				"of this %s line and the one at %s, only one has a Type", r.Name, first.Position)
		case len(r.Files) == 0 && r.Type == "":
			c.fail(gres.SlurmdDies, codes.Count, r.Position, "keep one line",
				"%s is also counted at %s, with no File or Type to tell them apart", r.Name, first.Position)
		default:
			continue
		}
		gpusAgree = gpusAgree && r.Name != "gpu"
	}
	return gpusAgree
}

// geometry is the node as the controller sees it.
func (c *checker) geometry() gres.Geometry {
	if !c.declared.Listed {
		return c.node.Slurm.Geometry
	}
	return c.declared.Geometry
}

// checkedGeometry is the geometry that the controller checks Cores against.
func (c *checker) checkedGeometry() gres.Geometry {
	if !c.release.ChecksRealSockets() || c.declared.ConfigOverrides {
		return c.geometry()
	}
	found := gres.Node{CPU: c.node.CPU}
	found.Follow(&gres.Declared{SocketUnit: c.declared.SocketUnit}, gres.Policy{})
	if g := found.Slurm.Geometry; g.Cores() == c.geometry().Cores() && g.Sockets != c.geometry().Sockets {
		return g
	}
	return c.geometry()
}

// checkCores demands exactly one socket or all cores. Older releases accept other values, which then fail after an upgrade.
// effect is what Slurm does about a value that it refuses. It is none for a line that Slurm drops anyway.
func (c *checker) checkCores(r Record, effect gres.Effect) {
	g, list := c.geometry(), strings.Trim(r.Cores, "[]")
	if r.Cores == "" || g.Cores() == 0 {
		return
	}
	if ranges.Highest(list) >= g.Cores() {
		if !c.node.SlurmRelease.NeedsWholeSockets() { // Older releases take the numbers for CPUs, and guess.
			effect = noEffect
		}
		c.fail(effect, codes.Cores, r.Position, c.rightLine(r),
			"Cores=%.60s goes past the node's %d cores (Slurm counts cores, not CPUs or threads)", r.Cores, g.Cores())
		return
	}
	cores, err := ranges.Parse(list)
	if err != nil || len(cores) == 0 {
		c.fail(noEffect, codes.Cores, r.Position, c.rightLine(r), "Cores=%.60s is not a list of cores", r.Cores)
		return
	}
	sockets, partial := socketsOf(cores, g)
	checked := c.checkedGeometry()
	_, partOfReal := socketsOf(cores, checked)
	const notOneSocket = "Cores=%.60s is not one whole socket of the %d×%d cores declared"
	switch {
	case partOfReal && checked != g:
		c.fail(effect, codes.Cores, r.Position, c.rightLine(r),
			"Cores=%.60s does not cover whole sockets of the %d×%d cores that slurmd finds",
			r.Cores, checked.Sockets, checked.CoresPerSocket)
	case len(cores) == g.Cores() || !partial && sockets == 1:
	case c.node.SlurmRelease == "":
		c.fail(noEffect, codes.Cores, r.Position, c.rightLine(r), notOneSocket+"; Slurm %s and later refuse that",
			r.Cores, g.Sockets, g.CoresPerSocket, firstToRefuse(partial))
	case partOfReal && c.release.NeedsWholeSockets() || c.release.NeedsOneSocket():
		c.fail(effect, codes.Cores, r.Position, c.rightLine(r), notOneSocket, r.Cores, g.Sockets, g.CoresPerSocket)
	default:
		c.fail(noEffect, codes.Cores, r.Position, c.rightLine(r), notOneSocket+"; Slurm %s accepts that, but %s and later do not",
			r.Cores, g.Sockets, g.CoresPerSocket, c.release, firstToRefuse(partOfReal))
	}
}

// socketsOf counts the sockets that some cores touch, and reports whether they fill any of them only in part.
func socketsOf(cores []int, g gres.Geometry) (count int, partial bool) {
	touched := map[int]bool{}
	for _, core := range cores {
		touched[core/g.CoresPerSocket] = true
	}
	return len(touched), len(touched)*g.CoresPerSocket != len(cores)
}

// firstToRefuse is the first release that refuses part of a socket, or else several whole ones.
func firstToRefuse(partial bool) gres.Release {
	if partial {
		return "24.11"
	}
	return "25.11"
}
