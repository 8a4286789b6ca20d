package tests

import (
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/job/bind"
	"github.com/gresgen/gresgen/internal/job/usage"
	"github.com/gresgen/gresgen/internal/ranges"
	"github.com/gresgen/gresgen/tests/sim"
)

// Everything is about twenty times slower under QEMU.
const emulated = "source = kernel\nread_timeout = 30s\nslurm_timeout = 50s\ntimeout = 50s\n"

// request is a way to ask srun for GPUs.
type request struct {
	flags string
	// gpus is the number that the ranks use together, and cpus the fewest that a rank must have.
	ranks, gpus, cpus int
	// far is set where Slurm leaves some rank no core near its GPU, or may.
	far bool
}

// wholeNode are steps in a job that has all 4 GPUs and 16 CPUs.
var wholeNode = []request{
	{"-n4 --gpus=4", 4, 4, 4, false},
	{"-n2 --gres=gpu:4", 2, 4, 8, false},
	{"-n4 --gpus-per-task=1", 4, 4, 4, false},
	{"-n2 --gpus-per-task=2 -c8", 2, 4, 8, false},
	{"-n4 --gpus-per-task=1 --gpu-bind=none", 4, 4, 4, false},
	{"-n4 --ntasks-per-gpu=1", 4, 4, 4, false},
	{"-n4 --gpus=2 --ntasks-per-gpu=2", 4, 2, 2, true},
	{"-n4 --gpus=4 --gpu-bind=closest", 4, 4, 4, false},
	{"-n4 --gpus=4 --gpu-bind=single:1", 4, 4, 4, false},
	{"-n4 --gpus=4 --gpu-bind=map_gpu:3,0,2,1", 4, 4, 4, false},
	{"-n2 --gpus=4 --gpu-bind=mask_gpu:0xc,0x3", 2, 4, 8, false},
	{"-n4 --gpus=4 --gpu-bind=per_task:1", 4, 4, 4, false},
}

// sharedNode are jobs beside another that has one GPU and one core.
var sharedNode = []request{
	{"-n3 --gpus=3 -c4", 3, 3, 4, true},
	{"-n3 --gpus-per-task=1 -c2", 3, 3, 2, true},
}

// The test takes both processors, so it does not run beside the others.
func TestUnderARealKernel(t *testing.T) {
	for name, scene := range map[string]func(*testing.T){
		"mi210-three-orders": confinedJobs, "a100": confinedJobs, "nfs": recordsOnNFS, "quick-start": quickStartFromPackages,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if sim.UnderOwnKernel() {
				scene(t)
				return
			}
			sim.Need(t, "slurmd", "munged")
			env := []string{binVariable + "=" + binDir, "GRESGEN_TEST_TOOLS=" + tool(t, "")}
			switch name {
			case "nfs":
				tool(t, "nfs")
			case "quick-start":
				env = append(env, "GRESGEN_TEST_DEBS="+built(t))
			}
			sim.RunUnderKernel(t, tool(t, "kernel"), env...)
		})
	}
}

// confinedJobs runs on the fixture that its test is named for.
func confinedJobs(t *testing.T) {
	j := startConfined(t, path.Base(t.Name()))
	j.onTheWholeNode(t)
	j.onASharedNode(t)
	j.measured(t)
	j.aroundJobs(t)
}

// judge asks the kernel where ranks are.
type judge struct {
	*sim.Host
	node *gres.Node
}

// startConfined goes from the hook to an idle node, under a Slurm that confines cores and devices.
func startConfined(t *testing.T, fixture string) judge {
	n := sim.Fixtures[fixture]()
	n.CPU, n.XGMI = sim.CPU{Sockets: 2, Cores: sim.KernelCPUs / 4, Threads: 2}, nil
	if n.AMD != nil {
		n.AMD = n.AMD[2:6]
	}
	h := sim.Boot(t, n)
	h.Put(settings, emulated+"epilog_wait = 0\nrecheck = 0\ndrain = yes")
	installScripts(h)
	h.Must(words("install -d -m 777 /run/out")...)
	cluster(h, prologLine, epilogLine)
	node, err := gres.Decode([]byte(h.Get("/run/gresgen/node.json")))
	if err != nil {
		t.Fatal(err)
	}
	var files []string
	for _, g := range node.GPUs {
		files = append(files, g.Files[0])
	}
	// A simulated device has no driver, so only a cgroup gives EPERM.
	h.Put("/run/rank", `exec >/run/out/$1.$SLURM_LOCALID 2>&1
		gresgen verify >/dev/null || echo "verify alone exits $?"
		[ $SLURM_LOCALID != 0 ] || gresgen bind --format json 2>/dev/null
		exec gresgen exec --strict -- sh /run/bound`)
	h.Put("/run/bound", `for file in `+strings.Join(files, " ")+`; do
			case $( (: <$file) 2>&1) in *permitted*) ;; *) open="$open $file" ;; esac
		done
		while read -r key value; do [ $key != Cpus_allowed_list: ] || cpus=$value; done </proc/self/status
		echo "PLACE|$open|${ROCR_VISIBLE_DEVICES:-$CUDA_VISIBLE_DEVICES}|$cpus"
		gresgen verify || echo "verify exits $?"`)
	return judge{h, node}
}

// allocate starts a job that lasts until it is cancelled, and returns its id.
func (j judge) allocate(flags string) string {
	out := j.Expect(0, slices.Concat(asNobody, words("salloc --no-shell "+flags))).Err
	return regexp.MustCompile(`Granted job allocation (\d+)`).FindStringSubmatch(out)[1]
}

func (j judge) onTheWholeNode(t *testing.T) {
	id := j.allocate("--exclusive --gres=gpu:4")
	for i, r := range wholeNode {
		t.Run(r.flags, func(t *testing.T) { j.run(t, fmt.Sprint("whole", i), "--jobid="+id, r) })
	}
	j.Must("scancel", id)
	j.AwaitState("idle|")

	t.Run("bind's flags for srun", func(t *testing.T) {
		flags := j.Must(slices.Concat(asNobody, words("gresgen bind --format srun"))...)
		j.Put("/run/batch", "#!/bin/sh\nsrun "+flags+" sh -c 'exec sh /run/bound >/run/out/flags.$SLURM_LOCALID 2>&1'")
		j.Must(slices.Concat(asNobody,
			words("sbatch --wait --exclusive --gpus-per-node=4 --ntasks-per-node=4 -o /run/out/batch /run/batch"))...)
		j.check(t, "flags", request{flags, 4, 4, 4, false})
	})
}

func (j judge) onASharedNode(t *testing.T) {
	id := j.allocate("--gpus=1 --mem=1")
	for i, r := range sharedNode {
		t.Run("shared "+r.flags, func(t *testing.T) { j.run(t, fmt.Sprint("shared", i), "--mem=1", r) })
	}
	j.Must("scancel", id)
	j.AwaitState("idle|")
}

func (j judge) run(t *testing.T, name, more string, r request) {
	if result := j.Run(slices.Concat(asNobody, words("srun --chdir=/ "+more+" "+r.flags+" sh /run/rank "+name))...); result.Code != 0 {
		t.Error(result)
	}
	rows := j.check(t, name, r)
	var table struct{ Ranks []bind.Row }
	if err := json.NewDecoder(strings.NewReader(j.Get("/run/out/" + name + ".0"))).Decode(&table); err != nil {
		t.Fatalf("bind: %v", err)
	}
	for _, planned := range table.Ranks {
		equal(t, "what bind foretold", fmt.Sprint(planned.GPUs, planned.CPUs), fmt.Sprint(rows[planned.Rank].GPUs, rows[planned.Rank].CPUs))
	}
}

// check demands that each rank has GPUs that it can open, and cores of its own near them. It returns the ranks' places.
func (j judge) check(t *testing.T, name string, r request) []bind.Row {
	var rows []bind.Row
	gpuUsers, cpuUsers := map[int]int{}, map[int]int{}
	for rank := range r.ranks {
		output := j.Get(fmt.Sprintf("/run/out/%s.%d", name, rank))
		place := regexp.MustCompile(`PLACE\|(.*)\|(.*)\|(.*)`).FindStringSubmatch(output)
		if place == nil || strings.Contains(output, " exits ") || !r.far && strings.Contains(output, "warning") {
			t.Fatalf("rank %d:\n%s", rank, output)
		}
		row := bind.Row{GPUs: j.visible(t, words(place[1]), place[2]), CPUs: place[3]}
		cpus, _ := ranges.Parse(row.CPUs)
		for _, cpu := range cpus {
			cpuUsers[cpu]++
			socket := cpu % (sim.KernelCPUs / 2) / (sim.KernelCPUs / 4)
			if !r.far && !slices.ContainsFunc(row.GPUs, func(index int) bool { return j.node.GPUs[index].NUMA == socket }) {
				t.Errorf("rank %d has GPU %v, and the far CPU %d", rank, row.GPUs, cpu)
			}
		}
		for _, index := range row.GPUs {
			gpuUsers[index]++
			contains(t, output, j.node.GPUs[index].PCI)
		}
		if len(cpus) < r.cpus {
			t.Errorf("rank %d has only CPUs %s", rank, row.CPUs)
		}
		rows = append(rows, row)
	}
	most := func(users map[int]int) int { return slices.Max(slices.Collect(maps.Values(users))) }
	if len(gpuUsers) != r.gpus || most(gpuUsers) > max(r.ranks/r.gpus, 1) || most(cpuUsers) > 1 {
		t.Errorf("ranks share GPUs or CPUs, or leave a GPU idle: %v", rows)
	}
	return rows
}

// visible returns Slurm's indexes of the GPUs that a runtime's variable picks among the files that open.
func (j judge) visible(t *testing.T, open []string, variable string) []int {
	var indexes []int
	for item := range strings.SplitSeq(variable, ",") {
		i, err := strconv.Atoi(item)
		if err != nil || i >= len(open) {
			t.Fatalf("%q names none of %q", variable, open)
		}
		indexes = append(indexes, slices.IndexFunc(j.node.GPUs, func(g gres.GPU) bool { return g.Files[0] == open[i] }))
	}
	return indexes
}

// measured has ranks that each can open only their own GPU make one report. It must name the GPUs of the node's record.
func (j judge) measured(t *testing.T) {
	const command = "srun --chdir=/ -n3 --gpus-per-task=1 gresgen usage --output /run/out/usage -- gresgen exec --strict -- true"
	r := j.Expect(0, slices.Concat(asNobody, words(command)))
	devices := func(job usage.Job) (names []string) {
		for _, g := range job.GPUs {
			names = append(names, g.PCI+" "+g.Device)
		}
		return names
	}
	own := parseJobs(t, j.Get("/run/out/usage"))[0]
	records := recording{j.Host, t}
	records.await(own.ID, " finished")
	if recorded := devices(records.jobs(own.ID)[0]); strings.Count(r.Err, "MEAN USE") != 1 || !slices.Equal(devices(own), recorded) {
		t.Errorf("want one report on %q, got %s", recorded, r)
	}
	j.AwaitState("idle|")
}

// aroundJobs tries what needs the kernel's own log and a job's real cgroup.
func (j judge) aroundJobs(t *testing.T) {
	pci := j.node.GPUs[0].PCI
	line, code := "amdgpu "+pci+": amdgpu: GPU reset(3) failed ", "[amdgpu-fatal]"
	if j.node.Accelerator == "cuda" {
		line, code = "NVRM: Xid (PCI:"+strings.TrimSuffix(pci, ".0")+"): 79, pid=1, ", "[xid]"
	} else {
		// The job's process has cleared its environment, so only its cgroup tells whose it is.
		id := j.allocate("--gpus=1")
		j.Start("/run/out/step", slices.Concat(asNobody, words("srun --chdir=/ --jobid="+id+" env -i sleep 600"))...)
		j.AwaitOutput("exit 0", "pgrep", "-xf", "sleep 600")
		hold(j.Host, j.Must("pgrep", "-xf", "sleep 600"), 2)
		j.Expect(0, words("SLURM_JOB_ID=999 SLURM_JOB_SLUID=sOTHER SLURM_JOB_GPUS=0 gresgen epilog --drain=false"))
		j.Must("scancel", id)
		awaitDrain(j.Host, "gresgen: process-left "+pci)
	}
	j.Must("sh", "-c", `echo "<3>$0" >/dev/kmsg`, line) // A program's line is not the kernel's.
	lacks(t, j.Run("gresgen", "health").String(), code)
	j.Printk(line)
	j.Expect(1, words("gresgen health"), code)
	contains(t, j.State(), "drain", strings.Trim(code, "[]")+" "+pci)
}
