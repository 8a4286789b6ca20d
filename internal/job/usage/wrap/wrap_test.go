package wrap

import (
	"fmt"
	"testing"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/slurm/jobenv"
	"github.com/gresgen/gresgen/tests/sim"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func gpu(index int) gres.GPU {
	return gres.GPU{Vendor: gres.AMD, PCI: sim.Address(index), Files: []string{fmt.Sprint("/dev/dri/renderD", 128+index)}}
}

func TestCovers(t *testing.T) {
	first, second := gpu(0), gpu(1)
	first.Partition = &gres.Partition{Mode: "DPX"}
	second.PCI, second.Partition = first.PCI, first.Partition
	both := []gres.GPU{first, second}
	for _, c := range []struct {
		name, env string
		own, all  []gres.GPU
		want      string
	}{
		{"a whole GPU", "", []gres.GPU{gpu(0)}, nil, "[]"},
		{"shards", "SLURM_SHARDS_ON_NODE=2", []gres.GPU{gpu(0)}, nil, "[shared not-own-energy]"},
		{"MPS", "SLURM_JOB_ID=1 CUDA_MPS_ACTIVE_THREAD_PERCENTAGE=50", []gres.GPU{gpu(0)}, nil, "[shared not-own-energy]"},
		{"the user's own MPS", "SLURM_JOB_ID=1 CUDA_MPS_ACTIVE_THREAD_PERCENTAGE=50 SLURM_GPUS_ON_NODE=1", []gres.GPU{gpu(0)}, nil, "[]"},
		{"one partition", "", both[:1], both, "[not-own-energy]"},
		{"all partitions", "", both, both, "[]"},
		{"others may be hidden", "", both, nil, "[not-own-energy]"},
	} {
		if got := fmt.Sprint(Covers(jobenv.NoVariables.With(sim.Variables(c.env)), c.own, c.all)(c.own[0])); got != c.want {
			t.Errorf("%s: %s, want %s", c.name, got, c.want)
		}
	}
}

func TestDescribe(t *testing.T) {
	for env, want := range map[string]string{
		"USER=u1": "  u1 app 0",
		"SLURM_JOB_ID=9 SLURM_ARRAY_JOB_ID=7 SLURM_ARRAY_TASK_ID=2 SLURM_JOB_USER=u2 USER=u1 SLURM_JOB_NUM_NODES=4": "9 7_2 u2 app 4",
		"SLURM_JOB_ID=9 USER=u1 SLURM_JOB_NAME=train SLURM_JOB_NUM_NODES=4 SLURM_STEP_NUM_NODES=2":                  "9  u1 train 2",
	} {
		r := Describe(jobenv.NoVariables.With(sim.Variables(env)), "c1", "/bin/app")
		if got := fmt.Sprint(r.ID, " ", r.Alias, " ", r.User, " ", r.Name, " ", r.Nodes); got != want {
			t.Errorf("%s: %q, want %q", env, got, want)
		}
	}
}
