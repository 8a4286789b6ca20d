package patch

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/vendors"
	"github.com/gresgen/gresgen/internal/wording"
	"github.com/gresgen/gresgen/slurmconf"
)

// noteChanges says what jobs will see differently on nodes that are handed over.
func (c comparison) noteChanges(n *notes, names []string) {
	for _, what := range []string{c.changedDevices(), c.changedOrder(), c.changedVariables(), c.changedCores(), c.changedLinks()} {
		if what != "" {
			n.change(names, what, "")
		}
	}
	if c.before.autoDetect != "" && c.after.autoDetect == "" {
		n.change(names, "AutoDetect="+c.before.autoDetect+" is turned off, so --gpu-freq has no effect", "")
	}
	for _, f := range slices.Concat(c.after.Findings, c.after.Node.Findings) {
		if f.Code == codes.CoresOmitted || f.Code == codes.ReleaseUnknown {
			n.review(names, f.Message, f.Remedy)
		}
	}
	c.noteErrors(n, names, nodeRuns)
}

// noteErrors reports the errors in the patched files that lead to the given outcome or a worse one.
func (c comparison) noteErrors(n *notes, names []string, least int) {
	for _, f := range c.after.errors {
		if outcomeOf(f) < least {
			continue
		}
		if i := slices.IndexFunc(c.before.errors, func(old gres.Finding) bool { return old.Message == f.Message }); i >= 0 {
			n.review(names, "the patch does not correct this: "+c.before.errors[i].Summary(), f.Remedy)
		} else {
			n.review(names, "after the patch: "+f.Message, f.Remedy)
		}
	}
}

// changedDevices names the files that come into service or leave it, where the site's lines have listed some.
func (c comparison) changedDevices() string {
	filesOf := func(records []slurmconf.Record) (files []string) {
		for _, r := range records {
			files = append(files, r.Files...)
		}
		return files
	}
	without := func(files, others []string) string {
		return slurmconf.Fold(slices.DeleteFunc(slices.Clone(files), func(file string) bool { return slices.Contains(others, file) }))
	}
	own := c.before.ownGPUs()
	if len(own) == 0 || c.before.autoDetect != "" {
		return ""
	}
	// Slurm drops the GPUs beyond the declared number.
	was, is := filesOf(own[:min(len(own), cmp.Or(c.before.count(), len(own)))]), filesOf(c.after.gpus)
	switch gained, lost := without(is, was), without(was, is); {
	case gained != "" && lost != "":
		return "jobs get " + gained + " in place of " + lost
	case gained != "":
		return "jobs also get " + gained
	case lost != "":
		return "jobs no longer get " + lost
	}
	return ""
}

// anyGPU reports whether a GPU that was listed before has lines that differ in some way.
func (c comparison) anyGPU(differ func(was, is slurmconf.Record) bool) bool {
	return slices.ContainsFunc(c.after.Node.GPUs, func(g gres.GPU) bool {
		was, listed := lineFor(c.before.gpus, g)
		is, _ := lineFor(c.after.gpus, g)
		return listed && differ(was, is)
	})
}

func (c comparison) changedOrder() string {
	place := func(o *offer, r slurmconf.Record) int {
		return slices.IndexFunc(o.gpus, func(other slurmconf.Record) bool { return slices.Equal(other.Files, r.Files) })
	}
	moved := func(was, is slurmconf.Record) bool { return place(c.before, was) != place(c.after, is) }
	if c.before.autoDetect == "" && c.anyGPU(moved) { // AutoDetect sorts as the hook does.
		return "the GPUs get other numbers, so running jobs must end before slurmd restarts"
	}
	return ""
}

// changedVariables is about lines without Flags, for which Slurm sets the variables of every vendor.
func (c comparison) changedVariables() string {
	if len(c.before.ownGPUs()) == 0 || c.before.autoDetect != "" || len(c.before.flags) > 0 {
		return ""
	}
	var kept, lost []string
	for _, v := range vendors.All {
		if slices.Contains(c.after.flags, v.Flag) {
			kept = append(kept, v.Variable)
		} else {
			lost = append(lost, v.Variable)
		}
	}
	lost = append(lost, "GPU_DEVICE_ORDINAL") // OpenCL's
	return "jobs still get " + wording.List(kept) + ", but no longer " + wording.List(lost)
}

func (c comparison) changedCores() string {
	coresOf := func(o *offer) string {
		var all []string
		for _, r := range o.gpus {
			all = append(all, cmp.Or(r.Cores, "none"))
		}
		return fmt.Sprintf("%.100s", strings.Join(slices.Compact(all), " and "))
	}
	differ := func(was, is slurmconf.Record) bool { return strings.Trim(was.Cores, "[]") != is.Cores }
	if c.before.autoDetect != "" || !c.anyGPU(differ) {
		return ""
	}
	return changed("Cores", coresOf(c.before), coresOf(c.after)) + ", which decides the CPUs that a GPU's jobs can get"
}

func (c comparison) changedLinks() string {
	if c.anyGPU(func(was, is slurmconf.Record) bool { return was.Links != "" && was.Links != is.Links }) {
		return "your Links are replaced or left out, so jobs may get other sets of GPUs"
	}
	return ""
}
