package jobenv

import (
	"fmt"
	"strings"
	"testing"
)

func envOf(variables string) Env {
	return func(name string) (string, bool) {
		for variable := range strings.FieldsSeq(variables) {
			if value, found := strings.CutPrefix(variable, name+"="); found {
				return value, true
			}
		}
		return "", false
	}
}

func TestRank(t *testing.T) {
	const srun = "SLURM_LOCALID=3 SLURM_STEP_TASKS_PER_NODE=8(x2),4 "
	for variables, want := range map[string]string{
		"":                                       "{ 0 1 } <nil>",
		"SLURM_LOCALID=0":                        "{ 0 1 } <nil>",
		srun + "SLURM_NODEID=1":                  "{srun 3 8 } <nil>",
		srun + "SLURM_NODEID=2":                  "{srun 3 4 } <nil>",
		srun + "SLURM_NODEID=3":                  "are not a valid rank",
		srun + "LOCAL_RANK=3":                    "{srun 3 8 } <nil>",
		srun + "LOCAL_RANK=1 LOCAL_WORLD_SIZE=2": "{torchrun 1 2 } <nil>",
		srun + "MPI_LOCALRANKID=0 MPI_LOCALNRANKS=5":                "{mpirun 0 5 } <nil>",
		"OMPI_COMM_WORLD_LOCAL_RANK=1 OMPI_COMM_WORLD_LOCAL_SIZE=2": "{mpirun 1 2 } <nil>",
		"OMPI_COMM_WORLD_LOCAL_RANK=2 OMPI_COMM_WORLD_LOCAL_SIZE=2": "are not a valid rank",
		"PALS_LOCAL_RANKID=1": "PALS_LOCAL_SIZE is not",
		"SLURM_LOCALID=x SLURM_STEP_TASKS_PER_NODE=8(x0),(x99999999999)": "are not a valid rank",
	} {
		if got := fmt.Sprintln(envOf(variables).Rank()); !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", variables, got, want)
		}
	}
}

func TestSlurmsBindings(t *testing.T) {
	for variables, want := range map[string]string{
		"SLURM_CPU_BIND_TYPE=mask_cpu: SLURM_CPU_BIND_LIST=0x3,0X10000000000000000": "[[0 1] [64] [0 1]]",
		"SLURM_CPU_BIND_TYPE=map_cpu: SLURM_CPU_BIND_LIST=4*2,7":                    "[[4] [4] [7]]",
		"SLURM_CPU_BIND_TYPE=mask_ldom: SLURM_CPU_BIND_LIST=0x1":                    "[]",
		"SLURM_CPU_BIND_TYPE=mask_cpu: SLURM_CPU_BIND_LIST=0x1,,zz":                 "[]",
	} {
		if got := fmt.Sprint(envOf(variables).TaskCPUs(3)); got != want {
			t.Errorf("%s: got %s, want %s", variables, got, want)
		}
	}
	for variables, want := range map[string]string{
		"SLURMD_TRES_BIND=gpu:per_task:2":                               "8 false true",
		"SLURMD_TRES_BIND=gres/nic:none+gres/gpu:verbose,map_gpu:0*3,1": "2 true true",
		"SLURM_GPU_BIND=mask_gpu:0x1,0x2,0x4,0x18":                      "5 false true",
		"SLURM_NTASKS_PER_GPU=2":                                        "2 true true",
		"SLURM_TRES_BIND=gres/gpu:none SLURM_GPUS_PER_TASK=1":           "0 false false",
	} {
		if got := fmt.Sprint(envOf(variables).GPUBinding().Spread(4)); got != want {
			t.Errorf("%s: got %s, want %s", variables, got, want)
		}
	}
}
