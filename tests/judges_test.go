package tests

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/tests/sim"
)

// train prints the worker's rank and threads, and the CPUs of itself and of a data loader.
const train = `import os, torch

class Cpus(torch.utils.data.Dataset):
    def __len__(self): return 1
    def __getitem__(self, i): return len(os.sched_getaffinity(0))

torch.ones(500, 500).matmul(torch.ones(500, 500))
loader = int(next(iter(torch.utils.data.DataLoader(Cpus(), num_workers=1))))
cpus = sorted(os.sched_getaffinity(0))
os.write(1, f"rank={os.getenv('RANK')} threads={os.getenv('OMP_NUM_THREADS')} cpus={cpus} loader={loader}\n".encode())`

func TestBesideTorchrun(t *testing.T) {
	t.Parallel()
	sim.Need(t, "torchrun")
	h := bootTiny(t, sim.Fixtures["mi210"]())
	h.Put("/run/train.py", train)
	cluster(h, "TaskPlugin=task/affinity")
	const job, python = "srun -n1 -c2 --gpus=4 ", " /usr/bin/python3 /run/train.py"
	h.Expect(0, words(job+"gresgen exec --"+python), "threads=None cpus=[0, 1] loader=2")

	// Debian 12's torchrun fails on its own defaults for --redirects and --tee.
	const torchrun = "torchrun --redirects=1 --tee=1 --no_python --nproc_per_node=2 gresgen exec --all-gpus -- "
	r := h.Expect(0, words(job+"env ROCR_VISIBLE_DEVICES=1,2 "+torchrun+python),
		"rank=0 threads=1 cpus=[1] loader=1", "rank=1 threads=1 cpus=[0] loader=1")
	lacks(t, r.String(), "gresgen:")
	r = h.Expect(0, words("srun -n1 -c2 --gpus=2 "+torchrun+"gresgen verify"), "rank 1 of 2 on c1: GPU 3, CPUs 0,", "ok: the runtime")
	lacks(t, r.String(), "gresgen exec --`", "[ranks-crowded]")

	// With one core each, only exec's mark shows whether exec or torchrun set the thread count to 1.
	h.Expect(0, words(job+torchrun+"printenv GRESGEN_BOUND"), `"Replaced":{"OMP_NUM_THREADS":"1"}`)
	lacks(t, h.Must(words(job+"env OMP_NUM_THREADS=1 "+torchrun+"printenv GRESGEN_BOUND")...), "OMP_NUM_THREADS")
}

// The simulated cards carry no traffic, so UCX has only TCP, as on a node whose cards it cannot use.
func TestUCXWorksNoWorse(t *testing.T) {
	t.Parallel()
	sim.Need(t, "ucx_info")
	const connect = " ucx_info -e -u t -P inter"
	for name, files := range map[string]map[string]string{
		"iWARP":       {"ports/1/link_layer": "Ethernet", "node_type": "4: RNIC"},
		"EFA":         {"ports/1/link_layer": "Unknown"},
		"two subnets": {"ports/1/gids/0": "fe80:0000:0000:000N:0000:0000:0000:0001"},
		"a container": {"../../infiniband_verbs/uverbsN/ibdev": "mlx5_N"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := bootTiny(t, sim.Fixtures["mi210"]())
			h.Must("sh", "-c",
				"mkdir /run/sys /sys/class/net && mount -t sysfs none /run/sys && ln -s /run/sys/class/net/lo /sys/class/net")
			for _, number := range []string{"0", "1"} {
				numbered := strings.NewReplacer("000N", "000"+number, "sN", "s"+number, "_N", "_"+number)
				for path, content := range files {
					h.Put(filepath.Clean(numbered.Replace(sim.PCI("0000:f"+number+":00.0", "infiniband/mlx5_N/"+path))),
						numbered.Replace(content))
				}
			}
			h.Expect(0, words("gresgen exec --strict --rank 0 --ranks 2"+connect), "tcp/lo")
			lacks(t, h.Run(words("UCX_NET_DEVICES=mlx5_1:1"+connect)...).String(), "tcp/lo")
		})
	}
}

func TestSlurmsNVMLPluginHasOurOrder(t *testing.T) {
	t.Parallel()
	n := sim.Fixtures["a100"]()
	slices.Reverse(n.NVIDIA) // The stand-in lists them backwards, and the real NVML in PCI order.
	h := bootNVIDIA(t, n)
	// On Debian 12 the plugin cannot be installed without NVIDIA's driver.
	const plugins = "/usr/lib/x86_64-linux-gnu/slurm-wlm/"
	if h.Run("test", "-e", plugins+"gpu_nvml.so").Code != 0 {
		h.Must("cp", tool(t, "slurm-nvml"+plugins+"gpu_nvml.so"), plugins)
	}
	h.Must("ln", "-s", "libnvidia-ml.so.1", "/usr/lib/libnvidia-ml.so")
	files := func(text string) string {
		return fmt.Sprint(regexp.MustCompile(`File=/dev/nvidia\d+`).FindAllString(text, -1))
	}
	ours := h.Must(words("gresgen detect --format gres --slurm-release 22.05")...)
	h.Configure("AutoDetect=nvml", "NodeName=c1 Sockets=2 CoresPerSocket=8 ThreadsPerCore=2 Gres=gpu:4")
	h.StartMunge()
	theirs := h.Expect(0, words("slurmd -G"), "File=/dev/nvidia").String()
	equal(t, theirs, files(ours), files(theirs))
	contains(t, ours, "Links=-1,4,4,4")
	contains(t, theirs, "Links=-1,4,4,4")
}

func TestHardwareComparison(t *testing.T) {
	t.Parallel()
	program := filepath.Join(sim.TempDir(t), "hardware")
	run(t, repo, "go", "build", "-o", program, "./tests/hardware")
	h := boot(t, "mi250x")
	h.Must("install", "-d", "-m", "777", "/run/out")
	command := slices.Concat(asNobody, []string{program, "/run/out/snapshot"})
	if _, err := exec.LookPath("amd-smi"); err != nil { // Debian 12 has none.
		h.Expect(1, command, "amd-smi: ", "not found")
	} else {
		h.Expect(0, command, "8 GPUs held against amd-smi: NUMA node,", "links, memory (MiB)", "temperature", "0 differences")
		h.Replace(sim.KFD(2, "mem_banks/0/properties"), "size_in_bytes 6", "size_in_bytes 3")
		h.Expect(1, command, "DIFFERS "+sim.Address(0)+": memory (MiB)")
	}
	live, err := gres.Decode([]byte(h.Must(words("gresgen detect --format json")...)))
	if err != nil {
		t.Fatal(err)
	}
	lacks(t, h.Must(words("gresgen detect --format json --from /run/out/snapshot")...), live.GPUs[0].UniqueID, "library-disagrees")
	equal(t, "the fragment", h.Must(words("gresgen detect --format gres --from /run/out/snapshot --slurm-release 22.05")...),
		h.Must(words("gresgen detect --format gres --slurm-release 22.05")...))
}
