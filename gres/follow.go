package gres

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/wording"
)

// Follow sets each GPU's Type and Cores, and the node's Slurm field, to fit a declaration, which may be nil.
// The policy wins over the declaration, except where that would kill slurmd.
func (n *Node) Follow(declared *Declared, p Policy) {
	n.Declared, n.SlurmRelease = declared, cmp.Or(p.SlurmRelease, n.SlurmRelease)
	n.Findings = slices.DeleteFunc(append([]Finding{}, n.Findings...), func(f Finding) bool {
		return codes.Table[f.Code].Step == codes.StepFragment
	})
	d := cmp.Or(declared, &Declared{})
	n.assignTypes(d, p)
	memory := max(n.MemoryMiB-n.GPUMemoryMiB, 0)
	n.Slurm = Slurm{
		Geometry: n.CPU.geometryWith(d.SocketUnit),
		// MemTotal moves by some MiB between kernels, and a node below its RealMemory is invalid.
		RealMemory:    memory - min(memory/200, 1024),
		Gres:          n.resources(d, p),
		Features:      n.features(p),
		AutoDetectOff: cmp.Or(p.AutoDetectOff, n.autoDetectScope(d)),
	}
	n.assignLinks(d, p)
	n.assignCores(d, p.OmitCores || d.AutoDetect != "")
}

func (n *Node) keepsOrder(d *Declared) bool {
	return slices.IsSortedFunc(n.GPUs, func(a, b GPU) int { return d.CompareTypes(a.Type, b.Type) })
}

func (n *Node) resources(d *Declared, p Policy) []Resource {
	if len(n.GPUs) == 0 {
		return nil
	}
	var list []Resource
	for _, g := range n.GPUs {
		i := slices.IndexFunc(list, func(r Resource) bool { return r.Type == g.Type })
		if i < 0 {
			i, list = len(list), append(list, Resource{Name: "gpu", Type: g.Type})
		}
		list[i].Count++
	}
	// MIG needs ConstrainDevices, under which the order does not matter.
	sliced := slices.ContainsFunc(n.GPUs, func(g GPU) bool { return g.MIG != nil })
	if !sliced && !n.keepsOrder(&Declared{Gres: list}) {
		n.Report(Finding{Severity: Warning, Code: codes.TypesInterleave,
			Message: fmt.Sprintf("GPU types interleave, and with Gres=%s Slurm would number the GPUs differently from the runtime; "+
				"Gres= is untyped instead", Resources(list)),
			Remedy: "to request GPUs by type, arrange the GPUs so that those of one type are next to each other"})
		list = []Resource{{Name: "gpu", Count: len(n.GPUs)}}
	}
	if shards := n.shards(d, p); shards > 0 {
		list = append(list, Resource{Name: "shard", Count: shards})
	}
	return list
}

func (n *Node) features(p Policy) []string {
	var features []string
	add := func(feature string) {
		if feature != "" && !slices.Contains(features, feature) {
			features = append(features, feature)
		}
	}
	for _, g := range n.GPUs {
		add(string(g.Vendor))
		add(g.Arch)
		if gib := wording.GiB(g.MemoryMiB); gib > 0 {
			add(fmt.Sprintf("vram%dg", gib))
		}
		if g.Partition != nil {
			add(strings.ToLower(g.Partition.Mode))
			add(strings.ToLower(g.Partition.MemoryMode))
		}
		if g.MIG != nil {
			add("mig")
		}
	}
	for _, feature := range p.Features {
		add(feature)
	}
	return features
}

// autoDetectScope avoids the one fatal case: two NodeName lines with different AutoDetect values.
func (n *Node) autoDetectScope(d *Declared) Scope {
	switch {
	case len(n.GPUs) == 0:
		return ScopeNone // The node may have GPUs of another vendor, for AutoDetect to find.
	case d.AutoDetect != "":
		n.Report(Finding{Severity: Warning, Code: codes.SiteAutoDetect,
			Message: fmt.Sprintf("gres.conf sets AutoDetect=%s for this node, so the fragment has no AutoDetect line, Cores or Links",
				d.AutoDetect),
			Remedy: "remove that AutoDetect from gres.conf"})
		return ScopeNone
	case d.GresConfUnread:
		return ScopeGlobal // A NodeName line overrides this form, and it overrides an earlier global line.
	}
	return ScopeNode
}

// shards returns the number of shards. It is never below the declared number, because slurmd would die.
func (n *Node) shards(d *Declared, p Policy) int {
	declared := Total(d.Gres, "shard")
	if p.ShardsPerGPU == nil {
		return declared
	}
	set := *p.ShardsPerGPU * len(n.GPUs)
	if set < declared {
		n.Report(Finding{Severity: Warning, Code: codes.ShardsRaised,
			Message: fmt.Sprintf("shards = %d gives %d on %s, but shard:%d is declared; the fragment has the declared number",
				*p.ShardsPerGPU, set, wording.Count(len(n.GPUs), "GPU"), declared),
			Remedy: fmt.Sprintf("set shards = auto, or declare shard:%d", set)})
	}
	return max(set, declared)
}
