// Package bind finds a job's GPUs and CPUs on a node, asks plan to divide them among the ranks, and says what each rank must set.
package bind

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/hardware/detect"
	"github.com/gresgen/gresgen/internal/hardware/sysfs"
	"github.com/gresgen/gresgen/internal/job/plan"
	"github.com/gresgen/gresgen/internal/node/inspect"
	"github.com/gresgen/gresgen/internal/node/listed"
	"github.com/gresgen/gresgen/internal/node/stored"
	"github.com/gresgen/gresgen/internal/ranges"
	"github.com/gresgen/gresgen/internal/slurm/jobenv"
	"github.com/gresgen/gresgen/internal/slurm/site"
	"github.com/gresgen/gresgen/internal/vendors"
	"github.com/gresgen/gresgen/slurmconf"
)

// Binder is one run of `gresgen bind` or `gresgen exec`.
type Binder struct {
	inspect.Inspector
	plan.Options
	Dir stored.Dir
	jobenv.Task
	// CPUs and GPUs narrow the share, unless they are nil.
	CPUs, GPUs []int
	// Ranks replaces the launcher's count, unless it is 0.
	Ranks int
	// CardsNamed is set if the user has named the network cards on the command line. The site's setting does not count.
	CardsNamed bool

	// needsDetails also reads the size of each GPU's memory.
	needsDetails bool
}

// share is the job's share of a node: the GPUs and CPUs of all its ranks there.
type share struct {
	view    inspect.View
	all     []gres.GPU
	listed  []slurmconf.Record
	devices listed.GPUs
	gpus    []int // Slurm's indexes, in rising order
	cpus    []int
	// names holds a GPU's name in the vendor's variable, where that is not its index in the runtime.
	names map[int]string
	// slurmChose is set if the vendor's variable is as Slurm has set it.
	slurmChose bool
	// published is the node as the hook saw it, with a library and outside any cgroup. It returns nil without one.
	published func() *gres.Node
}

// look reads the node without a library. What only NVML knows comes from the hook.
func (b Binder) look(ctx context.Context) (*share, error) {
	s := &share{names: map[int]string{}, published: sync.OnceValue(func() *gres.Node { return b.Dir.Node(nil) })}
	inspector := b.Inspector
	inspector.Last = nil
	nvidia, err := detect.Read(ctx, b.Machine, sysfs.ListNVIDIAGPUs)
	if err != nil {
		return nil, err
	}
	if len(nvidia) > 0 {
		inspector.Options.Previous = s.published()
	}
	s.view, err = inspector.Look(ctx, inspect.Request{
		Hardware: detect.Extent{SkipLibraries: true, SkipDetails: !b.needsDetails}, Slurm: site.Query{FilesOnly: true},
		AllowIndexShift: true, SkipFragment: true,
	})
	if err != nil {
		return nil, err
	}
	s.listed, err = listed.Records(b.Env, s.view, "", b.Dir)
	s.all = s.view.Node.All()
	s.devices = listed.Number(s.all, s.listed)
	return s, err
}

// takeWholeNode gives the share all CPUs, and all GPUs that Slurm has and this process can use.
func (s *share) takeWholeNode() {
	s.cpus = s.view.Layout.CPUs()
	s.gpus = s.devices.Usable()
}

// takeOwn gives the share what this process and the job's other ranks on the node may use.
func (s *share) takeOwn(task jobenv.Task, rank jobenv.Rank) error {
	s.takeWholeNode()
	var err error
	s.cpus, err = task.CPUs(rank, s.cpus)
	if rank.WorkersGPUs != "" {
		task.Env = task.With(map[string]string{vendors.NVIDIA.Variable: rank.WorkersGPUs})
	}
	return errors.Join(err, s.takeGivenGPUs(task))
}

// narrow applies --cpus and --gpus.
func (s *share) narrow(b Binder) error {
	for _, n := range []struct {
		flag   string
		have   *[]int
		wanted []int
	}{{"--cpus", &s.cpus, b.CPUs}, {"--gpus", &s.gpus, b.GPUs}} {
		if n.wanted == nil || len(*n.have) == 0 {
			continue
		}
		kept := ranges.Common(*n.have, n.wanted)
		if len(kept) == 0 {
			return fmt.Errorf("%s %s matches nothing that is available (%s)",
				n.flag, ranges.Format(n.wanted), ranges.Format(*n.have))
		}
		*n.have = kept
	}
	return nil
}

func (s *share) request(b Binder, ranks int) plan.Request {
	r := plan.Request{Options: b.Options, GPUs: plan.GPUs(s.devices, s.view.Node, s.gpus), CPUs: s.cpus, Ranks: ranks}
	if r.ThreadsPerCore == 0 { // --hint=nomultithread sets this too.
		r.ThreadsPerCore = max(b.Number("SLURM_THREADS_PER_CORE"), 0)
	}
	// A rank keeps as many CPUs as `srun --cpus-per-task` asked for, unless --threads-per-core says to use fewer.
	if rank, _ := b.Env.Rank(); rank.Launcher == jobenv.Srun && b.ThreadsPerCore == 0 {
		r.LeastCPUs = b.Number("SLURM_CPUS_PER_TASK") * rank.Count / ranks
	}
	return r
}

// Table is the plan for all ranks.
type Table struct {
	plan.Plan
	Node     *gres.Node
	Findings []gres.Finding
	// gpuCount is the number of GPUs that a step needs for the plan's indexes to be valid.
	gpuCount int
	// renumbered holds the job's GPUs if Slurm counts them from 0, as it does with ConstrainDevices.
	renumbered []int
	// onlyRank is set if the table has only the row of this rank.
	onlyRank *int
}

// Table plans for the job's share of this node or, outside a job, for all of it.
func (b Binder) Table(ctx context.Context) (Table, error) {
	s, err := b.look(ctx)
	if err != nil {
		return Table{}, err
	}
	s.takeWholeNode()
	rank := jobenv.Rank{Count: 1}
	if b.InJob() {
		rank, err = b.Rank()
		if err == nil {
			err = s.takeOwn(b.Task, rank)
		}
	}
	if err != nil {
		return Table{}, inspect.InputError{Err: err}
	}
	if b.Ranks == 0 && s.isDividedBySlurm(b.Env, rank) {
		// The task cannot see the other tasks' GPUs, so the table has only its own row.
		own, err := s.own(b, rank, rank, false)
		if err != nil {
			return Table{}, inspect.InputError{Err: err}
		}
		return Table{Plan: plan.Plan{Ranks: []plan.Rank{own.Rank}}, Node: s.view.Node, Findings: own.Findings, onlyRank: &rank.Index}, nil
	}
	if b.Ranks == 0 && rank.Count > 1 {
		b.Ranks = rank.Count
	}
	return b.table(s)
}

// Replayed is Table for a snapshot. It ignores any job that this process is in.
func (b Binder) Replayed(ctx context.Context) (Table, error) {
	view, err := b.Look(ctx, inspect.Request{
		Hardware: detect.Extent{SkipConfirmation: true}, Slurm: site.Query{FilesOnly: true}, AllowIndexShift: true,
	})
	if err != nil {
		return Table{}, err
	}
	b.Env = jobenv.NoVariables
	s := &share{view: view, devices: listed.Number(view.Node.GPUs, listed.Presumed(b.Env, view.Node, false))}
	s.takeWholeNode()
	return b.table(s)
}

func (b Binder) table(s *share) (Table, error) {
	t := Table{Node: s.view.Node, gpuCount: len(s.gpus)}
	if s.view.Partial {
		t.renumbered = s.gpus
	}
	err := s.narrow(b)
	if b.Ranks == 0 {
		b.Ranks = max(len(s.gpus), 1)
	}
	if err == nil {
		t.Plan, err = plan.Make(s.view.Layout, s.request(b, b.Ranks))
	}
	if err != nil {
		return t, inspect.InputError{Err: err}
	}
	t.Findings = s.remarks(t.Plan, b)
	return t, nil
}
