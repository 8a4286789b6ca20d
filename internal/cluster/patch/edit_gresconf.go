package patch

import (
	"errors"
	"io/fs"
	"slices"
	"strings"

	"github.com/gresgen/gresgen/internal/cluster/merge"
	"github.com/gresgen/gresgen/internal/slurm/confedit"
	"github.com/gresgen/gresgen/internal/slurm/conftext"
	"github.com/gresgen/gresgen/internal/wording"
	"github.com/gresgen/gresgen/slurmconf"
)

// editGresConf takes the nodes that are handed over out of the site's GPU lines, and includes the fragment.
func editGresConf(files *confedit.Files, today *version, members []*merge.Member, plans plans, notes *notes) error {
	if !slices.ContainsFunc(members, func(m *merge.Member) bool { return plans[m.Name].handOver }) {
		return nil
	}
	source := conftext.Source{Substitutes: map[string]string{today.Fragment: ""}}
	if err := source.Read(today.GresPath); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := files.Open(today.GresPath, source.Lines); err != nil {
		return err
	}
	others := plans.keepingGPULines(today, members)
	othersList := slurmconf.Fold(others)
	maxNodeCount, _ := today.setting("maxnodecount")
	for _, l := range source.Lines {
		name, mode := l.Get("name"), l.Get("autodetect")
		listsGPUs := strings.EqualFold(name, "gpu")
		detects := name == "" && mode != "" && !strings.EqualFold(mode, "off")
		switch {
		case l.Key() == "nodename" && (listsGPUs || detects):
			names := expand(l.Get("nodename"))
			rest := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return plans[name].handOver })
			if len(rest) == 0 && len(names) > 0 {
				files.Remove(l.Position)
			} else if len(rest) < len(names) {
				files.Set(l.Position, []string{"NodeName=" + slurmconf.Fold(rest)})
			}
		case listsGPUs: // It covers every node.
			if len(others) == 0 {
				files.Remove(l.Position)
			} else {
				files.Prefix(l.Position, "NodeName="+othersList)
			}
			if maxNodeCount != "" {
				notes.change(nil, "dynamic nodes that did not answer lose the GPU lines that have no NodeName",
					"install gresgen-slurmd on them")
			}
		}
	}
	if today.Gres.IncludesFragment() {
		return nil
	}
	lines, err := keepAutoDetect(today.Gres, others)
	files.Append(today.GresPath, append(lines, "Include "+today.Fragment)...)
	notes.review(nil, "with the patch, Slurm does not start on a host that lacks "+today.Fragment,
		"first install gresgen on the controller and on every node, those that did not answer too")
	return err
}

// keepAutoDetect returns the line that keeps a global AutoDetect on some nodes. Without it, their hook would turn it off.
func keepAutoDetect(file *slurmconf.GresFile, nodes []string) (lines []string, err error) {
	var byMode wording.Groups[string, string]
	for _, name := range nodes {
		conf, err := file.For(name, "")
		if err != nil {
			return nil, err
		}
		standsAside := slices.ContainsFunc(conf.Records, isGPU)
		if mode, byName := conf.AutoDetect(); mode != "" && !byName && !standsAside {
			byMode.Add(mode, name)
		}
	}
	for mode, names := range byMode.All() {
		lines = append(lines, "NodeName="+slurmconf.Fold(names)+" AutoDetect="+mode)
	}
	return lines, nil
}

func isGPU(r slurmconf.Record) bool { return r.Name == "gpu" }
