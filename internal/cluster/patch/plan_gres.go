package patch

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/cluster/fleet"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/slurmconf"
)

func gpuItems(list []gres.Resource) []gres.Resource {
	return slices.DeleteFunc(slices.Clone(list), func(r gres.Resource) bool { return r.Name != "gpu" })
}

// rightGPUs returns the GPU items that Gres= needs, or nil if it has them, and the node under that declaration.
func rightGPUs(site *fleet.Site, v fleet.Verdict, declared *gres.Declared, spelling map[string]string) (*gres.Node, []gres.Resource) {
	under := func(gpus []gres.Resource) *gres.Node {
		d := *declared
		d.Gres = slices.Concat(gpus, slices.DeleteFunc(slices.Clone(d.Gres), func(r gres.Resource) bool { return r.Name == "gpu" }))
		return site.Follow(v.Node, &d)
	}
	have := gpuItems(declared.Gres)
	n := under(have)
	untyped := len(have) > 0 && len(declared.GPUTypes()) == 0
	want := gpuItems(n.Slurm.Gres)
	if untyped {
		want = []gres.Resource{{Name: "gpu", Count: len(n.GPUs)}}
	}
	// The hook takes a type from Gres= alone, so one that stood only in gres.conf must move there.
	spelt := respell(offerOf(site, v).ownGPUs(), n, untyped, spelling)
	if spelt != nil && (declared.Listed || fleet.IsUndeclared(v)) {
		if trial := under(spelt); slices.Equal(gpuItems(trial.Slurm.Gres), spelt) && !fleet.Has(trial.Findings, codes.SlicesAsWhole) {
			return trial, spelt
		}
	}
	if fits(have, n, site.Constrains) && !fleet.Has(v.Findings, codes.LetterCase) {
		return n, nil
	}
	return under(want), want
}

// fits reports whether Slurm gets all of a node's GPUs under some items, in an order that does no harm.
func fits(items []gres.Resource, n *gres.Node, constrainsDevices bool) bool {
	left := map[string]int{}
	for _, r := range items {
		left[r.Type] += r.Count
	}
	if count, untyped := left[""]; untyped {
		return len(left) == 1 && count == len(n.GPUs)
	}
	for _, g := range n.GPUs {
		left[g.Type]--
	}
	ordered := slices.IsSortedFunc(n.GPUs, func(a, b gres.GPU) int { return n.Declared.CompareTypes(a.Type, b.Type) })
	maps.DeleteFunc(left, func(_ string, count int) bool { return count == 0 })
	return len(left) == 0 && (ordered || constrainsDevices || n.GPUs[0].MIG != nil)
}

// respell returns the node's GPU items with the site's word for each type that Gres= lacks, or nil if there is none.
func respell(own []slurmconf.Record, n *gres.Node, untyped bool, spelling map[string]string) []gres.Resource {
	items := gpuItems(n.Slurm.Gres)
	changed := false
	for i, item := range items {
		first := slices.IndexFunc(n.GPUs, func(g gres.GPU) bool { return g.Type == item.Type })
		if first < 0 || slices.Contains(n.Declared.GPUTypes(), item.Type) {
			continue
		}
		word := ""
		if !untyped {
			word = spelling[n.GPUs[first].DefaultType()]
		}
		if line := typedLine(own, n.GPUs[first], len(items) == 1); gres.IsWord(line.Type) &&
			(word == "" || len(n.Declared.GPUTypes()) == 0) {
			word = line.Type
		}
		if word != "" && word != item.Type {
			items[i].Type, changed = word, true
		}
	}
	if !changed {
		return nil
	}
	return items
}

// typedLine returns the site's line for a GPU. On a node with one type any line will do, as its File may be stale.
func typedLine(own []slurmconf.Record, g gres.GPU, oneType bool) slurmconf.Record {
	if oneType && len(own) > 0 {
		return own[0]
	}
	r, _ := lineFor(own, g)
	return r
}

// gresItem is one item of Gres=. As scontrol shows it, it may end in (S:0,1).
var gresItem = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?:\(S:[^)]*\)|[^,])+`) })

// withGPUs returns a value of Gres= whose GPU items are replaced. The other items keep their place and spelling.
func withGPUs(value, gpus string) string {
	var items []string
	for _, item := range gresItem().FindAllString(value, -1) {
		switch name, _, _ := strings.Cut(strings.Replace(item, "(", ":", 1), ":"); {
		case !strings.EqualFold(name, "gpu"):
			items = append(items, item)
		case !slices.Contains(items, gpus):
			items = append(items, gpus)
		}
	}
	if !slices.Contains(items, gpus) {
		items = slices.Insert(items, 0, gpus)
	}
	return strings.Join(items, ",")
}

// featureKinds has a group for each kind of gresgen's features: architecture, memory, partition mode and memory mode.
var featureKinds = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(?:(gfx[0-9a-f]+|sm_?[0-9]+)|(vram[0-9]+g)|([sdtqc]px)|(nps[0-9]))$`)
})

func kindOfFeature(feature string) int {
	if match := featureKinds().FindStringSubmatch(feature); match != nil {
		return slices.Index(match[1:], feature)
	}
	return -1
}

// withFeatures replaces those of gresgen's features that no longer hold, and adds none.
// It also returns those that it keeps only because they are needed.
func withFeatures(value string, right, needed []string) (replaced string, stale []string) {
	items := strings.Split(value, ",")
	for i, item := range items {
		kind := kindOfFeature(item)
		successor := slices.IndexFunc(right, func(f string) bool { return kindOfFeature(f) == kind && !slices.Contains(items, f) })
		switch {
		case kind < 0 || successor < 0 || slices.Contains(right, item):
		case slices.Contains(needed, item):
			stale = append(stale, item)
		default:
			items[i] = right[successor]
		}
	}
	return strings.Join(items, ","), stale
}
