package gres

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/vendors"
	"github.com/gresgen/gresgen/internal/wording"
)

// TypeOf returns the declared type that means g, in the site's spelling, or "".
// Like Slurm's AutoDetect it accepts any part of the product name, and prefers the longest.
func (d *Declared) TypeOf(g GPU) string {
	best, bestRank := "", 0
	for _, declared := range d.GPUTypes() {
		if !IsWord(declared) || declared != g.Type && !g.matchesType(declared) {
			continue
		}
		lower, rank := strings.ToLower(declared), len(declared)
		switch {
		case declared == g.Type || lower == g.DefaultType():
			rank += 3 * maxWord
		case g.variant() != "" && strings.HasSuffix("_"+lower, g.variant()):
			rank += 2 * maxWord // For a slice, 3g.20gb beats nvidia_a100, and 1g.10gb+me beats 1g.10gb.
		case g.variant() != "" && !g.whole().matchesType(declared):
			rank += maxWord
		}
		if rank > bestRank {
			best, bestRank = declared, rank
		}
	}
	return best
}

// matchesType reports whether a type is part of one of g's names.
func (g GPU) matchesType(gpuType string) bool {
	model, _ := g.tableModel()
	names := []string{"0x" + g.DeviceID}
	for _, name := range g.defaultTypes() {
		names = append(names, string(g.Vendor)+"_"+name)
	}
	for _, product := range []string{g.Name, model.Product} {
		for _, variant := range g.variants() {
			names = append(names, strings.ToLower(strings.ReplaceAll(product, " ", "_"))+variant)
		}
	}
	return slices.ContainsFunc(names, func(name string) bool { return strings.Contains(name, strings.ToLower(gpuType)) })
}

// whole is the GPU of which g is a slice.
func (g GPU) whole() GPU {
	g.Partition, g.MIG = nil, nil
	return g
}

// SoldAsWhole reports whether g is a partition or a MIG instance whose Type reads like that of a whole GPU.
func (g GPU) SoldAsWhole() bool {
	return g.variant() != "" && g.Type != "" && g.whole().matchesType(g.Type)
}

func (p Policy) typeOf(g GPU) string {
	for _, name := range g.defaultTypes() {
		if renamed := p.Types[name]; renamed != "" {
			return renamed
		}
	}
	return ""
}

func (d *Declared) countOf(gpuType string) int {
	count := 0
	for _, r := range d.Gres {
		if r.Name == "gpu" && r.Type == gpuType {
			count += r.Count
		}
	}
	return count
}

// countsSlices reports whether a declared count is the number of slices, rather than that of the undivided GPUs.
func countsSlices(count int, gpus []GPU) bool {
	return count == len(gpus) || count > len(Addresses(gpus))
}

func (n *Node) assignTypes(d *Declared, p Policy) {
	wanted := make([]string, len(n.GPUs))
	wanting := map[string][]GPU{}
	hasSlices := slices.ContainsFunc(n.GPUs, func(g GPU) bool { return g.variant() != "" })
	for i, g := range n.GPUs {
		wanted[i] = d.TypeOf(g)
		if hasSlices { // Only slices are counted below, and a GPU is large to copy.
			wanting[wanted[i]] = append(wanting[wanted[i]], g)
		}
	}
	var sold, unmatched []*GPU
	for i := range n.GPUs {
		g := &n.GPUs[i]
		renamed := p.typeOf(*g)
		g.Type = cmp.Or(renamed, wanted[i], g.Type, g.DefaultType())
		switch {
		case renamed != "":
		case wanted[i] == "":
			unmatched = append(unmatched, g)
		case g.SoldAsWhole() && countsSlices(d.countOf(g.Type), wanting[g.Type]):
			sold = append(sold, g)
		case g.SoldAsWhole():
			g.Type = g.DefaultType()
		}
	}
	if len(sold) > 0 {
		n.Report(Finding{Severity: Warning, Code: codes.SlicesAsWhole,
			Message: fmt.Sprintf("%s declared as %s, so users who ask for a whole GPU get a slice",
				wording.Count(len(sold), "GPU slice"), sold[0].Type),
			Remedy: "declare them as " + sold[0].DefaultType()})
	}
	n.adoptTypes(d, unmatched)
}

// adoptTypes gives GPUs a declared type that the site made up, such as tesla or a100_80gb, if it cannot mean any other GPUs.
// A hand-written gres.conf would have that type, and without it the node is invalid.
func (n *Node) adoptTypes(d *Declared, unmatched []*GPU) {
	unused := slices.DeleteFunc(d.GPUTypes(), func(declared string) bool {
		return slices.ContainsFunc(n.GPUs, func(g GPU) bool { return g.Type == declared })
	})
	if len(unused) == 0 {
		return
	}
	kinds := map[string][]GPU{}
	for _, g := range unmatched {
		kinds[g.DefaultType()] = append(kinds[g.DefaultType()], *g)
	}
	// One kind of GPU and one type belong together even if the counts differ, as after a GPU is lost. Otherwise the counts must match.
	alone := len(kinds) == 1 && len(unused) == 1
	fitting, offers := map[string][]string{}, map[string]int{}
	for kind, gpus := range kinds {
		for _, declared := range unused {
			count := d.countOf(declared)
			countFits := count == len(gpus) || alone && (gpus[0].variant() == "" || countsSlices(count, gpus))
			if countFits && gpus[0].couldBeCalled(declared) {
				fitting[kind] = append(fitting[kind], declared)
				offers[declared]++
			}
		}
	}
	for _, g := range unmatched {
		if types := fitting[g.DefaultType()]; len(types) == 1 && offers[types[0]] == 1 {
			g.Type = types[0]
			n.Report(Finding{Severity: Info, Code: codes.TypeAdopted,
				Message: fmt.Sprintf("the %s GPUs get the declared type %s", g.DefaultType(), g.Type)})
		}
	}
}

var sliceName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`[0-9]g\.[0-9]|(^|[^a-z])[dtqc]px|mig`) })

// couldBeCalled reports whether a type is a plain label (tesla) or extends g's name (a100_80gb), rather than naming another product.
func (g GPU) couldBeCalled(gpuType string) bool {
	lower := strings.ToLower(gpuType)
	foreign := slices.ContainsFunc(vendors.Names(), func(name string) bool {
		return name != string(g.Vendor) && strings.Contains(lower, name)
	})
	if !IsWord(gpuType) || foreign || g.variant() == "" && sliceName().MatchString(lower) {
		return false
	}
	if !strings.ContainsAny(lower, "0123456789") {
		return true
	}
	// Separators may differ, but a10 must not match a100, nor mi250 mi250x.
	parts := strings.FieldsFunc(g.DefaultType(), func(r rune) bool { return !isAlnum(r) })
	matched, _ := regexp.MatchString(strings.Join(parts, `[_.-]?`)+`($|[_.-]|[a-z]{2})`, lower) // The parts are letters and digits.
	return matched
}
