package bind

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/job"
	"github.com/gresgen/gresgen/internal/plan"
)

// Own is the place of this process.
type Own struct {
	plan.Rank
	Among    job.Rank
	Findings []gres.Finding

	share *share
	// order is all of the share's GPUs, with rank i's first one in place i.
	order []int
}

// Own plans for all ranks, and returns this one's part. index replaces the launcher's, unless it is negative.
func (b Binder) Own(ctx context.Context, index int) (Own, error) {
	launched, err := b.Env.Rank()
	if err != nil && (index < 0 || b.Ranks == 0) {
		return Own{}, err
	}
	rank := launched
	if b.Ranks > 0 {
		rank.Count = b.Ranks
	}
	if index >= 0 {
		rank.Index = index
	}
	if rank.Index >= rank.Count || rank.Count > plan.MaxRanks {
		return Own{}, fmt.Errorf("there is no rank %d among %d, of at most %d on a node", rank.Index, rank.Count, plan.MaxRanks)
	}
	launched.Count = min(launched.Count, max(plan.MaxRanks, launched.Index+1))
	s, err := b.look(ctx)
	if err != nil {
		return Own{}, err
	}
	err = s.takeOwn(b.Env, launched)
	if err == nil {
		err = s.narrow(b)
	}
	if err != nil {
		return Own{}, err
	}
	request, seats := s.request(b, rank.Count), []int{rank.Index}
	if rank == launched && s.isDividedBySlurm(b.Env, rank) {
		request, seats = s.followSlurm(b, rank)
	}
	p, err := plan.Make(s.view.Layout, request)
	if err != nil {
		return Own{}, err
	}
	own := Own{Rank: p.Joined(s.view.Layout, seats), Among: rank, share: s, order: s.inRankOrder(p)}
	own.Findings = s.ownRemarks(b.Env, p, own)
	return own, nil
}

// isDividedBySlurm reports whether the tasks of the step see different GPUs, as with --gpus-per-task.
func (s *share) isDividedBySlurm(env job.Env, rank job.Rank) bool {
	return rank.Launcher == job.Srun && rank.Count > 1 && env.GPUBinding().Kind != "" && len(s.gpus) < stepGPUCount(env)
}

func stepGPUCount(env job.Env) int {
	given, _ := env.Given() // takeOwn has reported the error.
	return max(env.Number("SLURM_GPUS_ON_NODE"), len(given))
}

// followSlurm keeps the GPUs that Slurm has chosen for the task. It returns a request on which the tasks that it concerns agree,
// and the ranks of its plan that make up this task.
func (s *share) followSlurm(b Binder, rank job.Rank) (plan.Request, []int) {
	binding := b.Env.GPUBinding()
	if _, shared, known := binding.Spread(rank.Count); known && !shared {
		if gpus := s.stepGPUs(b.Env); gpus != nil {
			// Deal the cores to the step's GPUs, and take those of our own.
			request := s.request(b, len(gpus))
			request.GPUs = gpus
			var seats []int
			for _, index := range s.gpus {
				seats = append(seats, slices.IndexFunc(gpus, func(g plan.GPU) bool { return g.Index == index }))
			}
			return request, seats
		}
	}
	// The other tasks' GPUs are unknown, so the task stays among those with which Slurm has put it.
	peers, cpus := s.peers(b.Env, rank, binding)
	request := s.request(b, len(peers))
	request.CPUs, request.SameGPUs = cpus, binding.Kind != "closest"
	return request, []int{slices.Index(peers, rank.Index)}
}

// stepGPUs returns the GPUs of all the step's tasks on this node, or nil. A task is told only its own, and how many there are in all.
func (s *share) stepGPUs(env job.Env) []plan.GPU {
	given, _ := env.Given()
	everyIndex := make([]int, len(s.listed))
	for i := range everyIndex {
		everyIndex[i] = i
	}
	for _, indexes := range [][]int{given, env.BatchGPUs(), everyIndex} {
		if len(indexes) != stepGPUCount(env) || len(plan.Common(s.gpus, indexes)) < len(s.gpus) {
			continue
		}
		devices := maps.Clone(s.devices)
		if !devices.Has(indexes) && s.published() != nil { // KFD hides the other tasks' GPUs.
			devices = job.Number(s.published().All(), s.listed)
		}
		for index, g := range devices {
			g.Links = nil // With one rank for each GPU they play no part.
			devices[index] = g
		}
		if devices.Has(indexes) {
			return devices.ForPlanner(s.view.Node, indexes)
		}
	}
	return nil
}

// peers returns the tasks that Slurm has pinned to the same CPUs as this one or, for --gpu-bind=closest, to the same sockets.
func (s *share) peers(env job.Env, rank job.Rank, binding job.GPUBinding) (tasks, cpus []int) {
	masks := env.TaskCPUs(rank.Count)
	if masks == nil {
		masks = slices.Repeat([][]int{s.cpus}, rank.Count)
	}
	place := func(mask []int) []int {
		if binding.Kind != "closest" {
			return mask
		}
		var sockets []int
		for _, core := range s.view.Layout.Holding(mask) {
			sockets = append(sockets, core.Socket)
		}
		return slices.Compact(sockets)
	}
	own := place(masks[rank.Index])
	for task, mask := range masks {
		if slices.Equal(place(mask), own) {
			tasks, cpus = append(tasks, task), append(cpus, mask...)
		}
	}
	slices.Sort(cpus)
	return tasks, plan.Common(s.cpus, cpus)
}

// inRankOrder serves programs that take the GPU with their local rank's number.
func (s *share) inRankOrder(p plan.Plan) []int {
	var order []int
	for _, r := range p.Ranks {
		if r.Turn == 0 && !slices.Contains(order, r.GPUs[0].Index) {
			order = append(order, r.GPUs[0].Index)
		}
	}
	rest := slices.DeleteFunc(slices.Clone(s.gpus), func(index int) bool { return slices.Contains(order, index) })
	return append(plan.Common(order, s.gpus), rest...)
}
