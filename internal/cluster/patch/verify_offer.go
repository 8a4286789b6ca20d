package patch

import (
	"slices"
	"strings"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/cluster/fleet"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/vendors"
	"github.com/gresgen/gresgen/slurmconf"
)

// offer is what a node gives to jobs under one version of the files.
type offer struct {
	fleet.Verdict
	// noConsume is set if Gres= has GPUs that jobs share.
	noConsume bool
	// gpus has a record for each GPU of gres.conf, in Slurm's order. isOwn is set if they are the site's, and not the hook's.
	gpus  []slurmconf.Record
	isOwn bool
	// flags are those of any GPU line. The lines that have none inherit them.
	flags []string
	// autoDetect is the mode of AutoDetect, if that finds this node's GPUs.
	autoDetect string
	errors     []gres.Finding
}

func offerOf(site *fleet.Site, v fleet.Verdict) *offer {
	o := &offer{Verdict: v, gpus: v.GresConf.GPUs(v.Node.Declared)}
	for i, r := range o.gpus {
		o.gpus[i] = v.Resolved(r)
	}
	for _, r := range v.GresConf.Records {
		if isGPU(r) {
			o.isOwn = o.isOwn || r.File != site.Fragment
			o.flags = append(o.flags, strings.FieldsFunc(strings.ToLower(r.Flags), func(r rune) bool { return r == ',' })...)
		}
	}
	written, _ := site.Config.Own(v.Node.Name)
	for _, item := range gresItem().FindAllString(strings.ToLower(strings.Join(written, ",")), -1) {
		o.noConsume = o.noConsume || strings.HasPrefix(item, "gpu:") && strings.Contains(item, ":no_consume")
	}
	mode, _ := v.GresConf.AutoDetect()
	if slices.ContainsFunc(v.Node.GPUs, func(g gres.GPU) bool { return slices.Contains(vendors.Named(g.Vendor).AutoDetect, mode) }) {
		o.autoDetect = mode
	}
	for _, f := range v.Findings {
		if f.Severity == gres.Error {
			o.errors = append(o.errors, f)
		}
	}
	return o
}

// ownGPUs returns the GPUs of the site's own lines.
func (o *offer) ownGPUs() []slurmconf.Record {
	if !o.isOwn {
		return nil
	}
	return o.gpus
}

func (o *offer) count() int { return gres.Total(o.Node.Declared.Gres, "gpu") }

// countOf is the declared number of a type.
func (o *offer) countOf(gpuType string) int {
	others := func(r gres.Resource) bool { return r.Type != gpuType }
	return gres.Total(slices.DeleteFunc(slices.Clone(o.Node.Declared.Gres), others), "gpu")
}

// types returns the GPU types of Gres=, or else those of the site's own lines.
func (o *offer) types() []string {
	types := slices.DeleteFunc(o.Node.Declared.GPUTypes(), func(t string) bool { return o.countOf(t) == 0 })
	if len(types) > 0 {
		return types
	}
	for _, r := range o.ownGPUs() {
		if r.Type != "" && !slices.Contains(types, r.Type) {
			types = append(types, r.Type)
		}
	}
	return types
}

// The outcomes of starting Slurm on a node, from good to bad.
const (
	nodeRuns = iota
	nodeInvalid
	daemonDies
)

// outcome leaves out the errors that have nothing to do with the GPUs, since the patch corrects those either way.
func (o *offer) outcome() int {
	worst := nodeRuns
	for _, f := range o.errors {
		if !slices.Contains([]string{codes.RealMemory, codes.Geometry, codes.ByteOrderMark}, f.Code) {
			worst = max(worst, outcomeOf(f))
		}
	}
	return worst
}

func outcomeOf(f gres.Finding) int {
	switch f.Effect {
	case gres.SlurmdDies, gres.ControllerDies:
		return daemonDies
	case gres.NodeInvalid:
		return nodeInvalid
	}
	return nodeRuns
}

// lineFor returns the record that names a GPU.
func lineFor(records []slurmconf.Record, g gres.GPU) (slurmconf.Record, bool) {
	if i := slices.IndexFunc(records, func(r slurmconf.Record) bool { return r.Names(g) }); i >= 0 {
		return records[i], true
	}
	return slurmconf.Record{}, false
}
