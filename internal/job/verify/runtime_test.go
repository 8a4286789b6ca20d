package verify_test

import (
	"strings"
	"testing"
	"testing/synctest"

	"github.com/gresgen/gresgen/internal/hardware/detect"
	"github.com/gresgen/gresgen/internal/hardware/gpuruntime"
	"github.com/gresgen/gresgen/internal/job/verify"
	"github.com/gresgen/gresgen/internal/node/listed"
	"github.com/gresgen/gresgen/internal/node/render"
	"github.com/gresgen/gresgen/internal/slurm/jobenv"
	"github.com/gresgen/gresgen/tests/sim"
)

func TestAgainstTheRuntime(t *testing.T) {
	const two, rank1 = firstTwo + "CUDA_VISIBLE_DEVICES=0,1 ", secondOf2 + firstTwo
	refuses := func(step string, status int) map[string]*gpuruntime.Failure {
		return map[string]*gpuruntime.Failure{step: {Kind: gpuruntime.Refused, Call: "call", Status: status}}
	}
	type row struct {
		name, variables string
		// listed has the runtime's GPUs, as numbers for sim.Address.
		listed  []int
		runtime sim.Runtime
		steps   string
		texts   []string
	}
	for fixture, rows := range map[string][]row{
		"a100": {
			{"right", two, []int{0, 1}, sim.Runtime{}, "start copy 0 copy 1", []string{ok, "24.0 GB/s", "!warning", "!predicted"}},
			{"another GPU", two, []int{0, 2}, sim.Runtime{}, "start copy 0", []string{notOK, "job-gpu-foreign", "job-gpu-unusable"}},
			{"an unknown GPU", two, []int{0, 1, 7}, sim.Runtime{}, "start copy 0 copy 1", []string{notOK, "will use a GPU, which"}},
			{"another order", two, []int{1, 0}, sim.Runtime{}, "start copy 0 copy 1", []string{ok, "[order]", "CUDA_DEVICE_ORDER"}},
			{"slow", two, []int{0, 1}, sim.Runtime{Slow: []string{"copy 1"}}, "start copy 0 copy 1", []string{ok, "8.0 GB/s, and others"}},
			{"slow among ranks", two + "SLURM_LOCALID=0 SLURM_STEP_TASKS_PER_NODE=2", []int{0, 1}, sim.Runtime{Slow: []string{"copy 1"}},
				"start copy 0 copy 1", []string{ok, "!runtime-slow"}},
			{"a rank's share", rank1 + "CUDA_VISIBLE_DEVICES=1", []int{1}, sim.Runtime{}, "start copy 0", []string{ok}},
			{"another's share", rank1 + "CUDA_VISIBLE_DEVICES=1", []int{0}, sim.Runtime{}, "start copy 0",
				[]string{notOK, "job-gpu-unusable"}},
			{"a rank that sees all", rank1 + two, []int{0, 1}, sim.Runtime{}, "start copy 1", []string{ok}},
			{"taken", two, []int{0, 1}, sim.Runtime{Failures: refuses("copy 0", 46)}, "start copy 0 copy 1",
				[]string{notOK, "exclusive-process"}},
			{"taken among ranks", rank1 + two, []int{0, 1}, sim.Runtime{Failures: refuses("copy 1", 46)}, "start copy 1 copy 1 copy 1...",
				[]string{ok, "warning: " + sim.Address(1)}},
			{"no start", two, nil, sim.Runtime{Failures: refuses("start", 803)}, "start", []string{notOK, "versions", "!job-gpu-unusable"}},
			{"all are hidden", firstTwo + "CUDA_VISIBLE_DEVICES=", nil, sim.Runtime{Failures: refuses("start", 100)}, "start",
				[]string{notOK, "job-gpu-unusable", "!runtime-failed"}},
			{"no GPU was given", "", nil, sim.Runtime{}, "", []string{notOK, "job-no-gpus"}},
		},
		"a100-mig": {
			{"an instance", "SLURM_STEP_GPUS=3 CUDA_VISIBLE_DEVICES=3", []int{2}, sim.Runtime{}, "start copy 0", []string{ok}},
			{"two instances", "SLURM_STEP_GPUS=2,3 CUDA_VISIBLE_DEVICES=2,3", []int{2}, sim.Runtime{}, "start copy 0",
				[]string{notOK, "only one MIG instance"}},
		},
		"mi300x-cpx": {
			{"partitions", "SLURM_STEP_GPUS=5,6 ROCR_VISIBLE_DEVICES=5,6", []int{0, 0}, sim.Runtime{}, "start copy 0 copy 1", []string{ok}},
		},
	} {
		found, err := detect.Run(t.Context(), sim.Build(t, sim.Fixtures[fixture]()).Machine(), detect.Options{Source: detect.Kernel})
		if err != nil {
			t.Fatal(err)
		}
		for _, r := range rows {
			t.Run(fixture+"/"+r.name, func(t *testing.T) {
				r.runtime.Lists = []string{""}
				for _, i := range r.listed {
					r.runtime.Lists[0] += " " + sim.Address(i)
				}
				env := jobenv.NoVariables.With(sim.Variables(r.variables))
				task := verify.Task{Env: env, Node: found.Node, Layout: found.Layout, Published: found.Node,
					Listed: listed.Presumed(env, found.Node, false), Runtime: verify.Runtime{Start: r.runtime.Start}}
				task.Rank, _ = env.Rank()
				task.Rank.Count = max(task.Rank.Count, 1)
				synctest.Test(t, func(t *testing.T) {
					result, err := verify.Job(task)
					steps := strings.Join(r.runtime.Steps, " ")
					start, isOpen := strings.CutSuffix(r.steps, "...")
					if err != nil || steps != r.steps && (!isOpen || !strings.HasPrefix(steps, start)) {
						t.Errorf("%v after %q, want %q", err, steps, r.steps)
					}
					sim.Match(t, result.Text(render.Style{}, "c1"), r.texts...)
				})
			})
		}
	}
}
