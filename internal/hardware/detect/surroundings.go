package detect

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/hardware/layout"
	"github.com/gresgen/gresgen/internal/hardware/sysfs"
)

// surroundings is the rest of the machine, and the GPUs with their places in it.
type surroundings struct {
	survey
	processors sysfs.Processors
	memoryMiB  int
	nics       []gres.NIC
	ports      []gres.Port
	cards      []layout.Card
	layout     layout.Layout
}

// startSurroundings starts reading the processors, memory and network cards in the background. It returns a function that waits for them.
func startSurroundings(ctx context.Context, m Machine, bus sysfs.Bus, o Options) func() (surroundings, error) {
	var result surroundings
	var failure error
	done := make(chan struct{})
	go func() {
		defer close(done)
		result, failure = Read(ctx, m, func(fsys sysfs.FS) surroundings {
			var s surroundings
			var err error
			s.processors, err = sysfs.ReadProcessors(fsys, o.SkipDetails)
			s.layout.Cores = s.processors.All
			s.unreadable("", "the processors", err)
			if o.readsDetails() {
				s.memoryMiB, err = sysfs.ReadMemory(fsys)
				s.unreadable("", "the memory size", err)
			}
			s.cards = s.readCards(fsys, bus, o)
			return s
		})
	}()
	return func() (surroundings, error) {
		<-done
		return result, failure
	}
}

// withGPUs returns the surroundings with the GPUs placed in them, and the network cards assigned.
func (s surroundings) withGPUs(fsys sysfs.FS, gpus []gres.GPU, extent Extent) surroundings {
	s.gpus, s.findings = slices.Clone(gpus), slices.Clone(s.findings)
	places := map[bool][]layout.Place{} // by whether the GPU is integrated
	var nodes []int
	for i := range s.gpus {
		g := &s.gpus[i]
		if first := slices.IndexFunc(s.gpus, func(other gres.GPU) bool { return other.PCI == g.PCI }); first < i {
			g.Lanes, g.NUMA, g.LocalCores = s.gpus[first].Lanes, s.gpus[first].NUMA, s.gpus[first].LocalCores
			continue
		}
		place := s.place(fsys, g)
		if g.Omitted == "" && extent.readsDetails() && !sysfs.Asleep(fsys, g.PCI) {
			g.Lanes = sysfs.ReadWidth(fsys, g.PCI).Lanes
		}
		places[g.Integrated], nodes = append(places[g.Integrated], place), append(nodes, g.NUMA)
	}
	slices.Sort(nodes)
	s.layout.Distances = sysfs.ReadDistances(fsys, slices.Compact(nodes))
	s.layout.Cards = map[string]layout.Assignment{}
	for _, group := range places { // Integrated graphics must not take a card from the others.
		// A confined job knows only the addresses of the other GPUs, and must assign the cards in the same way.
		slices.SortFunc(group, func(a, b layout.Place) int { return sysfs.CompareAddresses(a.PCI, b.PCI) })
		maps.Copy(s.layout.Cards, s.layout.AssignCards(group, s.cards))
	}
	for i, g := range s.gpus {
		if assigned := s.layout.Cards[g.PCI].Cards; len(assigned) > 0 {
			s.gpus[i].NIC = assigned[0].Name
		}
	}
	return s
}

// place fills in a GPU's NUMA node and nearest cores.
func (s *surroundings) place(fsys sysfs.FS, g *gres.GPU) layout.Place {
	place, err := sysfs.ReadPlace(fsys, g.PCI)
	g.NUMA = place.NUMA
	if i := slices.IndexFunc(s.processors.NUMA, func(n gres.NUMANode) bool { return n.ID == g.NUMA }); i >= 0 {
		g.LocalCores = s.processors.NUMA[i].Cores
	} else {
		cpus, cpusErr := sysfs.ReadLocalCPUs(fsys, g.PCI)
		g.LocalCores, err = s.processors.Cores(cpus), cmp.Or(err, cpusErr)
	}
	if g.Omitted == "" {
		s.unreadable(g.PCI, "its nearest cores", err)
	}
	return place
}
