package jobenv

import (
	"cmp"
	"math/big"
	"slices"
	"strings"

	"github.com/gresgen/gresgen/internal/ranges"
)

// TaskCPUs returns the CPUs to which Slurm has pinned each of the step's tasks on this node, or nil if Slurm does not say.
func (env Env) TaskCPUs(tasks int) [][]int {
	list := env.Get("SLURM_CPU_BIND_LIST")
	switch kind := env.Get("SLURM_CPU_BIND_TYPE"); {
	case strings.Contains(kind, "map_cpu"):
		return eachTask(list, tasks, one)
	case strings.Contains(kind, "mask_cpu") || kind == "":
		return eachTask(list, tasks, func(mask string) []int { return bits(strings.TrimPrefix(strings.ToLower(mask), "0x"), 16) })
	}
	return nil
}

// GPUBinding is how Slurm has divided a step's GPUs among its tasks.
type GPUBinding struct {
	// Kind is "", closest, per_task, single, map_gpu or mask_gpu.
	Kind, Argument string
}

// GPUBinding reads --gpu-bind, whether it was given or implied.
func (env Env) GPUBinding() GPUBinding {
	value := cmp.Or(env.Get("SLURMD_TRES_BIND"), env.Get("SLURM_TRES_BIND"), "gpu:"+env.Get("SLURM_GPU_BIND"))
	for part := range strings.FieldsFuncSeq(value, func(r rune) bool { return r == '+' || r == ';' }) {
		if rest, isGPU := strings.CutPrefix(strings.TrimLeft(strings.TrimPrefix(part, "gres"), "/:"), "gpu:"); isGPU && rest != "" {
			kind, argument, _ := strings.Cut(strings.TrimPrefix(rest, "verbose,"), ":")
			if kind == "none" {
				return GPUBinding{}
			}
			return GPUBinding{kind, argument}
		}
	}
	switch {
	case env.Get("SLURM_GPUS_PER_TASK") != "":
		return GPUBinding{"per_task", env.Get("SLURM_GPUS_PER_TASK")}
	case env.Get("SLURM_NTASKS_PER_GPU") != "":
		return GPUBinding{"single", env.Get("SLURM_NTASKS_PER_GPU")}
	}
	return GPUBinding{}
}

// Spread returns how many GPUs the tasks use, and whether two tasks share one, if the binding shows that.
func (b GPUBinding) Spread(tasks int) (used int, shared, known bool) {
	var each [][]int
	switch n := number(b.Argument); {
	case b.Kind == "per_task" && n > 0:
		return tasks * n, false, true
	case b.Kind == "single" && n > 0:
		return (tasks + n - 1) / n, n > 1 && tasks > 1, true
	case b.Kind == "map_gpu":
		each = eachTask(b.Argument, tasks, one)
	case b.Kind == "mask_gpu":
		each = eachTask(b.Argument, tasks, func(mask string) []int { return bits(mask, 0) })
	}
	all := slices.Sorted(slices.Values(slices.Concat(each...)))
	count := len(all)
	used = len(slices.Compact(all))
	return used, used < count, each != nil
}

// eachTask expands one of Slurm's lists, in which ITEM*N stands for N items. A list that is too short repeats.
func eachTask(list string, tasks int, read func(item string) []int) [][]int {
	var each [][]int
	for item := range strings.SplitSeq(list, ",") {
		item, times, repeated := strings.Cut(item, "*")
		if !repeated {
			times = "1"
		}
		numbers := read(item)
		if len(numbers) == 0 || number(times) < 1 {
			return nil
		}
		for range min(number(times), tasks-len(each)) {
			each = append(each, numbers)
		}
	}
	for i := 0; len(each) < tasks; i++ {
		each = append(each, each[i])
	}
	return each
}

func one(item string) []int {
	numbers, _ := ranges.Parse(item) // An invalid item gives no GPUs.
	return numbers
}

// bits returns the positions of a mask's set bits. With base 0, the mask's prefix gives the base.
func bits(mask string, base int) []int {
	var positions []int
	n, valid := new(big.Int).SetString(mask, base)
	for i := 0; valid && n.Sign() > 0 && i < min(n.BitLen(), ranges.Max); i++ {
		if n.Bit(i) == 1 {
			positions = append(positions, i)
		}
	}
	return positions
}

// Mask writes CPUs or GPUs as the hexadecimal digits of a mask.
func Mask(positions []int) string {
	var n big.Int
	for _, position := range positions {
		n.SetBit(&n, position, 1)
	}
	return n.Text(16)
}
