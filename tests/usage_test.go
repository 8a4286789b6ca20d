package tests

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/gresgen/gresgen/internal/job/usage"
	"github.com/gresgen/gresgen/tests/sim"
)

const (
	usageDir = "/run/shared/usage"
	// firstCount is a value of an energy counter that has run for long.
	firstCount = 1 << 40
)

// recording is a node whose prolog, daemon and epilog record its jobs.
type recording struct {
	*sim.Host
	t *testing.T
}

// prepareRecording does all but start Slurm and the daemon.
func prepareRecording(t *testing.T, h *sim.Host, moreSettings string) recording {
	installScripts(h)
	h.Put(settings, "usage_interval = 100ms\nepilog_wait = 0\nusage_dir = "+usageDir+"\ntextfile = "+metricsFile+"\n"+moreSettings)
	h.Must(words("install -d -m 777 /run/out")...)
	h.Put("/run/hold", "#!/bin/sh\n: >/run/out/began.$SLURM_JOB_ID\nuntil [ -e /run/out/end.$SLURM_JOB_ID ]; do sleep 0.1; done")
	h.Must("chmod", "755", "/run/hold")
	return recording{h, t}
}

func startRecording(t *testing.T, h *sim.Host, moreSettings string, lines ...string) recording {
	r := prepareRecording(t, h, moreSettings)
	cluster(h, append(lines, prologLine, epilogLine, "DefMemPerCPU=1")...)
	startDaemon(h)
	return r
}

// submit starts an ordinary user's job, which runs until end is called.
func (r recording) submit(flags string) (id string) {
	id = r.Must(slices.Concat(asNobody, words("sbatch --parsable --chdir=/ -o /dev/null "+flags+" /run/hold"))...)
	r.AwaitOutput("exit 0", "test", "-e", "/run/out/began."+id)
	return id
}

func (r recording) end(ids ...string) {
	for _, id := range ids {
		r.Put("/run/out/end."+id, "")
	}
	for _, id := range ids {
		r.Await("true", func() string {
			text := figures(r.jobs(id))
			return fmt.Sprint(strings.HasPrefix(text, id+" finished"), " ", text)
		})
	}
}

func parseJobs(t *testing.T, text string) []usage.Job {
	t.Helper()
	var file struct{ Jobs []usage.Job }
	if err := json.Unmarshal([]byte(text), &file); err != nil {
		t.Fatalf("%v: %s", err, text)
	}
	return file.Jobs
}

// figures describes jobs without what depends on the machine's speed.
func figures(jobs []usage.Job) string {
	var b strings.Builder
	for _, j := range jobs {
		fmt.Fprintf(&b, "%s %s", strings.TrimSpace(j.ID+" "+j.Alias), j.State)
		for _, g := range j.GPUs {
			busy, _ := json.Marshal(g.Busy)
			peak, _ := json.Marshal(g.MemoryPeak)
			joules, _ := json.Marshal(g.Joules)
			covers := slices.DeleteFunc(g.Caveats, func(c usage.Caveat) bool { return c == usage.PartOfUse || c == usage.PartOfEnergy })
			fmt.Fprintf(&b, "\n%s %s busy=%s peak=%s joules=%s %s", g.Node, g.Device, busy, peak, joules, covers)
		}
		b.WriteString("\n")
	}
	return b.String()
}

// jobs returns what their user finds for an id.
func (r recording) jobs(id string) []usage.Job {
	return parseJobs(r.t, r.Run(slices.Concat(asNobody, words("gresgen usage --format json "+id))...).Out)
}

func (r recording) await(id, want string) {
	r.t.Helper()
	r.Await(want, func() string { return figures(r.jobs(id)) })
}

func (r recording) expect(id, want string) {
	r.t.Helper()
	equal(r.t, "job "+id, figures(r.jobs(id)), want+"\n")
}

func (r recording) readByAStranger() string {
	return r.Run(words("setpriv --reuid=1042 --regid=65534 --clear-groups grep -rs nobody " + usageDir + " /run/gresgen/usage")...).Out
}

// count sets the energy counters of a node's first AMD GPUs to some joules after firstCount.
func count(h *sim.Host, joules ...uint64) {
	for i, j := range joules {
		h.PutEnergy(sim.Address(i), 3, firstCount+j<<16)
	}
}

func TestRecordOfAJob(t *testing.T) {
	t.Parallel()
	h := boot(t, "mi210")
	count(h, 0, 0)
	h.Put(sim.PCI(sim.Address(1), "gpu_busy_percent"), "0")
	h.Log("amdgpu " + sim.Address(0) + ": amdgpu: ring gfx_0.0.0 timeout, signaled seq=1, emitted seq=2")
	r := startRecording(t, h, "source = kernel")
	id := r.submit("--gpus=2 --account=physics --job-name==train")
	h.Put(sim.PCI(sim.Address(0), "mem_info_vram_used"), "8000000000")
	r.await(id, "1 running\nc1 renderD128 busy=0.25 peak=8000000000")
	h.Put(sim.PCI(sim.Address(0), "mem_info_vram_used"), "11534336")
	h.Expect(0, slices.Concat(asNobody, words("srun --chdir=/ --jobid=1 --overlap gresgen usage")),
		"Job 1 (=train) of nobody: running on 2 GPUs")
	count(h, 360, 40)
	h.Log("amdgpu " + sim.Address(0) + ": amdgpu: [gfxhub0] no-retry page fault (src_id:0 ring:0 vmid:3)")
	r.end(id)
	r.expect(id, "1 finished\nc1 renderD128 busy=0.25 peak=8000000000 joules=360 []\nc1 renderD129 busy=0 peak=11534336 joules=40 []")
	text := h.Must(slices.Concat(asNobody, words("gresgen usage 1"))...)
	sim.Match(t, text, "1 of 2 GPUs was idle: renderD129", "--gpus=1", "look for the error in it", "!timed out", "!timeout")

	h.Must(words("srun --gpus=1 true")...)
	h.Must(words("srun true")...)
	h.AwaitOutput("finished", words("gresgen usage --format csv 2")...)
	h.Expect(1, words("gresgen usage 3"), "no record of job 3")
	h.Expect(0, words("gresgen usage --format csv 1"), ",nobody,physics,'=train,finished,")
	sim.Match(t, h.Must(words("gresgen usage --by user")...), "nobody", "root")
	sim.Match(t, h.Must(slices.Concat(asNobody, words("gresgen usage --by user"))...), "nobody", "!root", "400 J")
	sim.Match(t, h.Must(slices.Concat(asNobody, words("gresgen usage"))...), "\n  1 ", "!\n  2 ")
	h.Expect(1, slices.Concat(asNobody, words("gresgen usage 2")), "no record of job 2")
	equal(t, "what another user can read", r.readByAStranger(), "")
}

func TestRecordsOnNVIDIA(t *testing.T) {
	t.Parallel()
	n := sim.Fixtures["a100-mig"]()
	count := func(millijoules int) []sim.NVIDIA {
		for i := range n.NVIDIA {
			n.NVIDIA[i].Values = map[string]int{"millijoules": firstCount + millijoules}
		}
		return n.NVIDIA
	}
	count(0)
	h := bootNVIDIA(t, n)
	r := startRecording(t, h, "")
	ids := []string{r.submit("--gres=gpu:a100:1"), r.submit("--gres=gpu:a100_3g.20gb:1"), r.submit("--gres=gpu:a100_1g.5gb:1")}
	r.await(ids[0], "busy=0.75")
	r.await(ids[2], "peak=0")
	h.Replace(sim.NVMLScript, fmt.Sprint(firstCount), fmt.Sprint(firstCount+500_000))
	r.end(ids...)
	r.expect("1", "1 finished\nc1 nvidia2 busy=0.75 peak=1073741824 joules=500 []")
	sim.Match(t, figures(r.jobs("2 3")), "nvidia-cap13 busy=null peak=0 joules=250 [mig]", "nvidia-cap85 busy=null peak=0 joules=250 [mig]")

	h.Must(words("srun --gres=gpu:a100:1 gresgen usage --output /run/out/json -- sleep 1")...)
	contains(t, figures(parseJobs(t, h.Get("/run/out/json"))), "c1 nvidia2 busy=0.75 peak=1073741824")
	h.Put(sim.NVMLScript, "init -2")
	h.Expect(3, []string{"srun", "--gres=gpu:a100:1", "gresgen", "usage", "--", "sh", "-c", "exit 3"}, "NVML did not answer", "unknown")
}

func TestRecordOnIntel(t *testing.T) {
	t.Parallel()
	h := boot(t, "intel-max")
	put := func(name, value string) { h.Put(sim.PCI(sim.Address(0), name), value) }
	put("hwmon/hwmon1/name", "i915")
	put("hwmon/hwmon1/energy1_input", "1000000")
	put("drm/"+strings.Fields(h.Must("ls", sim.PCI(sim.Address(0), "drm")))[0]+"/gt/gt0/rc6_residency_ms", "5000")
	r := startRecording(t, h, "")
	id := r.submit("--gpus=1")
	put("hwmon/hwmon1/energy1_input", "91000000")
	r.end(id)
	r.expect(id, "1 finished\nc1 renderD130 busy=1 peak=null joules=90 [time-awake]")
}

func TestJobsOnOneGPUDivideItsEnergy(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ name, fixture, settings, request, first, second string }{
		{"partitions", "mi300x-cpx", "", "--gpus=1",
			"renderD128 busy=0.25 peak=500 joules=300 [partition use-of-whole]",
			"renderD129 busy=0.25 peak=0 joules=200 [partition use-of-whole]"},
		{"shards", "mi210", "shards = 2", "--gres=shard:1",
			"renderD128 busy=0.25 peak=11534336 joules=300 [shared]", "renderD128 busy=0.25 peak=11534336 joules=200 [shared]"},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			n := sim.Fixtures[c.fixture]()
			n.AMD, n.XGMI = n.AMD[:1], nil // Slurm would spread the jobs.
			h := sim.Boot(t, n)
			count(h, 0)
			r := startRecording(t, h, "source = kernel\ninterval = 200ms\n"+c.settings)
			r.submit(c.request)
			h.Put("/sys/class/kfd/kfd/proc/1/vram_7002", "500")
			count(h, 100)
			r.submit(c.request + " --account=physics")
			count(h, 500)
			r.await("2", "busy=0.25")
			h.AwaitFile(metricsFile, `gresgen_job_info{account="physics",job_id="2",user="nobody"} 1`)
			if held := regexp.MustCompile(`gpu_job_info.*`+sim.Address(0)).FindAllString(h.Get(metricsFile), -1); len(held) != 2 {
				t.Errorf("the metrics have %q", held)
			}
			r.end("1", "2")
			r.expect("1 2", "2 finished\nc1 "+c.second+"\n1 finished\nc1 "+c.first)
		})
	}
}

// startTwoNodes starts c1, and c2, which sees the same GPUs and usage_dir, but has files and a daemon of its own.
func startTwoNodes(t *testing.T, h *sim.Host, moreSettings string, lines ...string) recording {
	r := prepareRecording(t, h, moreSettings)
	line := h.Must(words("gresgen detect --format node")...) + " NodeAddr=127.0.0.1"
	h.Configure(include, append(lines, line, strings.Replace(line, "c1", "c2", 1)+" Port=17002", prologLine, epilogLine,
		"PrologFlags=Alloc", "DefMemPerCPU=1", "SlurmdPidFile=/run/cluster/spool/pid")...)
	h.Must(words("gresgen apply --wait 0")...)
	h.StartController()
	h.StartSlurmd()
	startDaemon(h)
	r.Put("/run/c2", `hostname c2
		for dir in /run/gresgen /var/lib/gresgen /run/cluster/spool /dev/shm; do mkdir -p $dir; mount -t tmpfs -o mode=755 none $dir; done
		chmod 1777 /dev/shm
		gresgen apply --wait 0
		while :; do gresgen daemon; sleep 1; done &
		exec slurmd -D -N c2`)
	r.Start("/run/c2.log", "unshare", "-mu", "sh", "/run/c2")
	r.AwaitOutput("idle", words("sinfo -h -n c2 -o %T")...)
	return r
}

func TestJobsOnTwoNodes(t *testing.T) {
	t.Parallel()
	h := boot(t, "mi210")
	count(h, 0, 0, 0, 0)
	r := startTwoNodes(t, h, "source = kernel")
	const gpu = " renderD128 busy=0.25 peak=11534336 joules="
	id := r.submit("-N2 --gpus-per-node=1")
	r.await(id, "\nc1"+gpu)
	r.await(id, "\nc2"+gpu)
	count(h, 70)
	r.end(id)
	r.expect(id, "1 finished\nc1"+gpu+"70 []\nc2"+gpu+"70 []")
	sim.Match(t, h.Must(words("gresgen usage --by node")...), "c1 ", "c2 ")

	reports := h.Expect(0, slices.Concat(asNobody,
		words("srun --chdir=/ -N2 -n4 --gpus-per-node=2 gresgen usage --output /run/out/json -- true")))
	if jobs := parseJobs(t, h.Get("/run/out/json")); strings.Count(reports.Err, "Job 2 ") != 2 || len(jobs) != 1 || len(jobs[0].GPUs) != 4 {
		t.Errorf("want a report from each node, and one file with all GPUs:\n%s%s", reports, figures(jobs))
	}

	h.Must(slices.Concat(asNobody, words("sbatch --wait --chdir=/ -o /dev/null --array=5,6 --gpus=1 --wrap=true"))...)
	r.await("3_5", "4 3_5 finished")
	r.await("3_6", "3 3_6 finished")
	sim.Match(t, figures(r.jobs("3")), "3_5", "3_6")
	h.Must(slices.Concat(asNobody, words("srun --chdir=/ -w c1 --gpus=1 true : -w c2 --gpus=2 true"))...)
	r.await("5+1", "6 5+1 finished\nc2 ")
	r.await("5", "5 5+0 finished\nc1 ")
}
