package patch

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/cluster/fleet"
	"github.com/gresgen/gresgen/internal/cluster/merge"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/slurm/realmemory"
	"github.com/gresgen/gresgen/internal/vendors"
	"github.com/gresgen/gresgen/slurmconf"
)

// plan is what is to become of some healthy nodes that are alike.
type plan struct {
	// handOver takes the nodes out of the site's GPU lines, so that the hook's apply.
	handOver bool
	// gpus, if not "", is the new GPU items of Gres=. The node's features then replace those that no longer hold.
	gpus     string
	features []string
	// geometry, if not zero, is the new processors.
	geometry gres.Geometry
	// undeclared, if not nil, is the line that the nodes lack.
	undeclared *gres.Slurm
	// gresNames must all be in GresTypes.
	gresNames []string
}

func (m *maker) plan(v fleet.Verdict) {
	names, n := merge.Names(v.Members), v.Node
	switch {
	case fleet.Has(v.Findings, codes.NodeTwice):
		m.skip(names, "several lines declare it", "keep one line")
		return
	case fleet.IsUndeclared(v) && len(n.GPUs) == 0:
		return
	case fleet.IsUndeclared(v) && gres.HasError(m.site.Config.Problems()):
		m.skip(names, "its line may be among those that cannot be read", "mend slurm.conf first")
		return
	}
	p := &plan{handOver: len(n.GPUs) > 0}
	declared := *n.Declared
	declared.AutoDetect = ""
	if fleet.Has(v.Findings, codes.Geometry) {
		p.geometry = rightGeometry(n)
		declared.Geometry = p.geometry
		m.review(names, fmt.Sprintf("the patch lowers the declared processors to the %d CPUs that the node has", n.CPU.CPUs), "if it should have more, mend the node and ask it again")
	}
	if p.handOver {
		n = m.planGPUs(v, &declared, p)
		p.gresNames = []string{"gpu"}
	}
	for _, r := range declared.Gres {
		p.gresNames = append(p.gresNames, r.Name)
	}
	m.noteOtherGRES(v)
	m.types.AddNode(n)
	for _, name := range names {
		m.plans[name] = p
	}
}

// noteOtherGRES passes on the errors in the site's lines for shards, mps and the like, which the patch keeps as they are.
func (m *maker) noteOtherGRES(v fleet.Verdict) {
	for _, f := range v.Findings {
		isItsLine := func(r slurmconf.Record) bool {
			return r.Position == f.Position && r.Name != "gpu" && r.File != m.site.Fragment
		}
		if f.Severity == gres.Error && slices.ContainsFunc(v.GresConf.Records, isItsLine) {
			m.review(merge.Names(v.Members), "the patch does not mend this: "+f.Summary(), f.Remedy)
		}
	}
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

// planGPUs decides on Gres= and on the handover. It returns the node as the hook will make it.
func (m *maker) planGPUs(v fleet.Verdict, declared *gres.Declared, p *plan) *gres.Node {
	names := merge.Names(v.Members)
	n, gpus := m.rightGPUs(v, declared)
	after := slurmconf.Check(n, slurmconf.Setup{Config: m.site.Config, ConstrainDevices: m.site.Constrains, GresConf: &slurmconf.GresConf{Records: slurmconf.Records(n)}})
	if loss := m.lossIn(v, n, after); loss != "" {
		if !hasGPUError(v.Findings) {
			p.handOver = false
			m.skip(names, "its GPU lines are right, and with the hook "+loss, "to hand it over all the same, take it out of your lines by hand")
			return v.Node
		}
		m.review(names, "with the hook "+loss, "run `gresgen check --from` on the patched files before you use them")
	}
	switch {
	case fleet.IsUndeclared(v):
		p.undeclared = &n.Slurm
		m.review(names, "the patch declares the node, which no line did", "add it to a partition, or take its line out again")
	case declared.Listed && gpus != nil:
		p.gpus, p.features = gres.Resources(gpus), n.Slurm.Features
	}
	for _, f := range slices.Concat(after, n.Findings) {
		if f.Code == codes.SelectType || f.Code == codes.CoresOmitted || f.Code == codes.ReleaseUnknown {
			m.review(names, f.Message, f.Remedy)
		}
	}
	return n
}

// hasGPUError leaves out the errors that a change of slurm.conf alone can mend.
func hasGPUError(findings []gres.Finding) bool {
	return slices.ContainsFunc(findings, func(f gres.Finding) bool {
		return f.Severity == gres.Error && !slices.Contains([]string{codes.RealMemory, codes.GresTypes, codes.ByteOrderMark}, f.Code)
	})
}

// lossIn says how the hook's lines would serve worse than right lines of the site's, or is "".
func (m *maker) lossIn(v fleet.Verdict, n *gres.Node, after []gres.Finding) string {
	for _, f := range after {
		if f.Code == codes.IndexShift || f.Code == codes.NeedsConstrain {
			return "this would be so: " + f.Message
		}
	}
	if mode, _ := v.GresConf.AutoDetect(); mode != "" {
		if i := slices.IndexFunc(after, func(f gres.Finding) bool { return f.Code == codes.NeedsAutoDetect }); i >= 0 {
			return strings.TrimSuffix(after[i].Message, ", which is off on this node")
		}
	}
	for _, r := range m.sitesGPUs(v) {
		for flag := range strings.SplitSeq(strings.ToLower(r.Flags), ",") {
			isVendors := slices.ContainsFunc(vendors.All, func(vendor vendors.Vendor) bool { return vendor.Flag == flag })
			if flag != "" && !isVendors && flag != "countonly" {
				return fmt.Sprintf("it would lose Flags=%.40s", flag)
			}
		}
	}
	if !hasGPUError(v.Findings) {
		for _, r := range m.sitesGPUs(v) {
			if r.Type != "" && !slices.ContainsFunc(n.GPUs, func(g gres.GPU) bool { return g.Type == r.Type }) {
				return fmt.Sprintf("jobs could no longer ask for the type %.40s", r.Type)
			}
		}
	}
	return ""
}

// sitesGPUs returns the GPU lines of the site's own.
func (m *maker) sitesGPUs(v fleet.Verdict) []slurmconf.Record {
	return slices.DeleteFunc(slices.Clone(v.GresConf.Records), func(r slurmconf.Record) bool { return r.Name != "gpu" || r.File == m.site.Fragment })
}

// planMemory lowers each RealMemory that is too high. Nodes of one line with about the same memory get the same value, so that the line stays whole.
func (m *maker) planMemory(members []*merge.Member) {
	members = slices.DeleteFunc(slices.Clone(members), func(member *merge.Member) bool {
		return m.plans[member.Name] == nil || m.site.Declared[member.Name] == nil || member.RealMemory <= 0
	})
	isShort := func(member *merge.Member) bool { return m.site.Memory(member) != realmemory.Accepted }
	for _, asDeclared := range merge.GroupBy(members, func(member *merge.Member) int { return m.declared(member).RealMemory }) {
		clusters := merge.ByMemory(asDeclared)
		for i, alike := range clusters {
			for _, line := range merge.GroupBy(alike, func(member *merge.Member) gres.Position { return m.declared(member).Position }) {
				if !slices.ContainsFunc(line, isShort) {
					continue
				}
				for _, member := range line {
					m.memory[member.Name] = alike[0].RealMemory
				}
				if last := clusters[len(clusters)-1]; i < len(clusters)-1 && !merge.IsKind(len(alike), len(last)) {
					m.review(merge.Names(line), fmt.Sprintf("the patch lowers RealMemory to %d, though others that are declared alike have %d MiB", alike[0].RealMemory, last[0].MemoryMiB),
						"if memory has failed, mend the node and ask it again")
				}
			}
		}
	}
}
