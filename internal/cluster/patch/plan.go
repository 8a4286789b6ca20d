package patch

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/cluster/fleet"
	"github.com/gresgen/gresgen/internal/cluster/merge"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/slurm/realmemory"
	"github.com/gresgen/gresgen/slurmconf"
)

// The keys that the patch may change on a node's line, as indexes of nodeKeys.
const (
	cpus = iota
	boards
	sockets
	coresPerSocket
	threadsPerCore
	realMemory
	gresKey
	features
	keyCount
)

// nodeKeys has each key's names in Slurm's order of preference. A key that a line lacks is added under its last name.
var nodeKeys = [keyCount][]string{
	{"CPUs", "Procs"}, {"Boards"}, {"SocketsPerBoard", "Sockets"}, {"CoresPerSocket"}, {"ThreadsPerCore"},
	{"RealMemory"}, {"Gres"}, {"Feature", "Features"},
}

// plan is the change for one healthy node. The zero value changes nothing.
type plan struct {
	// handOver takes the node out of the site's GPU lines, so that the hook's apply.
	handOver bool
	// values has a new value for each of nodeKeys, or "".
	values [keyCount]string
	// staleFeatures no longer hold, and stay only because a NodeSet needs them.
	staleFeatures []string
	// newLine, if not nil, is the line that the node lacks.
	newLine *gres.Slurm
	// gresTypes must all be in GresTypes.
	gresTypes []string
}

// plans has an entry for each node that the patch may change.
type plans map[string]plan

// planNodes judges today's files for the healthy nodes, and makes their plans.
func planNodes(ctx context.Context, today *version, members []*merge.Member, notes *notes) (plans, error) {
	healthy, spelling := survey(today, members, notes)
	var needed []string
	for _, l := range today.settings {
		needed = append(needed, chosenFeatures(l)...)
	}
	all := make(plans, len(healthy))
	err := today.Judge(ctx, healthy, func(v fleet.Verdict) {
		switch {
		case fleet.Has(v.Findings, codes.NodeTwice):
			notes.skip(merge.Names(v.Members), "several lines declare it", "keep one line")
		case fleet.IsUndeclared(v) && len(v.Node.GPUs) == 0:
		case fleet.IsUndeclared(v) && gres.HasError(today.Config.Problems()):
			notes.skip(merge.Names(v.Members), "its line may be among those that cannot be read", "correct slurm.conf first")
		default:
			p, right := planGroup(today, v, spelling)
			for _, m := range v.Members {
				if today.Declared[m.Name] != nil {
					p.values, p.staleFeatures = newValues(today.nodes[m.Name], right, needed)
				}
				all[m.Name] = p
			}
		}
	})
	declared := slices.DeleteFunc(healthy, func(m *merge.Member) bool {
		_, planned := all[m.Name]
		return !planned || today.Declared[m.Name] == nil || m.RealMemory <= 0
	})
	for name, value := range lowerMemory(today, declared, notes) {
		p := all[name]
		p.values[realMemory] = value
		all[name] = p
	}
	return all, err
}

// planGroup returns what the plans of some equal nodes share, and the right processors and GPUs where their lines have wrong ones.
func planGroup(today *version, v fleet.Verdict, spelling map[string]string) (p plan, right gres.Slurm) {
	declared := *v.Node.Declared
	declared.AutoDetect = ""
	if fleet.Has(v.Findings, codes.Geometry) {
		right.Geometry = rightGeometry(v.Node)
		declared.Geometry = right.Geometry
	}
	for _, r := range declared.Gres {
		p.gresTypes = append(p.gresTypes, r.Name)
	}
	if len(v.Node.GPUs) == 0 {
		return p, right
	}
	p.handOver, p.gresTypes = true, append(p.gresTypes, "gpu")
	planned, gpus := rightGPUs(today.Site, v, &declared, spelling)
	right.Gres, right.Features = gpus, planned.Slurm.Features
	if fleet.IsUndeclared(v) {
		line := planned.Slurm
		p.newLine = &line
	}
	return p, right
}

// rightGeometry keeps a site's choice to count cores as CPUs.
func rightGeometry(n *gres.Node) gres.Geometry {
	g, old := n.Slurm.Geometry, n.Declared.Geometry
	g.ThreadsPerCore, g.CPUs = n.CPU.ThreadsPerCore, n.CPU.CPUs
	if old.ThreadsPerCore > 1 && old.CPUs == old.Cores() {
		g.CPUs = g.Cores()
	}
	return g
}

// newValues returns the right values that a line does not have yet, and the needed features that no longer hold.
func newValues(d *declaration, right gres.Slurm, needed []string) (values [keyCount]string, stale []string) {
	old := func(key int) string { return d.Setting(nodeKeys[key]...).Value }
	if right.Gres != nil {
		values[gresKey] = withGPUs(old(gresKey), gres.Resources(right.Gres))
		values[features], stale = withFeatures(old(features), right.Features, needed)
	}
	if g := right.Geometry; g.CPUs > 0 {
		values[sockets], values[coresPerSocket] = strconv.Itoa(g.Sockets), strconv.Itoa(g.CoresPerSocket)
		values[threadsPerCore] = strconv.Itoa(g.ThreadsPerCore)
		if old(cpus) != "" {
			values[cpus] = strconv.Itoa(g.CPUs)
		}
		if old(boards) != "" {
			values[boards] = "1"
		}
	}
	for key, value := range values {
		if value != "" && value == old(key) {
			values[key] = ""
		}
	}
	return values, stale
}

// lowerMemory returns a new RealMemory for each node whose own is too high.
// Nodes of one line with about the same memory get the same value, so that the line need not be split.
func lowerMemory(today *version, members []*merge.Member, notes *notes) map[string]string {
	memory := map[string]string{}
	isShort := func(m *merge.Member) bool { return today.Memory(m) != realmemory.Accepted }
	for _, asDeclared := range merge.GroupBy(members, func(m *merge.Member) int { return today.Declared[m.Name].RealMemory }) {
		sizes := merge.ByMemory(asDeclared)
		largest := sizes[len(sizes)-1]
		for i, alike := range sizes {
			for _, line := range merge.GroupBy(alike, func(m *merge.Member) gres.Position { return today.Declared[m.Name].Position }) {
				if !slices.ContainsFunc(line, isShort) {
					continue
				}
				value := strconv.Itoa(alike[0].RealMemory)
				for _, m := range line {
					memory[m.Name] = value
				}
				if i < len(sizes)-1 && !merge.IsKind(len(alike), len(largest)) {
					notes.review(merge.Names(line),
						fmt.Sprintf("the patch lowers RealMemory to %d MiB, though other nodes with the same RealMemory have %d MiB",
							alike[0].RealMemory, largest[0].MemoryMiB),
						"if memory has failed, repair the node and ask it again")
				}
			}
		}
	}
	return memory
}

// without returns the plans that remain when some nodes would lose something. At first such a node keeps its lower memory
// and processors. If that alone is a loss, it has no plan.
func (all plans) without(losses map[string]loss, notes *notes) plans {
	rest := maps.Clone(all)
	for _, name := range slices.SortedFunc(maps.Keys(losses), slurmconf.CompareHosts) {
		l, reduced := losses[name], plan{values: all[name].values}
		reduced.values[gresKey], reduced.values[features] = "", ""
		if all[name].handOver && reduced.values != [keyCount]string{} {
			rest[name] = reduced
			notes.add(codes.PatchSkips, []string{name}, "its GPU configuration is left as it is: "+l.why, l.remedy)
		} else {
			delete(rest, name)
			notes.skip([]string{name}, l.why, l.remedy)
		}
	}
	return rest
}

// keepingGPULines returns the nodes that have GPUs, or are declared with some, and do not go over to the hook.
func (all plans) keepingGPULines(today *version, members []*merge.Member) []string {
	var names []string
	for name, d := range today.Declared {
		if gres.Total(d.Gres, "gpu") > 0 && !all[name].handOver {
			names = append(names, name)
		}
	}
	for _, m := range members {
		if m.HasGPUs() && !all[m.Name].handOver {
			names = append(names, m.Name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
