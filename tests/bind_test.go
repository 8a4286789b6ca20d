package tests

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/gresgen/gresgen/internal/hardware/process"
	"github.com/gresgen/gresgen/internal/job/bind"
	"github.com/gresgen/gresgen/internal/ranges"
	"github.com/gresgen/gresgen/tests/sim"
)

// where prints a rank's number, real affinity, GPUs, card and OpenMP places.
const where = "sh /run/where"

// bootTiny starts a node with two CPUs, which are real ones. The first two GPUs are near the second, so Slurm's order is wrong for them.
func bootTiny(t *testing.T, n sim.Node) *sim.Host {
	t.Helper()
	if cpus, _ := (process.Table{}).Affinity(0); len(cpus) < 2 || cpus[1] != 1 {
		t.Skip("needs CPUs 0 and 1")
	}
	n.CPU = sim.CPU{Sockets: 2, Cores: 1, Threads: 1}
	n.Other = slices.DeleteFunc(n.Other, func(f sim.Function) bool { return f.InfiniBand != "" })
	for i := range n.AMD {
		n.AMD[i].NUMA = 1 - n.AMD[i].NUMA
	}
	for numa := range 2 {
		n.Other = append(n.Other, sim.Function{PCI: fmt.Sprintf("0000:f%d:00.0", numa),
			Vendor: 0x15b3, Class: 0x020700, InfiniBand: fmt.Sprint("mlx5_", numa), NUMA: numa})
	}
	h := sim.Boot(t, n)
	h.Put("/run/where", `echo ${OMPI_COMM_WORLD_LOCAL_RANK:-${MPI_LOCALRANKID:-${LOCAL_RANK:-$SLURM_LOCALID}}} \
		$(sed -n 's/^Cpus_allowed_list://p' /proc/self/status) \
		$ROCR_VISIBLE_DEVICES $CUDA_VISIBLE_DEVICES $ZE_AFFINITY_MASK $UCX_NET_DEVICES $OMP_PLACES`)
	return h
}

// places runs a command that ends in where, and returns the ranks' lines in order.
func places(h *sim.Host, command string, before ...string) string {
	lines := strings.Split(h.Must(append(before, words(command+" "+where)...)...), "\n")
	slices.Sort(lines)
	return strings.Join(lines, "; ")
}

// planned is what places returns if the ranks are where `gresgen bind` says.
func planned(t *testing.T, h *sim.Host, command string) string {
	t.Helper()
	var table struct{ Ranks []bind.Row }
	if err := json.NewDecoder(strings.NewReader(h.Must(words(command + " --format json")...))).Decode(&table); err != nil {
		t.Fatal(err)
	}
	var lines []string
	for _, r := range table.Ranks {
		gpus := strings.ReplaceAll(strings.Trim(fmt.Sprint(r.GPUs), "[]"), " ", ",")
		lines = append(lines, fmt.Sprintf("%d %s %s %s:1", r.Rank, r.CPUs, gpus, r.NICs[0]))
	}
	return strings.Join(lines, "; ")
}

const twoRanks = "0 1 0,1 mlx5_1:1; 1 0 2,3 mlx5_0:1"

func TestExecUnderSrun(t *testing.T) {
	t.Parallel()
	h := bootTiny(t, sim.Fixtures["mi210"]())
	cluster(h, "TaskPlugin=task/affinity")
	equal(t, "Slurm alone", places(h, "srun -n2 --gpus=4"), "0 0 0,1,2,3; 1 1 0,1,2,3")
	equal(t, "the plan", planned(t, h, "srun -n2 --gpus=4 gresgen bind"), twoRanks)
	for _, flags := range []string{"", "--cpu-bind=none", "--cpu-bind=map_cpu:0,1", "--gpu-bind=mask_gpu:0x3,0xc"} {
		equal(t, flags, places(h, "srun -n2 --gpus=4 "+flags+" gresgen exec --", asNobody...), twoRanks)
	}
	equal(t, "GPUs that Slurm has paired with the cores", places(h, "srun -n2 --gpus=4 --gpu-bind=closest gresgen exec"),
		"0 0 2,3 mlx5_0:1; 1 1 0,1 mlx5_1:1")
	equal(t, "a map", places(h, "srun -n2 --gpus=4 --gpu-bind=map_gpu:1,3 gresgen exec"), "0 1 1 mlx5_1:1; 1 0 3 mlx5_0:1")
	for _, flags := range []string{"-n2 --gpus-per-task=1", "-n2 --gpus-per-task=2", "-n2 --ntasks-per-gpu=2", "-n1 --gpus=1"} {
		alone, bound := strings.Split(places(h, "srun "+flags), "; "), strings.Split(places(h, "srun "+flags+" gresgen exec"), "; ")
		cpus := map[string]bool{}
		for i := range alone {
			equal(t, flags+" keeps its GPUs", words(bound[i])[2], words(alone[i])[2])
			cpus[words(bound[i])[1]] = true
		}
		if len(cpus) != len(alone) || cpus["0-1"] {
			t.Errorf("%s: each rank should have one CPU of its own: %q", flags, bound)
		}
	}
	flags := h.Must(words("gresgen bind --ranks 2 --format srun")...)
	equal(t, flags, places(h, "srun "+flags), "0 1 0,1; 1 0 2,3")

	h.Expect(0, words("srun -n2 --gpus=4 gresgen verify"), "[ranks-crowded]", "rank 1 of 2 on c1: GPU 0-3, CPUs 1")
	h.Expect(0, words("srun -n2 --gpus=4 --gpu-bind=map_gpu:0,0 gresgen verify"),
		"2 ranks on 1 GPU, and leaves 3 idle", "rank 0 runs on CPUs 0 (NUMA 0), far from GPU 0 (NUMA 1)")
	h.Expect(1, words("srun -n2 --gpus=2 env ROCR_VISIBLE_DEVICES=0 gresgen verify"), "[ranks-crowded]")
	good := h.Expect(0, words("srun -n2 --gpus=4 gresgen exec gresgen verify --format json"),
		`"placement":{"rank":1,"gpus":[2,3],"cpus":"0","numa":0,"nics":["mlx5_0"],"ranks":2},"findings":[]`)
	lacks(t, good.Out, `"numa":-1`, "warning")
}

func TestExecUnderMpirun(t *testing.T) {
	t.Parallel()
	sim.Need(t, "mpirun.openmpi", "mpirun.mpich")
	h := bootTiny(t, sim.Fixtures["mi210"]())
	h.Env = append(h.Env, "OMPI_MCA_oob_tcp_if_include=lo", "OMPI_ALLOW_RUN_AS_ROOT=1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1")
	// Hydra dies of SIGPIPE if it passes on the end of its stdin to ranks that have already exited.
	h.Must("mkfifo", "/run/stdin")
	openStdin := []string{"sh", "-c", `exec env "$@" <>/run/stdin`, "sh"}
	equal(t, "the plan", planned(t, h, "gresgen bind --ranks 2"), twoRanks)
	equal(t, "Open MPI alone", places(h, "mpirun.openmpi -np 2"), "0 0; 1 1")
	for _, launcher := range []string{"mpirun.openmpi -np 2", "mpirun.mpich -np 2", "mpirun.mpich -np 2 -bind-to core"} {
		equal(t, launcher, places(h, launcher+" gresgen exec --", openStdin...), twoRanks)
	}
	equal(t, "a narrowed launcher", places(h, "ROCR_VISIBLE_DEVICES=1,2 taskset -c 0 mpirun.mpich -np 2 gresgen exec", openStdin...),
		"0 0 1 mlx5_1:1; 1 0 2 mlx5_0:1")
	cluster(h, "TaskPlugin=task/affinity")
	equal(t, "inside a job", places(h, "srun -n1 -c2 --gpus=4 mpirun.mpich -launcher fork -np 2 gresgen exec", openStdin...), twoRanks)
}

func TestExecSetsEachVendorsVariable(t *testing.T) {
	t.Parallel()
	rank := func(index, count int) string {
		return fmt.Sprintf(" LOCAL_RANK=%d LOCAL_WORLD_SIZE=%d gresgen exec ", index, count)
	}
	for fixture, cases := range map[string]map[string][]string{
		"mi300x-cpx": {
			"SLURM_STEP_GPUS=9,40 ROCR_VISIBLE_DEVICES=9,40 CUDA_VISIBLE_DEVICES=9,40" + rank(1, 2): {
				"ROCR_VISIBLE_DEVICES=40\n", "CUDA_VISIBLE_DEVICES=0\n", "UCX_NET_DEVICES=mlx5_5:1",
			},
			"ROCR_VISIBLE_DEVICES=4,5,6 HIP_VISIBLE_DEVICES=1,2" + rank(1, 2): {
				"ROCR_VISIBLE_DEVICES=6\n", "HIP_VISIBLE_DEVICES=0\n",
			},
			"UCX_NET_DEVICES=all OMP_NUM_THREADS=9 OMP_PLACES=cores" + rank(0, 1): {
				"UCX_NET_DEVICES=all", "OMP_NUM_THREADS=9", "OMP_PLACES=cores",
			},
		},
		"slingshot": {
			rank(2, 8):              {"ROCR_VISIBLE_DEVICES=2\n", "OMP_NUM_THREADS="},
			rank(1, 2) + "--openmp": {"OMP_PLACES={", "OMP_PROC_BIND=spread"},
		},
		"integrated-first": {"SLURM_STEP_GPUS=0 ROCR_VISIBLE_DEVICES=0" + rank(0, 1): {"ROCR_VISIBLE_DEVICES=1\n"}},
		"a100": {
			"SLURM_STEP_GPUS=1,3 CUDA_VISIBLE_DEVICES=1,3" + rank(1, 2): {"CUDA_VISIBLE_DEVICES=3\n", "CUDA_DEVICE_ORDER=PCI_BUS_ID"},
		},
		"a100-mig": {"SLURM_STEP_GPUS=2,3 CUDA_VISIBLE_DEVICES=MIG-a,MIG-b" + rank(1, 2): {"CUDA_VISIBLE_DEVICES=MIG-b\n"}},
		"intel-max": {
			"SLURM_STEP_GPUS=2,3 ZE_AFFINITY_MASK=2,3" + rank(1, 2): {
				"ZE_AFFINITY_MASK=3\n", "ZE_FLAT_DEVICE_HIERARCHY=COMPOSITE",
			},
			"SLURM_STEP_GPUS=2,3 ZE_AFFINITY_MASK=2,3" + rank(1, 4): {"ZE_AFFINITY_MASK=2.1\n"},
			"SLURM_STEP_GPUS=2,3 ZE_AFFINITY_MASK=2,3 ZE_FLAT_DEVICE_HIERARCHY=FLAT" + rank(1, 2): {
				"ZE_AFFINITY_MASK=6,7\n", "HIERARCHY=FLAT",
			},
			"ZE_FLAT_DEVICE_HIERARCHY=FLAT" + rank(5, 8): {"ZE_AFFINITY_MASK=5\n"},
		},
	} {
		t.Run(fixture, func(t *testing.T) {
			t.Parallel()
			h := boot(t, fixture)
			for command, wants := range cases {
				h.Expect(0, words(command+" --strict env"), wants...)
			}
		})
	}
}

func TestExecBecomesTheCommand(t *testing.T) {
	t.Parallel()
	h := bootTiny(t, sim.Fixtures["mi210"]())
	h.Put(settings, "no such line")
	h.Expect(7, []string{"gresgen", "exec", "-v", "sh", "-c", "echo $0 >&2; exit 7", "--strict"},
		"rank 0 of 1 on c1: GPU 0-3, CPUs 0-1", "--strict")
	h.Expect(0, []string{"sh", "-c", `echo in | gresgen exec cat; gresgen exec -- sh -c 'test $PPID = '$$' && kill -TERM $$'; echo $?`},
		"in\n143\n")
	h.Expect(0, words("setpriv --pdeathsig TERM gresgen exec setpriv --dump"), "Parent death signal: TERM")
	h.Expect(127, words("gresgen exec no-such-program"), "no-such-program")
	h.Expect(126, words("gresgen exec /run/where"), "permission denied")
	h.Expect(2, words("gresgen exec"), "name a command")
	h.Expect(0, []string{"sh", "-c", "cd /run && echo 'echo plain $1' >app && chmod +x app && gresgen exec app script"}, "plain script")
	equal(t, "twice", places(h, "gresgen exec --rank 1 --ranks 2 gresgen exec"), "0 2,3 mlx5_0:1")
	equal(t, "--rank", places(h, "gresgen exec --rank 1 --ranks 2"), "0 2,3 mlx5_0:1")

	for variables, says := range map[string]string{
		"SLURM_JOB_ID=1": "given no GPU", "SLURM_STEP_GPUS=9": "cannot use them all",
		"ROCR_VISIBLE_DEVICES=": "hide all", "LOCAL_RANK=3": "LOCAL_WORLD_SIZE is not",
	} {
		r := h.Expect(0, words(variables+" gresgen exec env"), "running env unbound: ", says)
		lacks(t, r.Out, "OMP_")
		equal(t, "lines", fmt.Sprint(strings.Count(r.Err, "\n")), "1")
		lacks(t, h.Expect(4, words(variables+" gresgen exec --strict env"), says).Out, "PATH=")
	}

	// It starts no program, loads no library and opens no socket.
	h.Configure(include, "NodeName=c1 Gres=gpu:4")
	h.Must(words("strace -f -o /run/trace -e trace=execve,socket,openat gresgen exec --strict /bin/true")...)
	before, _, _ := strings.Cut(h.Get("/run/trace"), `execve("/bin/true"`)
	lacks(t, before, "socket(", "rocm_smi")
	equal(t, "programs", fmt.Sprint(strings.Count(before, "execve(")), "1")
}

func TestVerifyFindsUnlinkedGPUs(t *testing.T) {
	t.Parallel()
	h := boot(t, "mi250x")
	h.Expect(0, words("SLURM_STEP_GPUS=0,1,4 ROCR_VISIBLE_DEVICES=0,1,4 gresgen verify"),
		"no direct link leads from GPU 0-1 to GPU 4", "ok: the runtime")
	lacks(t, h.Must(words("SLURM_STEP_GPUS=0-3 ROCR_VISIBLE_DEVICES=0,1,2,3 gresgen verify")...), "[gpus-unlinked]")
}

func BenchmarkExec(b *testing.B) {
	sim.Need(b, "lstopo-no-graphics")
	h := boot(b, "mi300x-cpx")
	h.Configure(include, h.Must(words("gresgen detect --format node")...))
	h.Must("gresgen", "apply")
	cpus, _ := process.Table{}.Affinity(os.Getpid())
	h.Env = append(h.Env, "SLURM_JOB_ID=1", "SLURM_STEP_GPUS=0-62", "SLURM_STEP_TASKS_PER_NODE=63",
		"SLURM_LOCALID=9", "SLURM_CPUS_ON_NODE=192",
		"SLURM_CPU_BIND_TYPE=map_cpu:", "SLURM_CPU_BIND_LIST="+ranges.Format(cpus))
	t := medians(b, h, 101, "lstopo-no-graphics --whole-io", "gresgen exec --strict /bin/true", "/bin/true")
	added := t[1].Milliseconds - t[2].Milliseconds
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(t[0].Milliseconds, "lstopo-ms")
	report(b, added, 15, "added-ms")
	report(b, added/t[0].Milliseconds, 0.5, "added/lstopo")
}

// FI_CXI_DEVICE_NAME would hide the other cards from NCCL's and RCCL's plugin.
func TestExecLeavesLibfabricAllCards(t *testing.T) {
	t.Parallel()
	h := boot(t, "slingshot")
	const exec, cards = "MPI_LOCALRANKID=0 MPI_LOCALNRANKS=8 gresgen exec --strict ", "cxi0,cxi1,cxi2,cxi3"
	h.Put(settings, "network_cards = "+cards)
	lacks(t, h.Must(words(exec+"-- env")...), "FI_CXI")
	h.Expect(0, words(exec+"--network-cards "+cards+" -- env"), "FI_CXI_DEVICE_NAME=cxi0\n")
}
