package patch

import (
	"slices"
	"strings"

	"github.com/gresgen/gresgen/internal/cluster/merge"
	"github.com/gresgen/gresgen/internal/wording"
	"github.com/gresgen/gresgen/slurmconf"
)

// editGresConf takes the nodes that are handed over out of the site's GPU lines, and includes the fragment.
func (d *draft) editGresConf() error {
	if !slices.ContainsFunc(d.members, func(member *merge.Member) bool { return d.isHandedOver(member.Name) }) {
		return nil
	}
	statements, err := d.files.statements(d.site.Gres.Lines())
	if err != nil {
		return err
	}
	untouched := d.untouched()
	others := slurmconf.Fold(untouched)
	for _, s := range statements {
		name, mode := s.Get("name"), s.Get("autodetect")
		listsGPUs := strings.EqualFold(name, "gpu")
		detects := name == "" && mode != "" && !strings.EqualFold(mode, "off")
		switch {
		case s.startsWith(nodeName) && (listsGPUs || detects):
			d.takeOut(s)
		case listsGPUs:
			d.restrict(s, others)
		}
	}
	if d.site.Gres.IncludesFragment() {
		return nil
	}
	main, err := d.files.open(d.site.GresPath)
	if err != nil {
		return err
	}
	added, err := d.keepAutoDetect(untouched)
	main.insert(len(main.text), append(added, "Include "+d.site.Fragment)...)
	d.remarks.review(nil, "with the patch, Slurm does not start on a host that lacks "+d.site.Fragment,
		"first install gresgen on the controller and on every node, those that did not answer too")
	return err
}

func (d *draft) takeOut(s *statement) {
	names := expand(s.get(nodeName))
	switch rest := slices.DeleteFunc(slices.Clone(names), d.isHandedOver); len(rest) {
	case len(names):
	case 0:
		s.replace(s.comments()...)
	default:
		s.replace(s.with(change{nodeName, slurmconf.Fold(rest)}))
	}
}

// restrict keeps a GPU line that covers every node for a host list only.
func (d *draft) restrict(s *statement, hosts string) {
	if hosts == "" {
		s.replace(s.comments()...)
	} else {
		s.replace(s.prefixed(change{nodeName, hosts}))
	}
	if d.before.setting("maxnodecount") != "" {
		d.remarks.change(nil, "dynamic nodes that did not answer lose the GPU lines that have no NodeName",
			"install gresgen-slurmd on them")
	}
}

// keepAutoDetect returns the line that keeps a global AutoDetect on some nodes. Without it, their hook would turn it off.
func (d *draft) keepAutoDetect(nodes []string) ([]string, error) {
	var byMode wording.Groups[string, string]
	for _, name := range nodes {
		conf, err := d.site.Gres.For(name, "")
		if err != nil {
			return nil, err
		}
		standsAside := slices.ContainsFunc(conf.Records, isGPU)
		if mode, byName := conf.AutoDetect(); mode != "" && !byName && !standsAside {
			byMode.Add(mode, name)
		}
	}
	var lines []string
	for mode, names := range byMode.All() {
		lines = append(lines, "NodeName="+slurmconf.Fold(names)+" AutoDetect="+mode)
	}
	return lines, nil
}

func isGPU(r slurmconf.Record) bool { return r.Name == "gpu" }
