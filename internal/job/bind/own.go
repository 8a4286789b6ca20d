package bind

import (
	"maps"
	"slices"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/job/plan"
	"github.com/gresgen/gresgen/internal/node/listed"
	"github.com/gresgen/gresgen/internal/ranges"
	"github.com/gresgen/gresgen/internal/slurm/jobenv"
	"github.com/gresgen/gresgen/internal/vendors"
)

// place is the GPUs, cores and network cards planned for one rank.
type place struct {
	plan.Rank
	LocalRank jobenv.Rank
	Findings  []gres.Finding
	// gpuVariables are the changes with which the runtime shows the rank its GPUs.
	gpuVariables map[string]string
}

// own plans for all ranks, and returns one's part. launched is the rank that the launcher reports.
func (s *share) own(b Binder, rank, launched jobenv.Rank, allGPUs bool) (place, error) {
	if err := s.narrow(b); err != nil {
		return place{}, err
	}
	own := place{LocalRank: rank}
	request, planRanks := s.request(b, rank.Count), []int{rank.Index}
	divided := rank == launched && s.isDividedBySlurm(b.Env, rank)
	switch {
	case rank.WorkersGPUs != "" && len(s.gpus) == rank.Count:
		request.GPUs = s.byLocalRank(b.With(map[string]string{vendors.NVIDIA.Variable: rank.WorkersGPUs}), rank.Count)
	case divided:
		request, planRanks = s.followSlurm(b, rank)
	}
	if allGPUs && rank.WorkersGPUs == "" {
		own.gpuVariables = s.showAll(b.Env, rank.Count)
		if !divided && rank.Count > 1 {
			request.GPUs = s.byLocalRank(b.With(own.gpuVariables), rank.Count)
		}
	}
	p, err := plan.Make(s.view.Layout, request)
	if err != nil {
		return place{}, err
	}
	own.Rank = p.Joined(s.view.Layout, planRanks)
	if !allGPUs && rank.WorkersGPUs == "" {
		own.gpuVariables = s.showOnly(b.Env, own.Rank)
	}
	own.Findings = s.ownRemarks(b, p, own)
	return own, nil
}

// byLocalRank returns, for each rank, the GPU that a program takes if it chooses by its local rank.
func (s *share) byLocalRank(env jobenv.Env, ranks int) []plan.GPU {
	var order []int
	for _, v := range vendors.All {
		for _, g := range env.Visible(s.all, v) {
			if i := slices.IndexFunc(s.gpus, func(index int) bool { return slices.Equal(s.devices[index].Files, g.Files) }); i >= 0 {
				order = append(order, s.gpus[i])
			}
		}
	}
	if len(order) == 0 || len(s.names) > 0 { // Only Slurm knows which GPUs its variable names.
		order = s.gpus
	}
	indexes := make([]int, ranks)
	for i := range indexes {
		indexes[i] = order[i%len(order)]
	}
	return plan.GPUs(s.devices, s.view.Node, indexes)
}

// isDividedBySlurm reports whether the tasks of the step see different GPUs, as with --gpus-per-task.
func (s *share) isDividedBySlurm(env jobenv.Env, rank jobenv.Rank) bool {
	return rank.Launcher == jobenv.Srun && rank.Count > 1 && len(s.gpus) < stepGPUCount(env) &&
		(env.GPUBinding().Kind != "" || len(s.devices.Usable()) < stepGPUCount(env))
}

func stepGPUCount(env jobenv.Env) int {
	given, _ := env.Given() // takeOwn has reported the error.
	return max(env.Number("SLURM_GPUS_ON_NODE"), len(given))
}

// followSlurm keeps the GPUs that Slurm has chosen for the task. It returns a request that every affected task computes identically,
// and the ranks of the resulting plan that together make up this task.
func (s *share) followSlurm(b Binder, rank jobenv.Rank) (plan.Request, []int) {
	binding := b.GPUBinding()
	if _, shared, known := binding.Spread(rank.Count); known && !shared {
		if gpus := s.stepGPUs(b.Env); gpus != nil {
			// Divide the cores among all the step's GPUs, and take the cores of this task's GPUs.
			request := s.request(b, len(gpus))
			request.GPUs = gpus
			var planRanks []int
			for _, index := range s.gpus {
				planRanks = append(planRanks, slices.IndexFunc(gpus, func(g plan.GPU) bool { return g.Index == index }))
			}
			return request, planRanks
		}
	}
	// The other tasks' GPUs are unknown, so divide only the CPUs that Slurm has made this task share with others.
	peers, cpus := s.peers(b.Env, rank, binding)
	request := s.request(b, len(peers))
	request.CPUs, request.SameGPUs = cpus, binding.Kind != "closest"
	request.LeastCPUs = b.Number("SLURM_CPUS_PER_TASK")
	if request.SameGPUs && !s.canDivideIndependently(cpus, len(peers), request.LeastCPUs) {
		request.Ranks, request.AllCores = 1, true
		return request, []int{0}
	}
	return request, []int{slices.Index(peers, rank.Index)}
}

// canDivideIndependently reports whether tasks that know only their own GPUs can divide some CPUs without overlap.
// Task i takes slice i of the NUMA node near its GPU, so every NUMA node must have a large enough slice for every task.
func (s *share) canDivideIndependently(cpus []int, tasks, leastCPUs int) bool {
	cores, threads := map[int]int{}, map[int]int{}
	for _, core := range s.view.Layout.Holding(cpus) {
		cores[core.NUMA]++
		threads[core.NUMA] += len(core.CPUs)
	}
	for numa := range cores {
		if len(cores) > 1 && (cores[numa] < tasks || threads[numa] < tasks*leastCPUs) {
			return false
		}
	}
	return true
}

// stepGPUs returns the GPUs of all the step's tasks on this node, or nil. A task is told only its own, and how many there are in all.
func (s *share) stepGPUs(env jobenv.Env) []plan.GPU {
	given, _ := env.Given()
	everyIndex := make([]int, len(s.listed))
	for i := range everyIndex {
		everyIndex[i] = i
	}
	for _, indexes := range [][]int{given, env.BatchGPUs(), everyIndex} {
		if len(indexes) != stepGPUCount(env) || len(ranges.Common(s.gpus, indexes)) < len(s.gpus) {
			continue
		}
		devices := maps.Clone(s.devices)
		if !devices.Has(indexes) && s.published() != nil { // KFD hides the other tasks' GPUs.
			devices = listed.Number(s.published().All(), s.listed)
		}
		for index, g := range devices {
			g.Links = nil // With one rank for each GPU, links do not matter.
			devices[index] = g
		}
		if devices.Has(indexes) {
			return plan.GPUs(devices, s.view.Node, indexes)
		}
	}
	return nil
}

// peers returns the tasks that Slurm has pinned to the same CPUs as this one or, for --gpu-bind=closest, to the same sockets.
func (s *share) peers(env jobenv.Env, rank jobenv.Rank, binding jobenv.GPUBinding) (tasks, cpus []int) {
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
	return tasks, ranges.Common(s.cpus, cpus)
}
