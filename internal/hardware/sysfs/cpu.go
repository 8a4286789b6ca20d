package sysfs

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/hardware/layout"
	"github.com/gresgen/gresgen/internal/ranges"
)

const (
	cpuDir  = "/sys/devices/system/cpu"
	numaDir = "/sys/devices/system/node"
)

// Processors is the node's CPUs, numbered as hwloc does.
type Processors struct {
	gres.CPU
	// All holds the cores by their logical indexes.
	All    []layout.Core
	coreOf map[int]int // CPU number to logical core index
}

// group is a set of online CPUs that share a core, a cache, a NUMA node or a package.
type group struct{ first, size int }

// ReadProcessors reads one sibling set for each group. It avoids core_id, which repeats on some processors.
// With quick, it reads only the first and last core of each L3 cache, if the others can be inferred from them.
func ReadProcessors(fsys FS, quick bool) (Processors, error) {
	online, err := onlineCPUs(fsys)
	if err != nil {
		return Processors{}, err
	}
	packages, caches := make(map[int]group, len(online)), make(map[int]group, len(online))
	if err := siblings(fsys, online, "topology/core_siblings_list", "topology/core_siblings", packages); err != nil {
		return Processors{}, err
	}
	switch err := siblings(fsys, online, "cache/index3/shared_cpu_list", "cache/index3/shared_cpu_map", caches); {
	case Absent(err): // Not every processor has an L3.
		clear(caches)
	case err != nil:
		return Processors{}, err
	}
	cores := make(map[int]group, len(online))
	for _, first := range firsts(caches) {
		if quick {
			inferPairs(fsys, slices.DeleteFunc(slices.Clone(online), func(cpu int) bool { return caches[cpu].first != first }), cores)
		}
	}
	if err := threadSiblings(fsys, online, cores); err != nil {
		return Processors{}, err
	}
	nodes, err := numaNodes(fsys, online)
	if err != nil {
		return Processors{}, err
	}
	numa, numaID := make(map[int]group, len(online)), make(map[int]int, len(online))
	for id, cpus := range nodes {
		for _, cpu := range cpus {
			numa[cpu], numaID[cpu] = group{cpus[0], len(cpus)}, id
		}
	}

	order := firsts(cores)
	place := func(cpu int) []int {
		outer, inner := numa[cpu], caches[cpu]
		if inner.size > outer.size {
			outer, inner = inner, outer
		}
		return []int{packages[cpu].first, outer.first, inner.first, cpu}
	}
	slices.SortFunc(order, func(a, b int) int { return slices.Compare(place(a), place(b)) })
	sockets := firsts(packages)
	p := Processors{coreOf: make(map[int]int, len(online))}
	for index, first := range order {
		cache := cmp.Or(caches[first], numa[first])
		p.coreOf[first] = index
		p.All = append(p.All, layout.Core{Socket: slices.Index(sockets, packages[first].first), NUMA: numaID[first], L3: cache.first})
	}
	for _, cpu := range online {
		p.coreOf[cpu] = p.coreOf[cores[cpu].first]
		core := &p.All[p.coreOf[cpu]]
		core.CPUs = append(core.CPUs, cpu)
		p.Uneven = p.Uneven || cores[cpu].size != cores[online[0]].size || packages[cpu].size != packages[online[0]].size
	}
	p.Geometry = gres.Geometry{
		CPUs: len(online), Sockets: len(sockets), CoresPerSocket: len(order) / len(sockets), ThreadsPerCore: len(online) / len(order),
	}
	p.L3Caches = len(firsts(caches))
	for _, id := range slices.Sorted(maps.Keys(nodes)) {
		socket := slices.Index(sockets, packages[nodes[id][0]].first)
		p.NUMA = append(p.NUMA, gres.NUMANode{ID: id, Socket: socket, Cores: p.Cores(nodes[id])})
	}
	return p, nil
}

// Cores returns the logical cores of some CPUs.
func (p Processors) Cores(cpus []int) string {
	var cores []int
	for _, cpu := range cpus {
		if core, online := p.coreOf[cpu]; online {
			cores = append(cores, core)
		}
	}
	slices.Sort(cores)
	return ranges.Format(slices.Compact(cores))
}

func firsts(groups map[int]group) []int {
	var cpus []int
	for cpu, g := range groups {
		if cpu == g.first {
			cpus = append(cpus, cpu)
		}
	}
	slices.Sort(cpus)
	return cpus
}

func onlineCPUs(fsys FS) ([]int, error) {
	online, err := readCPUList(fsys, cpuDir+"/online")
	if Absent(err) { // Old kernels only have a file for each CPU, and none for CPU 0.
		online, err = numbered(fsys, cpuDir, "cpu")
		online = slices.DeleteFunc(online, func(cpu int) bool {
			state, err := readInt(fsys, fmt.Sprintf("%s/cpu%d/online", cpuDir, cpu))
			return err == nil && state == 0
		})
	}
	if err == nil && len(online) == 0 {
		err = errors.New(cpuDir + " has no online CPU")
	}
	return online, err
}

// inferPairs adds a cache's cores to cores, if its CPUs form pairs (n, n+step) and the kernel confirms the first and last pair.
func inferPairs(fsys FS, cpus []int, cores map[int]group) {
	read := func(cpu int) []int {
		// On error nothing is inferred, and threadSiblings reports it.
		threads, _ := readCPUList(fsys, cpuDir+"/cpu"+strconv.Itoa(cpu)+"/topology/thread_siblings_list")
		return threads
	}
	first := read(cpus[0])
	if len(first) != 2 || first[0] != cpus[0] {
		return
	}
	step, last := first[1]-first[0], cpus[len(cpus)-1]
	pairs := map[int]group{}
	for _, cpu := range cpus {
		if _, paired := pairs[cpu]; !paired {
			pairs[cpu], pairs[cpu+step] = group{cpu, 2}, group{cpu, 2}
		}
	}
	if len(pairs) == len(cpus) && slices.Equal(read(last), []int{last - step, last}) {
		maps.Copy(cores, pairs)
	}
}

// threadSiblings groups the CPUs by core. If the kernel says that SMT is off, that needs no read for each CPU.
func threadSiblings(fsys FS, online []int, cores map[int]group) error {
	if active, err := readInt(fsys, cpuDir+"/smt/active"); err != nil || active != 0 {
		return siblings(fsys, online, "topology/thread_siblings_list", "topology/thread_siblings", cores)
	}
	for _, cpu := range online {
		cores[cpu] = group{cpu, 1}
	}
	return nil
}

// siblings reads the sibling set of each online CPU that is not in groups yet, and adds it.
func siblings(fsys FS, online []int, list, mask string, groups map[int]group) error {
	for _, cpu := range online {
		if _, done := groups[cpu]; done {
			continue
		}
		dir := cpuDir + "/cpu" + strconv.Itoa(cpu) + "/"
		cpus, err := readCPUs(fsys, dir+list, dir+mask)
		if err != nil {
			return err
		}
		cpus = onlyOnline(cpus, online)
		if len(cpus) == 0 || cpus[0] != cpu {
			return garbled(dir+list, ranges.Format(cpus))
		}
		for _, sibling := range cpus {
			groups[sibling] = group{cpu, len(cpus)}
		}
	}
	return nil
}

func onlyOnline(cpus, online []int) []int {
	return slices.DeleteFunc(cpus, func(cpu int) bool {
		_, found := slices.BinarySearch(online, cpu)
		return !found
	})
}

// numaNodes returns the CPUs of each NUMA node that has some. The ids have gaps.
func numaNodes(fsys FS, online []int) (map[int][]int, error) {
	ids, err := numbered(fsys, numaDir, "node")
	if Absent(err) {
		return map[int][]int{0: online}, nil
	}
	nodes := map[int][]int{}
	for _, id := range ids {
		dir := fmt.Sprintf("%s/node%d/", numaDir, id)
		cpus, readErr := readCPUs(fsys, dir+"cpulist", dir+"cpumap")
		cpus, err = onlyOnline(cpus, online), cmp.Or(err, readErr)
		if len(cpus) > 0 {
			nodes[id] = cpus
		}
	}
	return nodes, err
}

// ReadDistances returns the firmware's distances from some NUMA nodes to all. What cannot be read is left out.
func ReadDistances(fsys FS, from []int) map[[2]int]int {
	ids, _ := numbered(fsys, numaDir, "node")
	distances := map[[2]int]int{}
	for _, id := range ranges.Common(from, ids) {
		row, _ := fsys.Read(File, fmt.Sprintf("%s/node%d/distance", numaDir, id))
		fields := strings.Fields(row)
		for i := 0; len(fields) == len(ids) && i < len(ids); i++ {
			distance, _ := strconv.ParseUint(fields[i], 10, 8)
			distances[[2]int{id, ids[i]}] = int(distance)
		}
	}
	return distances
}

func readCPUList(fsys FS, path string) ([]int, error) {
	content, err := fsys.Read(File, path)
	if err != nil {
		return nil, err
	}
	cpus, err := ranges.Parse(strings.TrimSpace(content))
	if err != nil {
		return nil, garbled(path, content)
	}
	return cpus, nil
}

// readCPUs reads a CPU list or, on old kernels, the equivalent mask of 32-bit words.
func readCPUs(fsys FS, list, mask string) ([]int, error) {
	cpus, err := readCPUList(fsys, list)
	if !Absent(err) {
		return cpus, err
	}
	content, err := fsys.Read(File, mask)
	if err != nil {
		return nil, err
	}
	words := strings.Split(strings.TrimSpace(content), ",")
	slices.Reverse(words)
	for i, word := range words {
		bits, err := strconv.ParseUint(word, 16, 32)
		if err != nil || i*32 > ranges.Max {
			return nil, garbled(mask, content)
		}
		for bit := range 32 {
			if bits>>bit&1 == 1 {
				cpus = append(cpus, i*32+bit)
			}
		}
	}
	return cpus, nil
}
