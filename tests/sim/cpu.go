package sim

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gresgen/gresgen/internal/ranges"
)

// cpuSet writes CPUs both as a mask and as a list.
func (t *Tree) cpuSet(maskPath, listPath string, cpus []int) {
	var words [8]uint32
	for _, cpu := range cpus {
		words[len(words)-1-cpu/32] |= 1 << (cpu % 32)
	}
	t.Put(maskPath, strings.ReplaceAll(strings.Trim(fmt.Sprintf("%08x", words), "[]"), " ", ","))
	t.Put(listPath, ranges.Format(slices.Sorted(slices.Values(cpus))))
}

func (t *Tree) cpus(c CPU) {
	const base = "/sys/devices/system"
	type thread struct{ socket, core, numa int }
	perSocket, l3 := cmp.Or(c.NUMA, 1), cmp.Or(c.L3, c.Cores)
	threads := map[int]thread{}
	t.numa = map[int][]int{}
	for cpu := range c.Sockets * c.Cores * c.Threads {
		i := cpu % (c.Sockets * c.Cores)
		th := thread{socket: i / c.Cores, core: i % c.Cores}
		th.numa = th.socket*perSocket + th.core*perSocket/c.Cores
		if c.Alternating {
			th = thread{socket: i % c.Sockets, core: i / c.Sockets}
			th.numa = th.core*perSocket/c.Cores*c.Sockets + th.socket
		}
		if !slices.Contains(c.Offline, cpu) {
			threads[cpu], t.numa[th.numa] = th, append(t.numa[th.numa], cpu)
		}
	}
	online := slices.Sorted(maps.Keys(threads))
	t.Put(base+"/cpu/online", ranges.Format(online))
	t.Put(base+"/cpu/possible", ranges.Span(0, c.Sockets*c.Cores*c.Threads-1))
	t.Put(base+"/cpu/smt/active", fmt.Sprint(min(c.Threads-1, 1)))
	var info strings.Builder
	for _, cpu := range online {
		th, dir := threads[cpu], fmt.Sprintf("%s/cpu/cpu%d", base, cpu)
		sharing := func(cores int) []int {
			return slices.DeleteFunc(slices.Clone(online), func(other int) bool {
				return threads[other].socket != th.socket || threads[other].core/cores != th.core/cores
			})
		}
		t.Put(dir+"/topology/physical_package_id", fmt.Sprint(th.socket))
		t.Put(dir+"/topology/core_id", fmt.Sprint(th.core))
		t.cpuSet(dir+"/topology/thread_siblings", dir+"/topology/thread_siblings_list", sharing(1))
		t.cpuSet(dir+"/topology/core_siblings", dir+"/topology/core_siblings_list", sharing(c.Cores))
		t.cpuSet(dir+"/cache/index3/shared_cpu_map", dir+"/cache/index3/shared_cpu_list", sharing(l3))
		for name, value := range map[string]string{"level": "3", "type": "Unified", "size": "32768K"} {
			t.Put(dir+"/cache/index3/"+name, value)
		}
		fmt.Fprintf(&info, "processor\t: %d\nphysical id\t: %d\ncore id\t\t: %d\n\n", cpu, th.socket, th.core)
	}
	t.Put("/proc/cpuinfo", info.String())
	t.Put(base+"/node/online", ranges.Span(0, len(t.numa)-1))
	for id, cpus := range t.numa {
		dir := fmt.Sprintf("%s/node/node%d", base, id)
		t.cpuSet(dir+"/cpumap", dir+"/cpulist", cpus)
		t.Put(dir+"/meminfo", fmt.Sprintf("Node %d MemTotal: 1048576 kB", id))
		var distances []string
		for other := range len(t.numa) {
			switch {
			case other == id:
				distances = append(distances, "10")
			case len(t.numa[other]) > 0 && threads[t.numa[other][0]].socket == threads[cpus[0]].socket:
				distances = append(distances, "12")
			default:
				distances = append(distances, "32")
			}
		}
		t.Put(dir+"/distance", strings.Join(distances, " "))
	}
}
