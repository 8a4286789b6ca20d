package detect

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/hardware/probe"
	"github.com/gresgen/gresgen/internal/hardware/sysfs"
	"github.com/gresgen/gresgen/internal/vendors"
)

// amdPackage is one PCI function and what all its partitions share.
type amdPackage struct {
	sysfs.AMDPackage
	members   []int // indexes of its nodes
	memoryMiB int
	omitted   gres.Omission
}

type amdSurveyor struct{}

func (amdSurveyor) request(bus sysfs.Bus, o Options) (probe.Request, bool) {
	wanted := o.Source == RSMI || o.Source == Auto && !o.SkipConfirmation && bus.Has(gres.AMD)
	return probe.Request{Library: probe.RSMI, Path: o.RSMILib}, wanted
}

func (amdSurveyor) vitals(fsys sysfs.FS, address string, _ Result) Vitals {
	return Vitals{RAS: sysfs.ReadRAS(fsys, address)}
}

func (amdSurveyor) processes(fsys sysfs.FS, g gres.GPU, _ Result) (map[int]int, error) {
	return sysfs.ReadKFDProcesses(fsys, renderMinor(g))
}

func renderMinor(g gres.GPU) int {
	minor, _ := strconv.Atoi(strings.TrimPrefix(g.Files[0], "/dev/dri/renderD")) // renderFile made the name.
	return minor
}

// survey lists the GPUs in KFD's order. With source = rsmi, the library's devices and links replace KFD's.
func (amdSurveyor) survey(fsys sysfs.FS, in input) survey {
	var s survey
	bus := in.bus
	var source *probe.Attempt
	if in.Source == RSMI {
		source, s.libraryErr = requireAnswer(in.attempts(), bus)
	}
	kfd, err := sysfs.ReadKFD(fsys)
	if err != nil && !sysfs.Absent(err) {
		kfd.Unreadable = append(kfd.Unreadable, err)
	}
	s.confined = kfd.Confined > 0
	s.addDrivers(fsys, vendors.AMD)
	nodes := kfd.GPUs
	if source != nil {
		nodes = s.mergeLibrary(nodes, source.AMD)
	}

	addresses := make([]string, len(nodes))
	packages := map[string]*amdPackage{}
	for i, node := range nodes {
		addresses[i] = addressOf(node, bus)
		switch {
		case packages[addresses[i]] != nil:
		case in.SkipDetails && !s.confined: // A rank needs these details only if a cgroup may hide partitions.
			packages[addresses[i]] = &amdPackage{}
		default:
			packages[addresses[i]] = s.readPackage(fsys, bus, addresses[i], node)
		}
		packages[addresses[i]].members = append(packages[addresses[i]].members, i)
	}
	visible := 0
	s.gpus = slices.Grow(s.gpus, len(nodes))
	for i, node := range nodes {
		p := packages[addresses[i]]
		g := p.gpu(addresses[i], node, slices.Index(p.members, i))
		if known := g.Identify(node.GFXTarget); !known && !g.Integrated {
			g.Integrated = sysfs.HasNorthbridge(fsys, g.PCI)
		}
		// The runtime skips a GPU whose file is missing or denied, and renumbers the rest.
		g.Omitted = s.checkFiles(fsys, g, "check udev; in a container, pass the file in")
		if g.Omitted == "" {
			g.RuntimeIndex = visible
			visible++
		}
		if source != nil && !slices.ContainsFunc(source.AMD, func(d probe.AMDDevice) bool { return d.RenderMinor == node.RenderMinor }) {
			g.Omitted = cmp.Or(g.Omitted, gres.OmitNotInLibrary)
		}
		g.Omitted = cmp.Or(p.omitted, g.Omitted)
		s.gpus = append(s.gpus, g)
	}
	for address, p := range packages {
		if in.readsDetails() {
			version := sysfs.ReadVBIOS(fsys, address)
			for _, i := range p.members {
				s.gpus[i].VBIOS = version
			}
		}
	}
	s.checkPartitions(packages, kfd)
	s.addGPUsWithoutKFDNode(fsys, bus, packages, kfd)
	s.link(fsys, nodes, packages, source)
	if s.failure == nil && len(kfd.Unreadable) > 0 { // Every GPU is accounted for, so it was a processor's node.
		s.unreadable("", "what a KFD node is", kfd.Unreadable[0])
	}
	return s
}

// addressOf returns a KFD node's PCI address. The function bits are an SR-IOV function if that is on the bus, else a partition number.
func addressOf(node sysfs.KFDNode, bus sysfs.Bus) string {
	literal, base := node.Address()
	if _, isGPU := bus.GPU(literal); isGPU {
		return literal
	}
	return base
}

func (s *survey) readPackage(fsys sysfs.FS, bus sysfs.Bus, address string, node sysfs.KFDNode) *amdPackage {
	p := &amdPackage{}
	if function, ok := bus.GPU(address); ok {
		p.omitted = s.checkBinding(fsys, function)
	} else if !slices.Contains(bus.Addresses, address) {
		p.omitted = s.lost(address, "KFD lists the GPU, but it is gone from the bus")
	}
	var err error
	p.AMDPackage, err = sysfs.ReadAMDPackage(fsys, address)
	s.unreadable(address, "its product name or partition mode", err)
	if node.ID >= 0 {
		p.memoryMiB, err = node.ReadMemoryMiB(fsys)
		s.unreadable(address, "its memory size", err)
	}
	return p
}

func (p *amdPackage) gpu(address string, node sysfs.KFDNode, index int) gres.GPU {
	g := gres.GPU{
		Vendor: gres.AMD, PCI: address, DeviceID: fmt.Sprintf("%04x", node.DeviceID), Name: p.ProductName,
		Files: []string{renderFile(node.RenderMinor)}, MemoryMiB: p.memoryMiB, ComputeUnits: node.ComputeUnits,
		RuntimeIndex: -1, NUMA: -1,
	}
	if node.UniqueID != 0 {
		g.UniqueID = uniqueID(node.UniqueID)
	}
	mode := p.ComputePartition
	// If the mode file is missing or wrong, the number of KFD nodes gives the mode.
	if count := len(p.members); count > 1 && (mode == "" || mode == "SPX") {
		mode = map[int]string{2: "DPX", 3: "TPX", 4: "QPX"}[count]
		if mode == "" || node.Dies == 1 {
			mode = "CPX"
		}
	}
	if mode != "" {
		g.Partition = &gres.Partition{Mode: mode, MemoryMode: p.MemoryPartition, Index: index}
	}
	return g
}

func renderFile(minor int) string { return fmt.Sprintf("/dev/dri/renderD%d", minor) }
func uniqueID(id uint64) string   { return fmt.Sprintf("%016x", id) }

func (s *survey) checkPartitions(packages map[string]*amdPackage, kfd sysfs.KFD) {
	have := len(s.gpus)
	var short []gres.GPU
	want := 0
	for _, g := range s.gpus {
		if g.Partition == nil || g.Partition.Index == 0 {
			count := len(packages[g.PCI].members)
			want += max(count, g.Partitions())
			if count < g.Partitions() || g.Partitions() == 0 && len(kfd.Unreadable) > 0 {
				short = append(short, g)
			}
		}
	}
	for _, g := range short {
		switch {
		case len(kfd.Unreadable) > 0:
			s.fail(g.PCI, kfd.Unreadable[0])
		case kfd.Confined > 0:
			s.gpus = append(s.gpus, gres.GPU{Vendor: gres.AMD, PCI: g.PCI, DeviceID: g.DeviceID, Model: g.Model,
				RuntimeIndex: -1, NUMA: -1, Omitted: gres.OmitConfined})
		default:
			s.report(gres.Warning, codes.PartitionsMissing, g.PCI,
				fmt.Sprintf("the kernel shows %d of its %d %s partitions, and %d of the node's %d",
					len(packages[g.PCI].members), g.Partitions(), g.Mode(), have, want),
				"older kernels run out of DRM minors; use a newer one, or unload the console's DRM driver (such as ast)")
		}
	}
}

// addGPUsWithoutKFDNode accounts for the GPUs that are on the bus and have no KFD node.
func (s *survey) addGPUsWithoutKFDNode(fsys sysfs.FS, bus sysfs.Bus, packages map[string]*amdPackage, kfd sysfs.KFD) {
	for _, function := range bus.GPUs {
		if function.Vendor != gres.AMD || packages[function.Address] != nil {
			continue
		}
		g := onBus(function)
		g.Omitted = s.checkBinding(fsys, function)
		switch {
		case g.Omitted != "":
		case len(kfd.Unreadable) > 0:
			g.Omitted = s.fail(g.PCI, kfd.Unreadable[0])
		case kfd.Confined > 0:
			g.Omitted = gres.OmitConfined
			// The file's name lets a confined task find the other tasks' GPUs in gres.conf.
			if minors, _ := sysfs.RenderMinors(fsys, g.PCI); len(minors) == 1 {
				g.Files = []string{renderFile(minors[0])}
			}
		default:
			g.Omitted = gres.OmitNotReady
			s.report(gres.Warning, codes.NoKFDNode, g.PCI, "the GPU has the amdgpu driver but no KFD node, so ROCm cannot use it",
				"if it has had time to come up, `dmesg | grep kfd` tells why it was refused")
		}
		s.gpus = append(s.gpus, g)
	}
}

// link fills in Links. A link counts in both directions if either end reports it.
func (s *survey) link(fsys sysfs.FS, nodes []sysfs.KFDNode, packages map[string]*amdPackage, source *probe.Attempt) {
	for i := range nodes {
		s.gpus[i].Links = make([]int, len(s.gpus))
		s.gpus[i].Links[i] = -1
	}
	join := func(i, j, count int) {
		if j >= 0 && i != j && count > s.gpus[i].Links[j] {
			s.gpus[i].Links[j], s.gpus[j].Links[i] = count, count
		}
	}
	for i, node := range nodes {
		switch {
		case len(packages[s.gpus[i].PCI].members) > 1 || s.gpus[i].Mode() != "SPX":
			// KFD gives no counts for a partition, so its many link files are not worth reading.
			// The GPUs that can be partitioned are wired as a full mesh.
			for j, peer := range nodes {
				if s.gpus[j].PCI == s.gpus[i].PCI {
					join(i, j, gres.SiblingLinks)
				} else if node.HiveID != 0 && peer.HiveID == node.HiveID {
					join(i, j, 1)
				}
			}
		case source != nil:
			for _, link := range libraryLinks(source.AMD, node.RenderMinor) {
				join(i, slices.IndexFunc(nodes, func(peer sysfs.KFDNode) bool { return peer.RenderMinor == link.To }), linkCount(link))
			}
		case len(nodes) > 1:
			links, err := node.ReadLinks(fsys)
			s.unreadable(s.gpus[i].PCI, "its links", err)
			for _, link := range links {
				join(i, slices.IndexFunc(nodes, func(peer sysfs.KFDNode) bool { return peer.ID == link.To }), link.Count())
			}
		}
	}
}
