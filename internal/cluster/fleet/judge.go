package fleet

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/cluster/merge"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/node/check"
	"github.com/gresgen/gresgen/internal/node/inspect"
	"github.com/gresgen/gresgen/internal/slurm/realmemory"
	"github.com/gresgen/gresgen/internal/slurm/site"
	"github.com/gresgen/gresgen/slurmconf"
)

// Verdict is the result of checking the files for a group of nodes with equal hardware and equal lines.
type Verdict struct {
	// Members are the nodes. Node, GresConf and Findings are those of the first.
	Members []*merge.Member
	// Node has the types and geometry that slurm.conf declares for it.
	Node *gres.Node
	// GresConf has the fragment that the hook would write, if the file includes it.
	GresConf *slurmconf.GresConf
	Findings []gres.Finding
}

// Resolved returns a record with the device files that its paths lead to, as far as the answer shows that.
func (v Verdict) Resolved(r slurmconf.Record) slurmconf.Record {
	var setup slurmconf.Setup
	_ = check.Answered(v.Node, nil)(context.Background(), nil, &setup) // It reads nothing, and cannot fail.
	r.Files = slices.Clone(r.Files)
	for i, path := range r.Files {
		r.Files[i] = cmp.Or(setup.Resolve(path), path)
	}
	return r
}

// situation is all that a verdict depends on.
type situation struct {
	profile *merge.Profile
	lines   string
	// geometry and realMemory are the declared ones.
	geometry   gres.Geometry
	realMemory int
	// lowest is the entry of lowMemoryNodes, or nil.
	lowest *merge.Member
}

// Memory compares a node's memory with its RealMemory.
func (s *Site) Memory(m *merge.Member) realmemory.Fit {
	return realmemory.Compare(m.MemoryMiB, m.GPUMemoryMiB, s.Declared[m.Name])
}

// lowMemoryNodes maps each node whose RealMemory is too high to the one with the least memory among those that have about as much.
// Nodes that differ by a few MiB then share one finding, whose remedy suits them all.
func (s *Site) lowMemoryNodes(members []*merge.Member) map[*merge.Member]*merge.Member {
	type shortage struct {
		declared, gpuMiB int
		fit              realmemory.Fit
	}
	shortageOf := func(m *merge.Member) shortage {
		return shortage{s.Declared[m.Name].RealMemory, m.GPUMemoryMiB, s.Memory(m)}
	}
	low := slices.DeleteFunc(slices.Clone(members), func(m *merge.Member) bool { return s.Memory(m) == realmemory.Accepted })
	lowest := map[*merge.Member]*merge.Member{}
	for _, alike := range merge.GroupBy(low, shortageOf) {
		for _, group := range merge.ByMemory(alike) {
			for _, m := range group {
				lowest[m] = group[0]
			}
		}
	}
	return lowest
}

// situations returns the function that tells each member's situation.
func (s *Site) situations(members []*merge.Member) func(*merge.Member) situation {
	lowest := s.lowMemoryNodes(members)
	return func(m *merge.Member) situation {
		says, _ := s.ownLines(m.Name)
		key := situation{profile: m.Profile, lines: strings.Join(says, "\n"), lowest: lowest[m]}
		if d := s.Declared[m.Name]; d != nil {
			key.geometry, key.realMemory = d.Geometry, d.RealMemory
		}
		return key
	}
}

// Judge hands each verdict to use, one at a time, in the order of the members.
func (s *Site) Judge(ctx context.Context, members []*merge.Member, use func(Verdict)) error {
	situationOf := s.situations(members)
	return merge.EachGroup(merge.GroupBy(members, situationOf), func(group []*merge.Member) (Verdict, error) {
		return s.judgeGroup(ctx, group, *group[0].Node(), situationOf(group[0]))
	}, use)
}

// Compare is Judge for two versions of the files. Both verdicts have the same members.
func Compare(ctx context.Context, before, after *Site, members []*merge.Member, use func(before, after Verdict)) error {
	was, is := before.situations(members), after.situations(members)
	groups := merge.GroupBy(members, func(m *merge.Member) [2]situation { return [2]situation{was(m), is(m)} })
	return merge.EachGroup(groups, func(group []*merge.Member) ([2]Verdict, error) {
		answer := *group[0].Node()
		first, err1 := before.judgeGroup(ctx, group, answer, was(group[0]))
		second, err2 := after.judgeGroup(ctx, group, answer, is(group[0]))
		return [2]Verdict{first, second}, cmp.Or(err1, err2)
	}, func(v [2]Verdict) { use(v[0], v[1]) })
}

// judgeGroup takes the answer of the group's first member.
func (s *Site) judgeGroup(ctx context.Context, group []*merge.Member, answer gres.Node, shared situation) (Verdict, error) {
	answer.MemoryMiB = cmp.Or(shared.lowest, group[0]).MemoryMiB
	v, err := s.judge(ctx, group[0], &answer)
	v.Members = group
	return v, err
}

func (s *Site) judge(ctx context.Context, m *merge.Member, n *gres.Node) (Verdict, error) {
	if s.Gres == nil {
		return s.judgeDeclaration(n), nil
	}
	conf, err := s.Gres.For(n.Name, "")
	if err != nil {
		return Verdict{}, err
	}
	declared := n.Declared
	if s.Config != nil {
		declared = s.Config.Declared(n.Name)
	}
	if declared != nil {
		declared.AutoDetect, declared.GresConfUnread = "", false
		if mode, nodeLevel := conf.AutoDetect(); nodeLevel {
			declared.AutoDetect = mode
		}
	}
	view := inspect.View{Site: site.Site{Name: n.Name, Config: s.Config, Declared: declared}}
	n = s.Follow(n, declared)
	view.Node, view.Hardware = n, hardwareFindings(n)

	devices := check.Answered(n, m.DeviceFiles())
	if s.Gres.IncludesFragment() {
		read := func(fragment string) *slurmconf.GresConf {
			with, _ := s.Gres.For(n.Name, fragment) // The site's lines have just been read, and the fragment is ours.
			return cmp.Or(with, conf)
		}
		conf = read(check.Judge{View: view, Policy: s.Policy, Devices: devices, Path: s.Fragment, Read: read}.Best(ctx).Fragment)
	}
	findings, err := check.Files(ctx, devices, view, conf)
	return Verdict{Node: n, GresConf: conf, Findings: append(check.Background(view, s.Gres.IncludesFragment()), findings...)}, err
}

// judgeDeclaration compares a node with its line in slurm.conf alone, as if the hook wrote all of its gres.conf.
func (s *Site) judgeDeclaration(answer *gres.Node) Verdict {
	n := s.Follow(answer, s.Config.Declared(answer.Name))
	if n.Declared.Listed {
		return Verdict{Node: n, Findings: slurmconf.CheckDeclared(n)}
	}
	findings := slurmconf.Check(n, slurmconf.Setup{Config: s.Config}) // It knows that a dynamic node needs no line.
	return Verdict{Node: n, Findings: slices.DeleteFunc(findings, func(f gres.Finding) bool { return f.Code != codes.NodeUndeclared })}
}
