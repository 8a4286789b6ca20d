package jobenv

import (
	"fmt"
	"math"
	"strconv"
	"strings"
)

// Launcher is a program that starts ranks.
type Launcher string

// The launchers.
const (
	Srun     Launcher = "srun"
	MPI      Launcher = "mpirun"
	Torchrun Launcher = "torchrun"
)

// Rank is a process's place among those of its job on this node.
type Rank struct {
	// Launcher is "" for a process that no launcher has started.
	Launcher     Launcher
	Index, Count int
	// WorkersGPUs is set where torchrun has given each worker one GPU. It is CUDA_VISIBLE_DEVICES for all of them together.
	WorkersGPUs string
}

// launchers are listed from the inside out: torchrun and mpirun inherit the variables of the Slurm task that they run in.
var launchers = []struct {
	Launcher
	index, count string
}{
	{Torchrun, "LOCAL_RANK", "LOCAL_WORLD_SIZE"},
	{MPI, "OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_SIZE"},
	{MPI, "MPI_LOCALRANKID", "MPI_LOCALNRANKS"},
	{MPI, "PALS_LOCAL_RANKID", "PALS_LOCAL_SIZE"},
	{Srun, "SLURM_LOCALID", "SLURM_STEP_TASKS_PER_NODE"},
}

// Rank returns the rank that the innermost launcher has set.
func (env Env) Rank() (Rank, error) {
	var incomplete error
	for _, l := range launchers {
		index, count := env.Get(l.index), env.Get(l.count)
		switch {
		case index == "":
			continue
		case count == "" && (l.Launcher != Srun || index != "0"): // A batch script has only SLURM_LOCALID=0.
			incomplete = fmt.Errorf("%s is set, but %s is not", l.index, l.count) // Scripts copy LOCAL_RANK from an outer launcher.
			continue
		case count == "":
			continue
		case l.Launcher == Srun:
			count = onNode(count, env.Get("SLURM_NODEID"))
		}
		r := Rank{Launcher: l.Launcher, Index: number(index), Count: number(count)}
		if r.Index < 0 || r.Index >= r.Count {
			return Rank{}, fmt.Errorf("%s=%.20q and %s=%.40q are not a valid rank and number of ranks", l.index, index,
				l.count, env.Get(l.count))
		}
		return r, nil
	}
	return Rank{Count: 1}, incomplete
}

// onNode returns one node's entry in a list such as 8(x2),4, or "".
func onNode(list, node string) string {
	ahead := 0
	if node != "" {
		ahead = number(node)
	}
	for item := range strings.SplitSeq(list, ",") {
		count, times, repeated := strings.Cut(strings.TrimSuffix(item, ")"), "(x")
		if !repeated {
			times = "1"
		}
		if ahead < 0 || number(times) < 1 {
			break
		}
		if ahead < number(times) {
			return count
		}
		ahead -= number(times)
	}
	return ""
}

// number is -1 for anything but a whole number.
func number(text string) int {
	n, err := strconv.ParseUint(strings.TrimSpace(text), 10, 31)
	if err != nil {
		return -1
	}
	return int(n)
}

// Number returns a variable's value, or -1 if it is not a whole number.
func (env Env) Number(name string) int { return number(env.Get(name)) }

// UID returns the id of the job's user, or -1. Some directories give ids up to 2^32 - 2.
func (env Env) UID() int {
	uid, err := strconv.ParseUint(env.Get("SLURM_JOB_UID"), 10, 32)
	if err != nil || uid == math.MaxUint32 {
		return -1
	}
	return int(uid)
}
