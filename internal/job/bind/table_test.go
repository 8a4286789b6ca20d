package bind

import (
	"fmt"
	"testing"

	"github.com/gresgen/gresgen/internal/node/render"
	"github.com/gresgen/gresgen/tests/sim"
)

// describeTable returns a table's rows, text and srun flags.
func describeTable(table Table, err error) string {
	if err != nil {
		return err.Error()
	}
	flags, err := table.Srun()
	return fmt.Sprint(table.Rows(), table.Text(render.Style{}), flags, err)
}

func TestTable(t *testing.T) {
	const job = "SLURM_JOB_ID=1 SLURM_JOB_GPUS=2,3 ROCR_VISIBLE_DEVICES=2,3 "
	n := build(t, sim.Fixtures["mi210"]())
	for _, c := range []struct {
		name, cpus, env string
		ranks           int
		want            string
	}{
		{"outside a job", "0-1", "", 0, "c1: 4 ranks, {3 [3] 12-15,28-31 1 []}, --gpus-per-node=4 , map_gpu:0,1,2,3\n, !warning"},
		{"a job's share", "8-15", job, 0, "[{0 [2] 8-11 1 []} {1 [3] 12-15 1 []}], mask_cpu:f00,f000 --gpu-bind=map_gpu:2,3\n, !warning"},
		{"the launcher's ranks", "8-15", job + mpi(0, 4), 0, "c1: 4 ranks, map_gpu:2,2,3,3\n"},
		{"--ranks overrides them", "8-15", job + mpi(0, 4), 1, "[{0 [2 3] 8-15 1 []}], mask_gpu:0xc\n"},
		{"far cores", "0-7", job, 0, "no free core near the GPU of rank 0-1, [cores-far]"},
		{"idle cores", "0-15", job, 0, "no rank gets the 8 cores, !warning"},
		{"too few cores", "8", job, 0, "more ranks than cores"},
		{"no GPU", "0-31", "SLURM_JOB_ID=1", 0, "the job was given no GPU"},
		{"a GPU that is not there", "0-31", "SLURM_JOB_ID=1 SLURM_JOB_GPUS=3,4", 0, "given GPU 3-4, cannot use them all"},
		{"a broken launcher", "0-31", job + "LOCAL_RANK=1", 0, "LOCAL_WORLD_SIZE is not"},
	} {
		n.Put("/proc/self/status", "Cpus_allowed_list:\t"+c.cpus)
		b := n.binder(sim.Variables(c.env))
		b.Ranks = c.ranks
		expect(t, c.name, describeTable(b.Table(t.Context())), c.want)
	}
}

func TestTableInACgroup(t *testing.T) {
	n := build(t, sim.Fixtures["mi210"]())
	for env, want := range map[string]string{
		// Slurm counts the GPUs that the cgroup allows from 0.
		"SLURM_JOB_GPUS=3": "[{0 [3] 8-15,24-31 1 []}], --gpus-per-node=1 , map_gpu:0\n",
		"SLURM_LOCALID=1 SLURM_STEP_TASKS_PER_NODE=4 SLURM_STEP_GPUS=0 SLURM_GPUS_ON_NODE=4 SLURMD_TRES_BIND=gpu:per_task:1": "" +
			"[{1 [3] 12-15,28-31 1 []}], this task sees only its own GPUs",
	} {
		b := n.binder(sim.Variables("SLURM_JOB_ID=1 ROCR_VISIBLE_DEVICES=0 " + env))
		b.Machine = n.Confined("/dev/dri/renderD131")
		expect(t, env, describeTable(b.Table(t.Context())), want)
	}
}

func TestSrunMasksHaveALimit(t *testing.T) {
	b := build(t, sim.Fixtures["mi300x-cpx"]()).binder(nil)
	b.Ranks = 8
	expect(t, "63 GPUs", describeTable(b.Table(t.Context())), "more than 31 GPUs, !mask_gpu")
}

func TestOnlyRankZeroGetsGeneralRemarks(t *testing.T) {
	n := build(t, sim.Fixtures["mi210"]())
	n.Put("/proc/self/status", "Cpus_allowed_list:\t0")
	for rank, want := range map[int]string{
		0: "more ranks than cores, !no free core",
		3: "!more ranks than cores, rank 3: the job has no free core near GPU 3, on NUMA node 0 instead",
	} {
		expect(t, fmt.Sprint(rank), describe(n.binder(sim.Variables(mpi(rank, 4))).Move(t.Context(), ExecFlags{Rank: -1})), want)
	}
}
