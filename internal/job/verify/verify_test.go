package verify_test

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/gresgen/gresgen/internal/hardware/detect"
	"github.com/gresgen/gresgen/internal/hardware/process"
	"github.com/gresgen/gresgen/internal/job/bind"
	"github.com/gresgen/gresgen/internal/job/verify"
	"github.com/gresgen/gresgen/internal/node/inspect"
	"github.com/gresgen/gresgen/internal/node/render"
	"github.com/gresgen/gresgen/internal/node/stored"
	"github.com/gresgen/gresgen/internal/ranges"
	"github.com/gresgen/gresgen/internal/slurm/jobenv"
	"github.com/gresgen/gresgen/tests/sim"
)

// verifier returns the verifier of a process in a job on a simulated node. variables are NAME=VALUE words.
func verifier(tree *sim.Tree, cpus, variables string) verify.Verifier {
	tree.Put("/proc/self/status", "Cpus_allowed_list:\t"+cpus)
	env := jobenv.NoVariables.With(sim.Variables("SLURM_JOB_ID=1 " + variables))
	options := detect.Options{Source: detect.Kernel}
	return verify.Verifier{
		Inspector: inspect.Inspector{Machine: tree.Machine(), Options: options, Slurm: inspect.Known{Name: "c1"}},
		Dir:       stored.Dir(tree.Root + "/run"),
		Task:      jobenv.Task{Env: env, Processes: process.Table{Root: tree.Root}},
	}
}

// expect demands exactly the codes, which are separated by spaces, and the texts in the report.
func expect(t *testing.T, v verify.Verifier, codes string, texts ...string) {
	t.Helper()
	_, result, err := v.Run(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	found := map[string]bool{}
	for _, f := range result.Findings {
		found[f.Code] = true
	}
	report := result.Text(render.Style{}, "c1")
	if got := strings.Join(slices.Sorted(maps.Keys(found)), " "); got != codes {
		t.Errorf("got the codes %q, want %q:\n%s", got, codes, report)
	}
	sim.Match(t, report, texts...)
}

const (
	ok        = "ok: the runtime will use the job's GPUs and no others"
	notOK     = "!" + ok
	anyCPU    = "0-255"
	secondOf2 = "SLURM_LOCALID=1 SLURM_STEP_TASKS_PER_NODE=2 "
	firstTwo  = "SLURM_STEP_GPUS=0,1 "
)

func TestVerdict(t *testing.T) {
	type row struct {
		name, cpus, variables, codes string
		texts                        []string
	}
	for fixture, rows := range map[string][]row{
		"mi210": {
			{"right", anyCPU, "SLURM_STEP_GPUS=1,2 ROCR_VISIBLE_DEVICES=1,2", "", []string{ok, "renderD129", "rank 0 of 1 on c1: GPU 1-2"}},
			{"no variable", anyCPU, firstTwo, "job-gpu-foreign", []string{notOK, "renderD130, which the job was not given"}},
			{"another GPU", anyCPU, "SLURM_STEP_GPUS=1 ROCR_VISIBLE_DEVICES=0", "job-gpu-foreign job-gpu-unusable", []string{notOK}},
			{"one is hidden", anyCPU, firstTwo + "ROCR_VISIBLE_DEVICES=0", "job-gpu-unusable", []string{notOK, "renderD129, which"}},
			{"two variables apply in turn", anyCPU, "SLURM_STEP_GPUS=2,3 ROCR_VISIBLE_DEVICES=2,3 HIP_VISIBLE_DEVICES=2,3",
				"job-gpu-unusable", []string{notOK, "The runtime will use\n  nothing"}},
			{"no GPU", anyCPU, "ROCR_VISIBLE_DEVICES=", "job-no-gpus", []string{notOK}},
			{"an index past the last", anyCPU, "SLURM_STEP_GPUS=4 ROCR_VISIBLE_DEVICES=4",
				"job-gpu-unknown", []string{notOK, "only 4 GPUs"}},
			{"far cores", "0-3", "SLURM_STEP_GPUS=3 ROCR_VISIBLE_DEVICES=3", "cores-far", []string{
				ok, "CPUs 0-3 (NUMA 0), far from GPU 3 (NUMA 1)", "through `gresgen exec --`"}},
			{"a rank has its share", anyCPU, secondOf2 + firstTwo + "ROCR_VISIBLE_DEVICES=1", "", []string{ok}},
			{"a rank has another's share", anyCPU, secondOf2 + firstTwo + "ROCR_VISIBLE_DEVICES=0", "job-gpu-unusable ranks-crowded",
				[]string{"rank 1 sees only GPU 0, not GPU 1 as expected; if another rank has it too, GPU 1 stays idle"}},
			{"all ranks see all", anyCPU, secondOf2 + firstTwo + "ROCR_VISIBLE_DEVICES=0,1", "ranks-crowded", []string{ok}},
			{"Slurm binds well", anyCPU, secondOf2 + firstTwo + "ROCR_VISIBLE_DEVICES=0 SLURM_GPU_BIND=map_gpu:1,0", "", []string{ok}},
			{"Slurm binds badly", anyCPU, secondOf2 + firstTwo + "ROCR_VISIBLE_DEVICES=0 SLURM_GPU_BIND=map_gpu:0,0", "ranks-crowded",
				[]string{ok, "2 ranks on 1 GPU, and leaves 1 idle"}},
			{"Slurm binds, but all are hidden", anyCPU, secondOf2 + firstTwo + "ROCR_VISIBLE_DEVICES= SLURM_GPU_BIND=map_gpu:1,0",
				"job-gpu-unusable", []string{notOK}},
			{"torchrun chooses by rank", anyCPU, "LOCAL_RANK=1 LOCAL_WORLD_SIZE=2 SLURM_STEP_GPUS=1,2 ROCR_VISIBLE_DEVICES=2,1", "",
				[]string{ok, "rank 1 of 2 on c1: GPU 1,"}},
			{"a broken launcher", anyCPU, "LOCAL_RANK=1 " + firstTwo + "ROCR_VISIBLE_DEVICES=0,1", "", []string{ok, "rank 0 of 1"}},
		},
		"mi250x": {
			{"a chain of links", anyCPU, "SLURM_STEP_GPUS=0,1,3 ROCR_VISIBLE_DEVICES=0,1,3", "", []string{ok, "card mlx5_0"}},
			{"no link", anyCPU, "SLURM_STEP_GPUS=0,1,4 ROCR_VISIBLE_DEVICES=0,1,4", "gpus-unlinked", []string{ok, "from GPU 0-1 to GPU 4"}},
			{"only rank 0 says so", anyCPU, secondOf2 + "SLURM_STEP_GPUS=0,4 ROCR_VISIBLE_DEVICES=4", "", []string{ok}},
			{"the user's card", anyCPU, "SLURM_STEP_GPUS=0 ROCR_VISIBLE_DEVICES=0 UCX_NET_DEVICES=mlx5_1:1", "", []string{"card mlx5_1"}},
		},
		"integrated-first": {
			{"shifted", anyCPU, "SLURM_STEP_GPUS=0 ROCR_VISIBLE_DEVICES=0", "job-gpu-foreign job-gpu-unusable", []string{notOK}},
		},
		"a100": {
			{"torchrun gives each worker a GPU", anyCPU,
				"SLURM_STEP_GPUS=0-3 LOCAL_RANK=0 LOCAL_WORLD_SIZE=4 RANK=2 CUDA_VISIBLE_DEVICES=2", "",
				[]string{ok, "rank 2 of 4 on c1: GPU 2,"}},
		},
		"both-vendors": {
			{"the other runtime does not count", anyCPU, "SLURM_STEP_GPUS=0 ROCR_VISIBLE_DEVICES=0", "", []string{ok}},
		},
		"intel-max": {
			{"tiles", anyCPU, firstTwo + "ZE_AFFINITY_MASK=0,1", "job-gpu-unusable tiles", []string{notOK, "(2 per card)"}},
			{"half of a rank's card", anyCPU, secondOf2 + firstTwo + "ZE_AFFINITY_MASK=2", "tiles", []string{notOK}},
			{"a tile for each rank", anyCPU, "SLURM_LOCALID=3 SLURM_STEP_TASKS_PER_NODE=4 " + firstTwo + "ZE_AFFINITY_MASK=3",
				"", []string{ok}},
			{"cards", anyCPU, firstTwo + "ZE_AFFINITY_MASK=0,1 ZE_FLAT_DEVICE_HIERARCHY=COMPOSITE", "", []string{ok}},
		},
	} {
		tree := sim.Build(t, sim.Fixtures[fixture]())
		for _, r := range rows {
			t.Run(fixture+"/"+r.name, func(t *testing.T) { expect(t, verifier(tree, r.cpus, r.variables), r.codes, r.texts...) })
		}
	}
}

func TestConfinedTasks(t *testing.T) {
	tree := sim.Build(t, sim.Fixtures["mi210"]())
	for _, c := range []struct{ name, variables, codes, text string }{
		{"a job with one GPU", "SLURM_STEP_GPUS=3 ROCR_VISIBLE_DEVICES=0", "", "GPU 3,"},
		{"the node's index in the variable", "SLURM_STEP_GPUS=3 ROCR_VISIBLE_DEVICES=3", "job-gpu-unusable", notOK},
		// Slurm tells every such task that it has GPU 0.
		{"a GPU for each task", "SLURM_LOCALID=3 SLURM_STEP_TASKS_PER_NODE=4 SLURM_STEP_GPUS=0 SLURM_GPUS_ON_NODE=4 " +
			"SLURMD_TRES_BIND=gpu:per_task:1 ROCR_VISIBLE_DEVICES=0", "", "rank 3 of 4 on c1: GPU 3,"},
	} {
		t.Run(c.name, func(t *testing.T) {
			v := verifier(tree, anyCPU, c.variables)
			v.Machine = tree.Confined("/dev/dri/renderD131")
			expect(t, v, c.codes, c.text)
		})
	}
}

func TestAfterExec(t *testing.T) {
	tree := sim.Build(t, sim.Fixtures["mi210"]())
	const job = "SLURM_STEP_GPUS=0-3 ROCR_VISIBLE_DEVICES=0,1,2,3 "
	for _, c := range []struct {
		name, before string
		flags        bind.ExecFlags
		gpus         []int
		after        string
		codes, text  string
	}{
		{"as planned", secondOf2, bind.ExecFlags{Rank: -1}, nil, "", "", "rank 1 of 2 on c1: GPU 2-3, CPUs 8-15,24-31"},
		{"--all-gpus", secondOf2, bind.ExecFlags{Rank: -1, AllGPUs: true}, nil, "", "", "rank 1 of 2 on c1: GPU 1,"},
		{"--gpus", "", bind.ExecFlags{Rank: -1}, []int{2}, "", "", "rank 0 of 1 on c1: GPU 2,"},
		{"the program changes the variable", "", bind.ExecFlags{Rank: -1}, []int{2}, "ROCR_VISIBLE_DEVICES=3", "job-gpu-unusable", notOK},
		{"the mark is another step's", "", bind.ExecFlags{Rank: -1}, []int{2}, "SLURM_STEP_ID=7", "job-gpu-unusable", notOK},
	} {
		t.Run(c.name, func(t *testing.T) {
			v := verifier(tree, anyCPU, job+c.before)
			move, err := bind.Binder{Inspector: v.Inspector, Dir: v.Dir, Task: v.Task, GPUs: c.gpus}.Move(t.Context(), c.flags)
			if err != nil {
				t.Fatal(err)
			}
			v = verifier(tree, ranges.Format(move.CPUs), job+c.before)
			v.Env = v.With(move.Set).With(sim.Variables(c.after))
			expect(t, v, c.codes, c.text)
		})
	}
}

func TestGresConfGivesTheIndexes(t *testing.T) {
	tree := sim.Build(t, sim.Fixtures["mi210"]())
	tree.Put("/gres.conf", "Name=gpu File=/dev/dri/renderD129\nName=gpu File=/dev/dri/renderD128\nName=gpu File=/dev/dri/card9")
	for variables, codes := range map[string]string{
		"SLURM_STEP_GPUS=0 ROCR_VISIBLE_DEVICES=0":     "job-gpu-foreign job-gpu-unusable",
		"SLURM_STEP_GPUS=0,1 ROCR_VISIBLE_DEVICES=0,1": "",
		"SLURM_STEP_GPUS=2 ROCR_VISIBLE_DEVICES=":      "job-gpu-unusable",
	} {
		v := verifier(tree, anyCPU, variables)
		v.GresConf = tree.Root + "/gres.conf"
		expect(t, v, codes)
	}
}

func TestDifferentNVIDIAModels(t *testing.T) {
	n := sim.Fixtures["a100"]()
	n.NVIDIA[3].Device = 0x2330
	tree := sim.Build(t, n)
	const job = "SLURM_STEP_GPUS=0 CUDA_VISIBLE_DEVICES=0 "
	expect(t, verifier(tree, anyCPU, job), "cuda-order", "export CUDA_DEVICE_ORDER=PCI_BUS_ID")
	expect(t, verifier(tree, anyCPU, job+"CUDA_DEVICE_ORDER=PCI_BUS_ID"), "")
}

func TestInputErrors(t *testing.T) {
	tree := sim.Build(t, sim.Fixtures["mi210"]())
	for want, change := range map[string]func(*verify.Verifier){
		"not inside a Slurm job": func(v *verify.Verifier) { v.Env = jobenv.NoVariables },
		"SLURM_STEP_GPUS":        func(v *verify.Verifier) { v.Env = v.With(sim.Variables("SLURM_STEP_GPUS=x")) },
		"no such file":           func(v *verify.Verifier) { v.GresConf = tree.Root + "/nowhere" },
	} {
		v := verifier(tree, anyCPU, firstTwo)
		change(&v)
		if _, _, err := v.Run(t.Context()); !errors.As(err, &inspect.InputError{}) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
