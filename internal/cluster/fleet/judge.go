package fleet

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/cluster/merge"
	"github.com/gresgen/gresgen/internal/node/check"
	"github.com/gresgen/gresgen/internal/node/inspect"
	"github.com/gresgen/gresgen/internal/slurm/site"
	"github.com/gresgen/gresgen/slurmconf"
)

// Verdict is what the files make of some nodes that they cannot tell apart.
type Verdict struct {
	// Members are the nodes. Node, GresConf and Findings are those of the first.
	Members []*merge.Member
	// Node follows its declaration.
	Node *gres.Node
	// GresConf has the fragment that the hook would write, if the file includes it.
	GresConf *slurmconf.GresConf
	Findings []gres.Finding
}

// situation is all that a verdict depends on.
type situation struct {
	profile *merge.Profile
	lines   string
	// The rest is from the node's declaration.
	geometry      gres.Geometry
	realMemory    int
	memoryPercent float64
	memory        Memory
	// lowest, for a node with too little memory, is the one that stands for all with about as much.
	lowest *merge.Member
}

// Memory is how a node's memory compares with its RealMemory.
type Memory int

// The cases, from good to bad.
const (
	Enough Memory = iota
	// CountsGPUs is a RealMemory that the node reaches only with its GPUs' memory.
	CountsGPUs
	// Tolerated is one that the node does not reach, and which Slurm lets pass.
	Tolerated
	TooLittle
)

// MemoryOf compares a node with its declaration, which may be nil.
func MemoryOf(m *merge.Member, d *gres.Declared) Memory {
	switch {
	case d == nil || m.MemoryMiB == 0 || m.MemoryMiB-m.GPUMemoryMiB >= d.RealMemory:
		return Enough
	case m.MemoryMiB >= d.RealMemory:
		return CountsGPUs
	case d.ConfigOverrides || float64(m.MemoryMiB)*100 >= float64(d.RealMemory)*cmp.Or(d.MemoryPercent, 100):
		return Tolerated
	}
	return TooLittle
}

func (s *Site) situationOf(m *merge.Member) situation {
	says, _ := s.ownLines(m.Name)
	key := situation{profile: m.Profile, lines: strings.Join(says, "\n")}
	if d := s.Declared[m.Name]; d != nil {
		key.geometry, key.realMemory, key.memoryPercent, key.memory = d.Geometry, d.RealMemory, d.MemoryPercent, MemoryOf(m, d)
	}
	return key
}

// lowestOfTheShort lets nodes whose memory differs by a few MiB share one finding, with a remedy that suits them all.
func (s *Site) lowestOfTheShort(members []*merge.Member) map[*merge.Member]*merge.Member {
	lowest := map[*merge.Member]*merge.Member{}
	short := slices.DeleteFunc(slices.Clone(members), func(m *merge.Member) bool { return MemoryOf(m, s.Declared[m.Name]) == Enough })
	for _, alike := range merge.GroupBy(short, func(m *merge.Member) [3]int {
		return [3]int{s.Declared[m.Name].RealMemory, m.GPUMemoryMiB, int(MemoryOf(m, s.Declared[m.Name]))}
	}) {
		for _, group := range merge.ByMemory(alike) {
			for _, m := range group {
				lowest[m] = group[0]
			}
		}
	}
	return lowest
}

// Judge hands each verdict to use, one at a time, in the order of the members.
func (s *Site) Judge(ctx context.Context, members []*merge.Member, use func(Verdict)) error {
	lowest := s.lowestOfTheShort(members)
	groups := merge.GroupBy(members, func(m *merge.Member) situation {
		key := s.situationOf(m)
		key.lowest = lowest[m]
		return key
	})
	// Batches bound the memory, as each verdict holds a whole node.
	for batch := range slices.Chunk(groups, 256) {
		verdicts, errs := make([]Verdict, len(batch)), make([]error, len(batch))
		var wg sync.WaitGroup
		for i, group := range batch {
			wg.Go(func() { verdicts[i], errs[i] = s.judge(ctx, group, cmp.Or(lowest[group[0]], group[0])) })
		}
		wg.Wait()
		if err := cmp.Or(errs...); err != nil {
			return err
		}
		for _, v := range verdicts {
			use(v)
		}
	}
	return nil
}

func (s *Site) judge(ctx context.Context, group []*merge.Member, lowest *merge.Member) (Verdict, error) {
	m := group[0]
	conf, err := s.Gres.For(m.Name, "")
	if err != nil {
		return Verdict{}, err
	}
	n := m.Node()
	n.MemoryMiB = lowest.MemoryMiB
	declared := n.Declared
	if s.Config != nil {
		declared = s.Config.Declared(m.Name)
	}
	if declared != nil {
		declared.AutoDetect, declared.GresConfUnread = "", false
		if mode, nodeLevel := conf.AutoDetect(); nodeLevel {
			declared.AutoDetect = mode
		}
	}
	view := inspect.View{Site: site.Site{Name: m.Name, Config: s.Config, Declared: declared}}
	n = s.Follow(n, declared)
	view.Node, view.Hardware = n, hardwareFindings(n)

	devices := check.Answered(n, m.DeviceFiles())
	if s.Gres.IncludesFragment() {
		read := func(fragment string) *slurmconf.GresConf {
			with, _ := s.Gres.For(m.Name, fragment) // The site's lines have just been read, and the fragment is ours.
			return cmp.Or(with, conf)
		}
		conf = read(check.Judge{View: view, Policy: s.Policy, Devices: devices, Path: s.Fragment, Read: read}.Best(ctx).Fragment)
	}
	findings, err := check.Files(ctx, devices, view, conf)
	return Verdict{group, n, conf, append(check.Background(view, s.Gres.IncludesFragment()), findings...)}, err
}
