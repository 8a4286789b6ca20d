package main

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/hardware/detect"
	"github.com/gresgen/gresgen/internal/hardware/sysfs"
	"github.com/gresgen/gresgen/internal/wording"
)

// facts describe one physical GPU. An unreported value is empty, or missing from its map.
type facts struct {
	pci, id string
	numbers map[quantity]float64
	// links counts the direct links to each GPU, in the order of the list.
	links []int
}

// quantity is a number to compare. Two values agree within slack plus a share of the larger.
type quantity struct {
	name         string
	slack, share float64
}

var (
	order   = quantity{name: "order"}
	numa    = quantity{name: "NUMA node"}
	memory  = quantity{"memory (MiB)", 0, 0.02} // Drivers keep some for themselves.
	used    = quantity{"memory in use (MiB)", 1024, 0.1}
	celsius = quantity{"temperature", 5, 0}
	watts   = quantity{"power (W)", 25, 0.25}

	quantities = []quantity{order, numa, memory, used, celsius, watts}
)

// ourFacts lists a vendor's GPUs in PCI order. Of a divided GPU it has only what is true of the whole.
func ourFacts(n *gres.Node, readings detect.Readings, vendor gres.Vendor) []facts {
	gpus := slices.DeleteFunc(slices.Clone(n.GPUs), func(g gres.GPU) bool { return g.Vendor != vendor })
	addresses := slices.SortedFunc(slices.Values(gres.Addresses(gpus)), sysfs.CompareAddresses)
	whole := !slices.ContainsFunc(gpus, func(g gres.GPU) bool { return g.MIG != nil || g.Mode() != "SPX" })
	var list []facts
	for _, pci := range addresses {
		g := gres.At(gpus, pci)[0]
		f := facts{pci: pci, numbers: map[quantity]float64{numa: float64(g.NUMA)}}
		vitals := readings.GPUs[slices.IndexFunc(readings.GPUs, func(v detect.Vitals) bool { return v.PCI == pci })]
		for q, value := range map[quantity]*float64{celsius: vitals.Celsius, watts: vitals.Watts} {
			if value != nil {
				f.numbers[q] = *value
			}
		}
		if whole {
			f.id, f.numbers[order], f.numbers[memory] = g.UniqueID, float64(g.RuntimeIndex), float64(g.MemoryMiB)
			if vitals.MemoryInUse != nil {
				f.numbers[used] = *vitals.MemoryInUse / (1 << 20)
			}
			for _, peer := range addresses[:min(len(addresses), len(g.Links))] {
				f.links = append(f.links, max(g.Links[slices.IndexFunc(n.GPUs, func(p gres.GPU) bool { return p.PCI == peer })], 0))
			}
		}
		list = append(list, f)
	}
	return list
}

type report struct {
	gpus        int
	differences []string
	// compared has each kind of fact that the tool has told, and whether both sides knew it.
	compared map[string]bool
}

// compare takes two lists in PCI order.
func compare(ours, theirs []facts) report {
	r := report{gpus: len(ours), compared: map[string]bool{}}
	if len(ours) != len(theirs) {
		r.differences = []string{fmt.Sprintf("GPUs: %d, not %d", len(ours), len(theirs))}
		return r
	}
	for i, our := range ours {
		their := theirs[i]
		check := func(name string, known, agree bool, difference string) {
			r.compared[name] = r.compared[name] || known
			if known && !agree {
				r.differences = append(r.differences, our.pci+": "+name+": "+difference)
			}
		}
		check("address", their.pci != "", our.pci == their.pci, "the tool has "+their.pci)
		// The ids themselves stay out of a report that may be published.
		check("id", our.id != "" && their.id != "", strings.HasSuffix(strings.ToLower(their.id), strings.ToLower(our.id)), "they differ")
		check("links", our.links != nil && their.links != nil, slices.Equal(our.links, their.links),
			fmt.Sprintf("%v, not %v", our.links, their.links))
		for _, q := range quantities {
			a, weKnow := our.numbers[q]
			b, theyKnow := their.numbers[q]
			check(q.name, weKnow && theyKnow, math.Abs(a-b) <= q.slack+q.share*max(a, b), fmt.Sprintf("%g, not %g", a, b))
			if theyKnow && !weKnow && (q == celsius || q == watts) {
				r.differences = append(r.differences, fmt.Sprintf("%s: %s: unknown, not %g", our.pci, q.name, b))
			}
		}
	}
	return r
}

func (r report) text(tool string) string {
	names := map[bool][]string{}
	for _, name := range slices.Sorted(maps.Keys(r.compared)) {
		names[r.compared[name]] = append(names[r.compared[name]], name)
	}
	text := fmt.Sprintf("%s held against %s: %s\n", wording.Count(r.gpus, "GPU"), tool, strings.Join(names[true], ", "))
	if names[false] != nil {
		text += "not told by both: " + strings.Join(names[false], ", ") + "\n"
	}
	for _, difference := range r.differences {
		text += "DIFFERS " + difference + "\n"
	}
	return text + wording.Count(len(r.differences), "difference") + "\n"
}
