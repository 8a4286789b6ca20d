package bind

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/gresgen/gresgen/internal/hardware/process"
	"github.com/gresgen/gresgen/internal/node/inspect"
	"github.com/gresgen/gresgen/internal/node/stored"
	"github.com/gresgen/gresgen/internal/ranges"
	"github.com/gresgen/gresgen/internal/slurm/jobenv"
	"github.com/gresgen/gresgen/tests/sim"
)

// node is a simulated node on which this process may use every CPU.
type node struct{ *sim.Tree }

func build(t *testing.T, n sim.Node) node {
	tree := sim.Build(t, n)
	tree.Put("/proc/self/status", "Cpus_allowed_list:\t0-255")
	return node{tree}
}

func (n node) binder(variables map[string]string) Binder {
	return Binder{Inspector: inspect.Inspector{Machine: n.Machine(), Slurm: inspect.Known{Name: "c1"}}, Dir: stored.Dir(n.Root + "/run"),
		Task: jobenv.Task{Env: jobenv.NoVariables.With(variables), Processes: process.Table{Root: n.Root}}}
}

// describe returns a move's CPUs, variables and warnings, without the mark.
func describe(m Move, err error) string {
	if err != nil {
		return err.Error()
	}
	parts := []string{"cpus=" + ranges.Format(m.CPUs)}
	for _, name := range slices.Sorted(maps.Keys(m.Set)) {
		if name != markVariable {
			parts = append(parts, name+"="+m.Set[name])
		}
	}
	for _, f := range m.Findings {
		parts = append(parts, string(f.Severity)+": "+f.Message)
	}
	return strings.Join(parts, " ") + " "
}

// expect demands each of a comma-separated list of texts, or with a leading ! its absence.
func expect(t *testing.T, what, got, wants string) {
	t.Helper()
	t.Run(what, func(t *testing.T) { sim.Match(t, got, strings.Split(wants, ", ")...) })
}

func mpi(index, count int) string {
	return fmt.Sprintf("MPI_LOCALRANKID=%d MPI_LOCALNRANKS=%d ", index, count)
}

func TestVariables(t *testing.T) {
	plain, all, openMP := ExecFlags{Rank: -1}, ExecFlags{Rank: -1, AllGPUs: true}, ExecFlags{Rank: -1, OpenMP: true}
	type row struct {
		env   string
		flags ExecFlags
		want  string
	}
	const slurmsCards = "SLURM_STEP_GPUS=0,1,2,3 ZE_AFFINITY_MASK=0,1,2,3"
	for fixture, rows := range map[string][]row{
		"paired-cards": {
			{mpi(1, 4), plain,
				"cpus=12-15,44-47 , ROCR_VISIBLE_DEVICES=1 , OMP_NUM_THREADS=4 , UCX_NET_DEVICES=mlx5_1:1 , !OMP_P, !warning"},
			{mpi(1, 4), openMP, "OMP_PLACES={12,44},{13,45},{14,46},{15,47} , OMP_PROC_BIND=spread"},
			{mpi(1, 4) + "KMP_AFFINITY=compact OMP_NUM_THREADS=9 UCX_NET_DEVICES=all", openMP, "!OMP_, !UCX"},
			{"", plain, "ROCR_VISIBLE_DEVICES=0,1,2,3 , !OMP_"},
			{"ROCR_VISIBLE_DEVICES=3,0", plain, "!VISIBLE"},
			{mpi(1, 4) + "UCX_TLS=tcp,sm", plain, "!UCX_NET"},
			{mpi(1, 4) + "UCX_TLS=^ib", plain, "!UCX_NET"},
			{mpi(1, 4) + "UCX_TLS=rc_x,sm", plain, "UCX_NET"},
			{mpi(1, 2) + "SLURM_STEP_GPUS=2,3 ROCR_VISIBLE_DEVICES=2,3 GPU_DEVICE_ORDINAL=2,3", plain,
				"ROCR_VISIBLE_DEVICES=3 , GPU_DEVICE_ORDINAL=0 "},
			{mpi(1, 2) + "HIP_VISIBLE_DEVICES=2,3", plain, "HIP_VISIBLE_DEVICES=3 , !ROCR"},
			{mpi(1, 2) + "ROCR_VISIBLE_DEVICES=1,2,3 HIP_VISIBLE_DEVICES=1,2", plain, "ROCR_VISIBLE_DEVICES=3 , HIP_VISIBLE_DEVICES=0 "},
			{mpi(1, 2) + "SLURM_STEP_GPUS=2,3 HIP_VISIBLE_DEVICES=2,3", all, "cpus=28-31,60-63 , !VISIBLE"},
			{mpi(0, 2) + "ROCR_VISIBLE_DEVICES=3,0", all, "cpus=24-31,56-63 , mlx5_3, !VISIBLE"},
			{mpi(5, 8), all, "mlx5_1, !VISIBLE"},
			{mpi(0, 2) + "SLURM_STEP_GPUS=0,1 SLURM_JOB_ID=1 ROCR_VISIBLE_DEVICES=", plain, "hide all of GPU 0-1"},
			{"LOCAL_RANK=0 LOCAL_WORLD_SIZE=4 RANK=7 CUDA_VISIBLE_DEVICES=3", all, "cpus=28-31,60-63 , !VISIBLE"},
			{"LOCAL_RANK=0 LOCAL_WORLD_SIZE=4 RANK=2 CUDA_VISIBLE_DEVICES=2", plain, "cpus=24-27,56-59 , !VISIBLE"},
			{"SLURM_LOCALID=0 SLURM_STEP_TASKS_PER_NODE=4 SLURM_CPUS_PER_TASK=16", plain, "cpus=0-3,8-11,32-35,40-43 "},
		},
		"slingshot": {
			{mpi(2, 8), plain, "!CXI, !UCX"},
			{mpi(0, 8), all, "!CXI, info: exec lets libfabric choose"},
		},
		"integrated-first": {
			{"SLURM_STEP_GPUS=0 ROCR_VISIBLE_DEVICES=0", all, "ROCR_VISIBLE_DEVICES=1 "},
		},
		"a100": {
			{mpi(1, 2) + "SLURM_STEP_GPUS=1,3 CUDA_VISIBLE_DEVICES=1,3", plain, "CUDA_VISIBLE_DEVICES=3 , CUDA_DEVICE_ORDER=PCI_BUS_ID"},
			{mpi(1, 2) + "SLURM_STEP_GPUS=1,3 CUDA_VISIBLE_DEVICES=1,3", all, "!CUDA"},
		},
		"intel-max": {
			{mpi(1, 8) + slurmsCards, plain, "ZE_AFFINITY_MASK=0.1 , HIERARCHY=COMPOSITE"},
			{mpi(7, 8) + slurmsCards, all, "ZE_AFFINITY_MASK=0,1,2,3,4,5,6,7 , cpus=14-15,30-31 , !HIERARCHY"},
			{mpi(3, 4) + slurmsCards, all, "ZE_AFFINITY_MASK=0,1,2,3 , HIERARCHY=COMPOSITE, cpus=12-15,28-31 "},
			{mpi(7, 8), all, "!ZE_"},
		},
	} {
		n := build(t, sim.Fixtures[fixture]())
		for _, r := range rows {
			expect(t, fixture+" "+r.env, describe(n.binder(sim.Variables(r.env)).Move(t.Context(), r.flags)), r.want)
		}
	}
}

func TestWhoseThreadCountItIs(t *testing.T) {
	n := build(t, sim.Fixtures["mi210"]())
	const worker = "LOCAL_RANK=0 LOCAL_WORLD_SIZE=4 RANK=0 TORCHELASTIC_RUN_ID=x OMP_NUM_THREADS=1 "
	n.Process(process.Self, "gresgen", 20, worker)
	n.Process(20, "sh", 10, worker)
	for _, c := range []struct{ torchrun, worker, want string }{
		{"", "", "OMP_NUM_THREADS=4 "},
		{"OMP_NUM_THREADS=1", "", "!OMP_"},
		{"CUDA_VISIBLE_DEVICES=2", "CUDA_VISIBLE_DEVICES=2", "cpus=8-9,24-25 "}, // All four share one GPU.
		{"CUDA_VISIBLE_DEVICES=3,2,1,0", "CUDA_VISIBLE_DEVICES=3", "cpus=8-11,24-27 "},
	} {
		n.Process(10, "torchrun", 1, c.torchrun)
		expect(t, c.torchrun, describe(n.binder(sim.Variables(worker+c.worker)).Move(t.Context(), ExecFlags{Rank: -1})), c.want)
	}
}

func TestCards(t *testing.T) {
	set := func(card, file, content string) func(node) {
		return func(n node) { n.Put("/sys/class/infiniband/"+card+"/"+file, content) }
	}
	each := func(file, content string) func(node) {
		return func(n node) {
			for i := range 4 {
				set(fmt.Sprint("mlx5_", i), file, strings.ReplaceAll(content, "#", fmt.Sprint(i)))(n)
			}
		}
	}
	roce := each("ports/1/link_layer", "Ethernet")
	routes := func(n node) {
		n.Mkdir(sim.PCI("0000:f0:00.0", "net/eth0"))
		n.Put("/proc/net/route", "Iface\tDestination\neth0\t0001000A\t00000000\t0001\t0\t0\t0\t00FFFFFF\t0\t0\t0")
	}
	for name, c := range map[string]struct {
		changes []func(node)
		named   []string
		want    string
	}{
		"one subnet": {[]func(node){each("ports/1/gids/0", "fe80:0000:0000:0000:0000:0000:0000:000#")}, nil, "=mlx5_0:1 "},
		"several": {
			[]func(node){each("ports/1/gids/0", "fe80:0000:0000:000#:0000:0000:0000:0001")}, nil, "!UCX_NET, different subnets",
		},
		"RoCE":        {[]func(node){roce}, nil, "=mlx5_0:1 "},
		"RoCE rails":  {[]func(node){roce, routes}, nil, "!UCX_NET"},
		"named rails": {[]func(node){roce, routes}, []string{"mlx5_0", "mlx5_2"}, "=mlx5_0:1 "},
		"iWARP":       {[]func(node){roce, each("node_type", "4: RNIC")}, nil, "!UCX_NET, !warning"},
		"EFA":         {[]func(node){each("ports/1/link_layer", "Unknown")}, nil, "!UCX_NET, !warning"},
		"own card down": {
			[]func(node){set("mlx5_0", "ports/1/state", "1: DOWN")}, nil, "=mlx5_1:1 , warning: rank 0: its network card mlx5_0 is down",
		},
		"all down":       {[]func(node){each("ports/1/state", "1: DOWN")}, nil, "!UCX_NET, no card is chosen"},
		"the site's":     {nil, []string{"mlx5_1", "mlx5_3"}, "=mlx5_1:1 "},
		"a wrong name":   {nil, []string{"mlx5_9"}, "!UCX_NET, none of network_cards"},
		"choice is off":  {nil, []string{}, "!UCX_NET, !warning"},
		"no device file": {[]func(node){func(n node) { n.Mkdir(sim.PCI("0000:f0:00.0", "infiniband_verbs/uverbs0")) }}, nil, "!UCX_NET"},
	} {
		n := build(t, sim.Fixtures["paired-cards"]())
		for _, change := range c.changes {
			change(n)
		}
		b := n.binder(sim.Variables(mpi(0, 4)))
		b.Inspector.Options.Cards = c.named
		expect(t, name, describe(b.Move(t.Context(), ExecFlags{Rank: -1})), c.want)
	}
}

func TestNVSwitchPortsAreNoCards(t *testing.T) {
	for _, c := range []struct {
		functions int
		vpd, want string
	}{{2, "", "=mlx5_0:1"}, {2, "SMDL=SW_MNG", "!UCX_NET, !warning"}, {4, "", "!UCX_NET"}} {
		machine := sim.Fixtures["a100"]()
		for i := range c.functions {
			machine.Other = append(machine.Other,
				sim.Function{PCI: fmt.Sprint("0000:05:00.", i), Class: 0x020700, InfiniBand: fmt.Sprint("mlx5_", i)})
		}
		n := build(t, machine)
		n.Put(sim.PCI("0000:05:00.1", "vpd"), c.vpd)
		expect(t, fmt.Sprint(c), describe(n.binder(sim.Variables(mpi(0, 4))).Move(t.Context(), ExecFlags{Rank: -1})), c.want)
	}
}

func TestSlingshot400(t *testing.T) {
	n := build(t, sim.Fixtures["slingshot"]())
	n.Remove(sim.PCI("0000:f0:00.0", "port/link"))
	for state, want := range map[string]string{"up": "=cxi0 , !warning", "down": "!=cxi0, cxi0 is down"} {
		n.Put(sim.PCI("0000:f0:00.0", "port/0/link/state"), state)
		b := n.binder(sim.Variables(mpi(0, 8)))
		b.CardsNamed = true
		expect(t, state, describe(b.Move(t.Context(), ExecFlags{Rank: -1})), want)
	}
}

func TestLibfabricIsConfinedOnRequest(t *testing.T) {
	n := build(t, sim.Fixtures["slingshot"]())
	for env, want := range map[string]string{
		"": "FI_CXI_DEVICE_NAME=cxi1 ", "MPICH_OFI_NIC_POLICY=GPU": "!CXI", "MPICH_OFI_NIC_MAPPING=0:0-7": "!CXI",
	} {
		b := n.binder(sim.Variables(mpi(2, 8) + env))
		b.CardsNamed = true
		first, err := b.Move(t.Context(), ExecFlags{Rank: -1})
		expect(t, env, describe(first, err), want)
		b.Env, b.CardsNamed = b.With(first.Set), false
		expect(t, "a second exec "+env, describe(b.Move(t.Context(), ExecFlags{Rank: -1, OpenMP: true, Rebind: true})), want)
	}
}

func TestExecInsideExec(t *testing.T) {
	n := build(t, sim.Fixtures["paired-cards"]())
	for _, c := range []struct {
		outer, between string
		inner          ExecFlags
		want           string
	}{
		{mpi(1, 4), "", ExecFlags{Rank: -1}, "cpus= , !VISIBLE"},
		{mpi(1, 4), "", ExecFlags{Rank: -1, OpenMP: true, Rebind: true}, "cpus=12-15,44-47 , OMP_PLACES={12,44}, ROCR_VISIBLE_DEVICES=1 "},
		{mpi(1, 4) + "ROCR_VISIBLE_DEVICES=0,1,2,3", "", ExecFlags{Rank: -1, AllGPUs: true, Rebind: true},
			"cpus=12-15,44-47 , ROCR_VISIBLE_DEVICES=0,1,2,3 "},
		// What the user sets in between is the user's.
		{mpi(1, 4), "OMP_NUM_THREADS=2", ExecFlags{Rank: -1, OpenMP: true, Rebind: true}, "OMP_PLACES=, !OMP_NUM_THREADS"},
		// A launcher in between divides its own share, and does not inherit the first exec's choices.
		{mpi(1, 2), "LOCAL_RANK=1 LOCAL_WORLD_SIZE=2", ExecFlags{Rank: -1},
			"cpus=28-31,60-63 , ROCR_VISIBLE_DEVICES=3 , OMP_NUM_THREADS=4 , =mlx5_3:1 "},
	} {
		n.Put("/proc/self/status", "Cpus_allowed_list:\t0-63")
		env := sim.Variables(c.outer)
		first, err := n.binder(env).Move(t.Context(), ExecFlags{Rank: -1})
		if err != nil {
			t.Fatal(err)
		}
		maps.Copy(env, first.Set)
		maps.Copy(env, sim.Variables(c.between))
		n.Put("/proc/self/status", "Cpus_allowed_list:\t"+ranges.Format(first.CPUs))
		expect(t, fmt.Sprint(c), describe(n.binder(env).Move(t.Context(), c.inner)), c.want)
	}
}

// Slurm tells each of these tasks that it has GPU 0, and KFD hides the other tasks' GPUs.
func TestConfinedTasks(t *testing.T) {
	n := build(t, sim.Fixtures["mi210"]())
	const step = "SLURM_JOB_ID=1 SLURM_LOCALID=1 SLURM_STEP_TASKS_PER_NODE=4 SLURM_STEP_GPUS=0 ROCR_VISIBLE_DEVICES=0 "
	for _, c := range []struct{ env, want string }{
		{"SLURM_GPUS_ON_NODE=4 SLURMD_TRES_BIND=gpu:per_task:1", "cpus=12-15,28-31 , !VISIBLE, !warning"},
		{"SLURM_GPUS_ON_NODE=2 SLURMD_TRES_BIND=gpu:single:2", "cpus=10-11,26-27 "},
		// Half of the cores would be too few, so the task keeps those that Slurm gave it.
		{"SLURM_GPUS_ON_NODE=2 SLURMD_TRES_BIND=gpu:single:2 SLURM_CPUS_PER_TASK=8", "cpus=0-31 "},
	} {
		b := n.binder(sim.Variables(step + c.env))
		b.Machine = n.Confined("/dev/dri/renderD131")
		expect(t, c.env, describe(b.Move(t.Context(), ExecFlags{Rank: -1})), c.want)
	}
}

func TestRankFlags(t *testing.T) {
	n := build(t, sim.Fixtures["mi210"]())
	for _, c := range []struct {
		env         string
		rank, ranks int
		want        string
	}{
		{"", 2, 4, "ROCR_VISIBLE_DEVICES=2 "},
		{mpi(0, 4), 3, 0, "ROCR_VISIBLE_DEVICES=3 "},
		{mpi(1, 4), -1, 2, "ROCR_VISIBLE_DEVICES=2,3 "},
		{mpi(0, 4), 4, 0, "no rank 4 among 4"},
		{"LOCAL_RANK=1", 1, 0, "LOCAL_WORLD_SIZE is not"},
		{"LOCAL_RANK=1", 1, 4, "ROCR_VISIBLE_DEVICES=1 "},
	} {
		b := n.binder(sim.Variables(c.env))
		b.Ranks = c.ranks
		expect(t, fmt.Sprint(c), describe(b.Move(t.Context(), ExecFlags{Rank: c.rank})), c.want)
	}
}

func TestNamesThatOnlySlurmKnows(t *testing.T) {
	for _, c := range []struct{ fixture, env, want string }{
		{"a100-mig", "SLURM_STEP_GPUS=2,3 CUDA_VISIBLE_DEVICES=MIG-a,MIG-b", "CUDA_VISIBLE_DEVICES=MIG-b "},
		// Slurm counts from 0, so it hides the other GPUs, though their files can be opened.
		{"a100", "SLURM_STEP_GPUS=2,3 CUDA_VISIBLE_DEVICES=0,1", "CUDA_VISIBLE_DEVICES=1 , cpus=9,11,13,15,25,27,29,31 "},
	} {
		b := build(t, sim.Fixtures[c.fixture]()).binder(sim.Variables(mpi(1, 2) + c.env))
		expect(t, c.fixture, describe(b.Move(t.Context(), ExecFlags{Rank: -1})), c.want)
	}
}

// Slurm has put tasks 0 and 2 on the second socket, with its two GPUs.
func TestClosestBinding(t *testing.T) {
	n := build(t, sim.Fixtures["mi210"]())
	const step = "SLURM_JOB_ID=1 SLURM_STEP_TASKS_PER_NODE=4 SLURM_STEP_GPUS=2,3 SLURM_GPUS_ON_NODE=4 ROCR_VISIBLE_DEVICES=2,3 " +
		"SLURM_GPU_BIND=closest SLURM_CPU_BIND_LIST=0xff00ff00,0xff00ff SLURM_LOCALID="
	n.Put("/proc/self/status", "Cpus_allowed_list:\t8-15")
	for task, want := range map[string]string{"0": "cpus=8-11 , ROCR_VISIBLE_DEVICES=2 ", "2": "cpus=12-15 , ROCR_VISIBLE_DEVICES=3 "} {
		b := n.binder(sim.Variables(step + task))
		expect(t, task, describe(b.Move(t.Context(), ExecFlags{Rank: -1})), want)
	}
}
