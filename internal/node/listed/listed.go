// Package listed finds the GPUs that Slurm's indexes name.
package listed

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/hardware/sysfs"
	"github.com/gresgen/gresgen/internal/node/check"
	"github.com/gresgen/gresgen/internal/node/inspect"
	"github.com/gresgen/gresgen/internal/node/stored"
	"github.com/gresgen/gresgen/internal/slurm/jobenv"
	"github.com/gresgen/gresgen/slurmconf"
)

// Records returns the GPUs in Slurm's order. It uses the first source that exists: the named file, gres.conf, the fragment.
// If that lists no GPU, it uses the hardware, as AutoDetect would.
func Records(env jobenv.Env, view inspect.View, named string, dir stored.Dir) ([]slurmconf.Record, error) {
	var err error
	conf := view.Site.GresConf
	if named != "" || conf == nil {
		conf, err = check.GresConf(view, named, nil)
	}
	if named != "" && err != nil {
		return nil, err
	}
	if err != nil {
		conf, err = check.GresConf(view, dir.Fragment(), nil)
	}
	if err == nil {
		if listed := conf.GPUs(view.Site.Declared); len(listed) > 0 {
			return followLinks(listed), nil
		}
	}
	return Presumed(env, view.Node, view.Partial), nil
}

// followLinks replaces names such as those in /dev/dri/by-path by the files that they lead to.
func followLinks(records []slurmconf.Record) []slurmconf.Record {
	for _, r := range records {
		for i, file := range r.Files {
			if !strings.Contains(file, "/by-") {
				continue
			}
			target, _ := filepath.EvalSymlinks(file) // A missing file names no GPU either way.
			r.Files[i] = cmp.Or(target, file)
		}
	}
	return records
}

// Presumed returns the records to assume if gres.conf lists no GPU, as under AutoDetect: Slurm's order is then the runtime's.
func Presumed(env jobenv.Env, n *gres.Node, confined bool) []slurmconf.Record {
	gpus := n.GPUs
	hidden := slices.DeleteFunc(slices.Clone(n.LeftOut), func(g gres.GPU) bool { return g.Omitted != gres.OmitConfined || g.Integrated })
	// The kernel does not list the hidden GPUs' partitions, so only whole ones can be counted.
	countable := len(hidden) > 0 &&
		!slices.ContainsFunc(n.All(), func(g gres.GPU) bool { return g.Files == nil || g.Mode() != "SPX" || g.MIG != nil })
	if countable {
		gpus = slices.Concat(gpus, hidden)
		slices.SortStableFunc(gpus, func(a, b gres.GPU) int { return sysfs.CompareAddresses(a.PCI, b.PCI) })
	}
	records := make([]slurmconf.Record, len(gpus))
	for i, g := range gpus {
		records[i].Files = g.Files
	}
	indexes, _ := env.Given() // The caller reports the error.
	isOpen := func(index int) bool { return index < len(gpus) && gpus[index].Omitted == "" }
	fits := !slices.ContainsFunc(indexes, func(index int) bool { return !isOpen(index) }) || env.Number("SLURM_GPUS_ON_NODE") > len(n.GPUs)
	if !confined || len(indexes) == 0 || countable && fits {
		return records
	}
	// The hidden GPUs cannot be numbered, so assume that the visible ones are those at the job's indexes.
	spread := make([]slurmconf.Record, slices.Max(indexes)+1)
	for i := range min(len(indexes), len(n.GPUs)) {
		spread[indexes[i]].Files = n.GPUs[i].Files
	}
	return spread
}
