package patch

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gresgen/gresgen/slurmconf"
)

// editGresConf takes the nodes that are handed over out of the site's GPU lines, and includes the fragment.
func (m *maker) editGresConf() error {
	if !slices.ContainsFunc(slices.Collect(maps.Values(m.plans)), func(p *plan) bool { return p.handOver }) {
		return nil
	}
	statements, err := m.files.statements(m.site.Gres.Lines())
	if err != nil {
		return err
	}
	others := slurmconf.Fold(m.untouched())
	for _, s := range statements {
		name, mode := s.get(key{"Name"}), s.get(key{"AutoDetect"})
		listsGPUs := strings.EqualFold(name, "gpu")
		detects := name == "" && mode != "" && !strings.EqualFold(mode, "off")
		switch {
		case s.startsWith(nodeName) && (listsGPUs || detects):
			m.takeOut(s)
		case detects && others != "" && !m.site.Gres.IncludesFragment():
			m.review(nil, fmt.Sprintf("the hook overrides AutoDetect=%.20s on every node that runs it, also on those that the patch leaves as they are", mode),
				fmt.Sprintf("to keep it there, add NodeName=%s AutoDetect=%.20s", others, mode))
		case listsGPUs && others == "":
			s.replace(s.comments()...)
		case listsGPUs:
			s.replace(s.prefixed(change{nodeName, others}))
		}
	}
	if m.site.Gres.IncludesFragment() {
		return nil
	}
	main, err := m.files.open(m.site.GresPath)
	if err != nil {
		return err
	}
	main.insert(len(main.text), "Include "+m.site.Fragment)
	m.review(nil, "with the patch, Slurm does not start on a host that lacks "+m.site.Fragment,
		"first install gresgen on the controller and on every node, those that did not answer too")
	return nil
}

func (m *maker) takeOut(s *statement) {
	names := expand(s.get(nodeName))
	switch rest := slices.DeleteFunc(slices.Clone(names), m.isHandedOver); len(rest) {
	case len(names):
	case 0:
		s.replace(s.comments()...)
	default:
		s.replace(s.with(change{nodeName, slurmconf.Fold(rest)}))
	}
}
