package jobenv

import (
	"slices"
	"strings"

	"github.com/gresgen/gresgen/internal/hardware/process"
)

// Task is the calling process: its environment, and the processes around it.
type Task struct {
	Env
	Processes process.Table
}

// With returns the environment with some variables set, and others unset.
func (env Env) With(set map[string]string, unset ...string) Env {
	return func(name string) (string, bool) {
		if value, isSet := set[name]; isSet {
			return value, true
		}
		if slices.Contains(unset, name) {
			return "", false
		}
		return env(name)
	}
}

// NoVariables is an empty environment.
var NoVariables Env = func(string) (string, bool) { return "", false }

// torchrunEnv returns the environment with which the task's torchrun was started, if that can be read.
func (t Task) torchrunEnv() (env Env, known bool) {
	_, found := t.Processes.Ancestor(process.Self, func(p process.Info) bool {
		variables, err := t.Processes.Environment(p.PID)
		env, known = NoVariables.With(variables), err == nil
		return !env.Has("LOCAL_WORLD_SIZE") // A wrapper between the two has the worker's variables.
	})
	return env, found && known
}

// ThreadsAreTorchruns reports whether OMP_NUM_THREADS is the 1 that torchrun sets where its user has set none.
func (t Task) ThreadsAreTorchruns(rank Rank) bool {
	if rank.Launcher != Torchrun || rank.Count == 1 || t.Get("OMP_NUM_THREADS") != "1" || !t.Has("TORCHELASTIC_RUN_ID") {
		return false
	}
	before, known := t.torchrunEnv()
	return known && !before.Has("OMP_NUM_THREADS")
}

// Rank is [Env.Rank], but also handles torchrun's virtual_local_rank, which gives each worker LOCAL_RANK=0 and one GPU.
func (t Task) Rank() (Rank, error) {
	const variable = "CUDA_VISIBLE_DEVICES"
	rank, err := t.Env.Rank()
	own := t.Get(variable)
	if rank.Launcher != Torchrun || rank.Index > 0 || rank.Count == 1 || own == "" || strings.Contains(own, ",") || t.Number("RANK") < 0 {
		return rank, err
	}
	before, known := t.torchrunEnv()
	if known && before.Get(variable) == own { // The user has put all the workers on one GPU.
		return rank, nil
	}
	workers := strings.Split(CountTo(min(rank.Count, maxGPUs)), ",")
	if known && before.Has(variable) {
		workers = strings.Split(before.Get(variable), ",")
		workers = workers[:min(len(workers), rank.Count)]
	}
	rank.Index, rank.WorkersGPUs = slices.Index(workers, own), strings.Join(workers, ",")
	if rank.Index < 0 {
		rank.Index, rank.WorkersGPUs = t.Number("RANK")%rank.Count, own
	}
	return rank, nil
}

// maxGPUs is the most that Slurm has on one node.
const maxGPUs = 1024
