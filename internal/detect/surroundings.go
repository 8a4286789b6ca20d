package detect

import (
	"slices"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/sysfs"
)

// surroundings is the rest of the machine, and the GPUs with their places in it.
type surroundings struct {
	survey
	cpu       gres.CPU
	memoryMiB int
	nics      []gres.NIC
	ports     []gres.Port
}

func surveySurroundings(fsys sysfs.FS, bus sysfs.Bus, gpus []gres.GPU) surroundings {
	s := surroundings{survey: survey{gpus: slices.Clone(gpus)}}
	processors, err := sysfs.ReadProcessors(fsys)
	s.cpu = processors.CPU
	s.unreadable("", "the processors", err)
	s.memoryMiB, err = sysfs.ReadMemory(fsys)
	s.unreadable("", "the memory size", err)

	places := map[string]sysfs.Place{}
	for _, address := range bus.NICs {
		if name, class := sysfs.NICName(fsys, address); name != "" {
			places[address], _ = sysfs.ReadPlace(fsys, address) // A card's place is only shown, never configured.
			s.nics = append(s.nics, gres.NIC{Name: name, PCI: address, NUMA: places[address].NUMA, RDMA: class != "net"})
			ports, _ := sysfs.ReadPorts(fsys, address, name, class) // health reports a port that cannot be read.
			s.ports = append(s.ports, ports...)
		}
	}
	for i := range s.gpus {
		g := &s.gpus[i]
		if i > 0 && s.gpus[i-1].PCI == g.PCI {
			g.Lanes = s.gpus[i-1].Lanes
			g.NUMA, g.LocalCores, g.NIC = s.gpus[i-1].NUMA, s.gpus[i-1].LocalCores, s.gpus[i-1].NIC
			continue
		}
		place, err := sysfs.ReadPlace(fsys, g.PCI)
		if g.Omitted == "" {
			s.unreadable(g.PCI, "its nearest cores", err)
		}
		if g.Omitted == "" && !sysfs.Asleep(fsys, g.PCI) {
			g.Lanes = sysfs.ReadWidth(fsys, g.PCI).Lanes
		}
		g.NUMA, g.LocalCores, g.NIC = place.NUMA, processors.Cores(place.CPUs), s.nearestNIC(place, places)
		if i := s.numaIndex(place.NUMA); i >= 0 {
			g.LocalCores = s.cpu.NUMA[i].Cores
		}
	}
	return s
}

func (s *surroundings) numaIndex(id int) int {
	return slices.IndexFunc(s.cpu.NUMA, func(n gres.NUMANode) bool { return n.ID == id })
}

// nearestNIC prefers RDMA, then the most shared PCI bridges, then the NUMA node, then the socket.
func (s *surroundings) nearestNIC(gpu sysfs.Place, places map[string]sysfs.Place) string {
	point := func(b bool) int {
		if b {
			return 1
		}
		return 0
	}
	socket := func(numa int) int {
		if i := s.numaIndex(numa); i >= 0 {
			return s.cpu.NUMA[i].Socket
		}
		return -1
	}
	var name string
	var best []int
	for _, nic := range s.nics {
		route, shared := places[nic.PCI].Route, 0
		for shared < min(len(route), len(gpu.Route)) && route[shared] == gpu.Route[shared] {
			shared++
		}
		score := []int{point(nic.RDMA), shared, point(nic.NUMA == gpu.NUMA), point(socket(nic.NUMA) == socket(gpu.NUMA))}
		if slices.Compare(score, best) > 0 {
			name, best = nic.Name, score
		}
	}
	return name
}
