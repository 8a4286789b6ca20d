package detect

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/plan"
	"github.com/gresgen/gresgen/internal/sysfs"
)

// surroundings is the rest of the machine, and the GPUs with their places in it.
type surroundings struct {
	survey
	processors sysfs.Processors
	memoryMiB  int
	nics       []gres.NIC
	ports      []gres.Port
	cards      []plan.Card
	layout     plan.Layout
}

// startSurroundings reads, beside the survey of the GPUs, all that does not depend on it. The function that it returns waits for that.
func startSurroundings(ctx context.Context, m Machine, bus sysfs.Bus, depth Depth) func() (surroundings, error) {
	var result surroundings
	var failure error
	done := make(chan struct{})
	go func() {
		defer close(done)
		result, failure = Read(ctx, m, func(fsys sysfs.FS) surroundings {
			var s surroundings
			var err error
			s.processors, err = sysfs.ReadProcessors(fsys, depth == Placing)
			s.layout.Cores = s.processors.All
			s.unreadable("", "the processors", err)
			if depth.readsDetails() {
				s.memoryMiB, err = sysfs.ReadMemory(fsys)
				s.unreadable("", "the memory size", err)
			}
			s.cards = s.readCards(fsys, bus)
			return s
		})
	}()
	return func() (surroundings, error) {
		<-done
		return result, failure
	}
}

// withGPUs returns the surroundings with the GPUs placed in them, and the network cards dealt out.
func (s surroundings) withGPUs(fsys sysfs.FS, gpus []gres.GPU, depth Depth) surroundings {
	s.gpus, s.findings = slices.Clone(gpus), slices.Clone(s.findings)
	places := map[bool][]plan.Place{} // by whether the GPU is integrated
	var nodes []int
	for i := range s.gpus {
		g := &s.gpus[i]
		if first := slices.IndexFunc(s.gpus, func(other gres.GPU) bool { return other.PCI == g.PCI }); first < i {
			g.Lanes, g.NUMA, g.LocalCores = s.gpus[first].Lanes, s.gpus[first].NUMA, s.gpus[first].LocalCores
			continue
		}
		place := s.place(fsys, g)
		if g.Omitted == "" && depth.readsDetails() && !sysfs.Asleep(fsys, g.PCI) {
			g.Lanes = sysfs.ReadWidth(fsys, g.PCI).Lanes
		}
		places[g.Integrated], nodes = append(places[g.Integrated], place), append(nodes, g.NUMA)
	}
	slices.Sort(nodes)
	s.layout.Distances = sysfs.ReadDistances(fsys, slices.Compact(nodes))
	s.layout.Cards = map[string][]plan.Card{}
	for _, group := range places { // Integrated graphics must not take a card from the others.
		// A confined job knows only the addresses of the other GPUs, and must deal the cards out in the same way.
		slices.SortFunc(group, func(a, b plan.Place) int { return sysfs.CompareAddresses(a.PCI, b.PCI) })
		maps.Copy(s.layout.Cards, s.layout.DealCards(group, s.cards))
	}
	for i, g := range s.gpus {
		if dealt := s.layout.Cards[g.PCI]; len(dealt) > 0 {
			s.gpus[i].NIC = dealt[0].Name
		}
	}
	return s
}

// place fills in a GPU's NUMA node and nearest cores.
func (s *surroundings) place(fsys sysfs.FS, g *gres.GPU) plan.Place {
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

func (s *surroundings) readCards(fsys sysfs.FS, bus sysfs.Bus) []plan.Card {
	var cards []plan.Card
	for _, address := range bus.NICs {
		name, class := sysfs.NICName(fsys, address)
		if name == "" {
			continue
		}
		place, _ := sysfs.ReadPlace(fsys, address)              // A card's place never goes to Slurm.
		ports, _ := sysfs.ReadPorts(fsys, address, name, class) // health reports a port that cannot be read.
		s.nics = append(s.nics, gres.NIC{Name: name, PCI: address, NUMA: place.NUMA, RDMA: class != "net"})
		s.ports = append(s.ports, ports...)

		// A card that tells nothing of its ports, as in the snapshots of gresgen 0.1, is taken to be up.
		kind := map[string]string{"infiniband": plan.InfiniBand, "cxi": plan.Slingshot, "net": plan.Ethernet}[class]
		card := plan.Card{Place: place, Name: name, Kind: kind, Port: 1, Up: true}
		for i, port := range ports {
			if i == 0 || port.Up && (!card.Up || port.Mbps > card.Mbps) {
				card.Kind, card.Port, card.Mbps, card.Up = port.Kind, port.Number, port.Mbps, port.Up
			}
		}
		cards = append(cards, card)
	}
	return cards
}
