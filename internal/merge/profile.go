package merge

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/wording"
	"github.com/gresgen/gresgen/slurmconf"
)

// profile is all of a node but its name, its memory and its GPUs' ids, as text that can be compared.
type profile struct {
	key  string
	node *gres.Node // the first that had this profile

	nodeLine, gresLines string
	// models is the GPU models on the bus; cpus and gpus tell the kinds with those models apart.
	models, cpus, gpus         string
	modes, links               string
	drivers, libraries, memory string
	warnings                   []string
}

func newProfile(n *gres.Node) *profile {
	p := &profile{node: n}
	settings := n.Slurm
	settings.RealMemory = 0
	p.nodeLine = slurmconf.NodeLine("", settings)
	var lines, links strings.Builder
	for _, r := range slurmconf.Records(n) {
		lines.WriteString(r.String() + "\n")
	}
	var models, types, modes, memory, drivers, libraries []string
	for _, g := range n.GPUs {
		types, memory = append(types, g.DefaultType()), append(memory, strconv.Itoa(wording.GiB(g.MemoryMiB))+" GiB")
		if g.Partition != nil {
			modes = append(modes, strings.TrimSuffix(g.Partition.Mode+"/"+g.Partition.MemoryMode, "/"))
		}
		for _, count := range g.Links {
			links.WriteString(strconv.Itoa(count))
			links.WriteByte(',')
		}
	}
	for _, g := range n.All() {
		if g.Omitted == "" || g.Omitted.Failed() || g.Omitted == gres.OmitNoInstances {
			models = append(models, g.Model)
		}
	}
	if len(n.GPUs) > 0 { // A GPU without a driver is named from its id alone, which may differ.
		models = models[:len(n.GPUs)]
	}
	for _, d := range n.Drivers {
		drivers = append(drivers, d.String())
	}
	for _, l := range n.Libraries {
		libraries = append(libraries, l.String())
	}
	for _, f := range n.Findings {
		if f.Severity != gres.Info && f.File == "" {
			p.warnings = append(p.warnings, wording.Printable(string(f.Severity)+": "+f.Summary()))
		}
	}
	slices.Sort(types)
	p.gresLines, p.links, p.gpus = lines.String(), links.String(), cmp.Or(wording.Tally(types), "no GPUs")
	p.models, p.modes, p.memory, p.drivers, p.libraries = distinct(models), distinct(modes), distinct(memory), distinct(drivers), distinct(libraries)
	p.cpus = fmt.Sprintf("%d×%d cores, %d CPUs", n.CPU.Sockets, n.CPU.CoresPerSocket, n.CPU.CPUs)
	p.key = strings.Join(slices.Concat([]string{p.nodeLine, p.gresLines, p.links, p.models, p.cpus, p.gpus, p.modes, p.memory, p.drivers, p.libraries},
		p.warnings, gres.Addresses(n.GPUs)), "\x00")
	return p
}

func distinct(items []string) string {
	slices.Sort(items)
	return cmp.Or(wording.Printable(strings.Join(slices.Compact(items), ", ")), "none")
}
