package patch

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/cluster/fleet"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/vendors"
	"github.com/gresgen/gresgen/internal/wording"
	"github.com/gresgen/gresgen/slurmconf"
)

// loss is a part of the site's own configuration that the patch would take from a node. The zero value means no loss.
type loss struct{ why, remedy string }

// byHand is the remedy when the hook has no equivalent.
const byHand = "if jobs can do without that, take it out of your files, and make another patch"

// loss returns the first reason to withdraw a plan.
func (c comparison) loss(p plan) loss {
	switch {
	case p.handOver:
		return cmp.Or(c.withheldGPUs(), c.droppedGPU(), c.lostType(), c.lostSharing(), c.lostFlag(), c.lostFiles(), c.lostAutoDetect(),
			c.newError())
	case c.after.outcome() > c.before.outcome():
		return c.newError()
	}
	return loss{}
}

// withheldGPUs finds GPUs that the site's lines keep out of service.
// Lines with as many devices as the node has GPUs withhold none: if they miss one, their numbers are out of date.
func (c comparison) withheldGPUs() loss {
	own, gpus := c.before.ownGPUs(), c.after.Node.GPUs
	isUndeclared := func(r slurmconf.Record) bool {
		return !slices.ContainsFunc(c.before.types(), func(t string) bool { return strings.EqualFold(t, r.Type) })
	}
	if listed := slices.DeleteFunc(slices.Clone(own), isUndeclared); len(listed) >= max(c.before.count(), 1) {
		own = listed // Slurm drops a GPU whose Type is not declared.
	}
	devices := map[string]bool{}
	for _, r := range own {
		devices[strings.Join(r.Files, ",")] = true
	}
	if len(own) == 0 || len(devices) >= len(gpus) || c.before.autoDetect != "" && c.before.count() > len(devices) {
		return loss{}
	}
	var labels, names []string
	var last gres.GPU
	force := ""
	for _, g := range gpus {
		if _, listed := lineFor(own, g); !listed {
			labels, names, last = append(labels, g.Label()), append(names, path.Base(g.Files[len(g.Files)-1])), g
		} else if names != nil && last.Ahead(g) {
			force = " and `force_exclude = yes`"
		}
	}
	switch len(labels) {
	case 0:
		return loss{}
	case len(gpus):
		return loss{fmt.Sprintf("your lines list %s, and the hook would put %d GPUs into service", wording.Count(len(devices), "device"),
			len(gpus)),
			"correct the files in your lines, or remove the lines, and make another patch"}
	}
	return loss{"your lines leave out " + wording.List(labels) + ", which the hook would put into service",
		"to switch the node to the hook anyway, set `exclude = " + strings.Join(names, ", ") + "`" + force +
			" in its gresgen.conf and ask it again; to use all its GPUs, take it out of your GPU lines; then make another patch"}
}

// droppedGPU finds a GPU of the site's lines that the hook leaves out by default.
func (c comparison) droppedGPU() loss {
	for _, g := range c.after.Node.LeftOut {
		if _, listed := lineFor(c.before.ownGPUs(), g); listed && g.Omitted != gres.OmitExcluded {
			return loss{fmt.Sprintf("your lines list %s, which the hook leaves out (%s)", g.Label(), g.Omitted),
				"set `include` or `vendor` in the node's gresgen.conf, ask it again, and make another patch"}
		}
	}
	return loss{}
}

// lostType finds a type that jobs could no longer ask for, or that would mean other GPUs.
func (c comparison) lostType() loss {
	types, gpus := c.before.types(), c.after.Node.GPUs
	for _, t := range types {
		if c.isObsolete(t) {
			continue
		}
		given := slices.ContainsFunc(c.after.gpus, func(r slurmconf.Record) bool { return r.Type == t })
		if !given || c.before.countOf(t) > 0 && c.after.countOf(t) == 0 {
			l := loss{fmt.Sprintf("after switching to the hook, jobs could no longer ask for the type %.40s", t), byHand}
			if len(types) == 1 && !given && gres.IsWord(t) {
				l.remedy = fmt.Sprintf("add `%s = %s` under [types] in the node's gresgen.conf, ask it again, and make another patch",
					gpus[0].DefaultType(), t)
			}
			return l
		}
		for _, g := range gpus {
			was, _ := lineFor(c.before.ownGPUs(), g)
			if is, _ := lineFor(c.after.gpus, g); was.Type == t && is.Type != t {
				return loss{fmt.Sprintf("after switching to the hook, %s would have the type %s and not %.40s", g.Label(), is.Type, t),
					byHand}
			}
		}
	}
	return loss{}
}

// isObsolete reports whether a type names hardware that the node no longer has, and no job can get all that is declared of it.
// Any other type counts as the site's own choice, even on a broken node.
func (c comparison) isObsolete(gpuType string) bool {
	gpus, working := c.after.Node.GPUs, 0
	for _, g := range gpus {
		if r, _ := lineFor(c.before.gpus, g); r.Type == gpuType {
			working++
		}
	}
	return working < max(c.before.countOf(gpuType), 1) && namesOtherHardware(gpuType, gpus)
}

// sliceName finds a MIG profile or an AMD partition mode in a type.
var sliceName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`[0-9]g\.[0-9]+gb|(^|[^a-z])[dtqc]px|_mig$`) })

// namesOtherHardware reports whether a type is the name of another model, or of these GPUs when they were divided otherwise.
func namesOtherHardware(gpuType string, gpus []gres.GPU) bool {
	lower := strings.ToLower(gpuType)
	soldAsWhole := func(g gres.GPU) bool {
		g.Type = gpuType
		return g.SoldAsWhole()
	}
	if sliceName().MatchString(lower) || slices.ContainsFunc(gpus, soldAsWhole) {
		return true
	}
	hasModel := func(model string) bool {
		return strings.Contains("_"+strings.ReplaceAll(lower, "-", "_")+"_", "_"+model+"_")
	}
	if slices.ContainsFunc(gpus, func(g gres.GPU) bool { return hasModel(g.Model) }) {
		return false
	}
	return slices.ContainsFunc(vendors.All, func(v vendors.Vendor) bool {
		return slices.ContainsFunc(slices.Collect(maps.Values(v.Models)), func(m vendors.Model) bool { return hasModel(m.Name) })
	})
}

func (c comparison) lostSharing() loss {
	if c.before.noConsume && !c.after.noConsume {
		return loss{"its corrected Gres= would lose no_consume", "correct Gres= by hand, and make another patch"}
	}
	return loss{}
}

func (c comparison) lostFlag() loss {
	for _, flag := range c.before.flags {
		if c.before.isOwn && flag != "countonly" && !slices.Contains(c.after.flags, flag) { // CountOnly gives jobs nothing.
			return loss{fmt.Sprintf("after switching to the hook, it would lose Flags=%.40s", flag), byHand}
		}
	}
	return loss{}
}

// lostFiles finds a file that jobs get with a GPU, as MultipleFiles gives them the card's beside the render node.
func (c comparison) lostFiles() loss {
	for _, g := range c.after.Node.GPUs {
		was, _ := lineFor(c.before.ownGPUs(), g)
		for _, file := range was.Files {
			if !slices.Contains(g.Files, file) {
				return loss{fmt.Sprintf("after switching to the hook, jobs would not get %.60s with their GPU", file), byHand}
			}
		}
	}
	return loss{}
}

func (c comparison) lostAutoDetect() loss {
	for _, f := range c.after.Findings {
		if f.Code == codes.NeedsAutoDetect && c.before.autoDetect != "" {
			return loss{"the hook would turn AutoDetect off, and " + strings.TrimSuffix(f.Message, ", which is off on this node"), f.Remedy}
		}
	}
	return loss{}
}

// newError finds an error that makes the node worse than it is. A node that gives no GPU to jobs today can only get worse by failing.
func (c comparison) newError() loss {
	was := c.before.outcome()
	for _, f := range c.after.errors {
		isNew := !fleet.Has(c.before.errors, f.Code)
		if outcomeOf(f) > was && c.after.outcome() > was || isNew && was == nodeRuns && c.before.count() > 0 {
			return loss{"the patch would cause this error: " + f.Message, f.Remedy}
		}
	}
	return loss{}
}
