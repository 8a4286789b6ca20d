package health

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/hardware/detect"
	"github.com/gresgen/gresgen/internal/hardware/sysfs"
	"github.com/gresgen/gresgen/internal/health/signal"
	"github.com/gresgen/gresgen/internal/node/stored"
	"github.com/gresgen/gresgen/internal/slurm/jobenv"
	"github.com/gresgen/gresgen/internal/slurm/scontrol"
	"github.com/gresgen/gresgen/tests/sim"
)

func jobEnv(gpus string, more ...string) jobenv.Env {
	variables := map[string]string{"SLURM_JOB_ID": "6", "SLURM_JOB_GPUS": gpus}
	for pair := range slices.Chunk(more, 2) {
		variables[pair[0]] = pair[1]
	}
	return jobenv.NoVariables.With(variables)
}

func TestPrologKeepsJobsOffDeadGPUs(t *testing.T) {
	requeueDelay = 0
	for name, c := range map[string]struct {
		spoil       func(*rig)
		gpus        string
		requeueable bool
		want        string
	}{
		"a well node":         {func(*rig) {}, "0,1", true, "runs"},
		"its own GPU":         {(*rig).failReset, "0,1", true, "requeued"},
		"under srun":          {(*rig).failReset, "1", false, "fails"},
		"another GPU":         {(*rig).failReset, "2,3", true, "runs"},
		"its GPU is gone":     {(*rig).pullLast, "3", true, "requeued"},
		"another is gone":     {(*rig).pullLast, "0-2", true, "runs"},
		"gone, without hook":  {func(r *rig) { r.pullLast(); r.Remove("/run/gresgen") }, "3", true, "requeued"},
		"drained earlier":     {func(r *rig) { r.failReset(); r.Once(t.Context()) }, "1", true, "requeued"},
		"drained by an admin": {func(r *rig) { r.failReset(); r.slurm.set("DRAIN"); r.slurm.note("fan") }, "1", true, "requeued"},
		"draining is off":     {func(r *rig) { r.failReset(); r.Drain = false }, "1", true, "runs"},
		"draining is capped":  {func(r *rig) { r.failReset(); r.MaxDrained, r.slurm.others = 1, 1 }, "1", true, "runs"},
	} {
		r := newRig(t, mi210(), "Gres=gpu:4")
		r.apply()
		r.slurm.requeueable = c.requeueable
		c.spoil(r)
		arrival, err := r.Prolog(t.Context(), jobEnv(c.gpus))
		got := "runs"
		if arrival.Requeued && r.slurm.requeued == "6" {
			got = "requeued"
		} else if arrival.Refusal != "" && r.slurm.told == arrival.Refusal {
			got = "fails"
		}
		if err != nil || got != c.want || (len(arrival.Jobs) == 1) != (got == "runs") {
			t.Errorf("%s: the job %s, %v, %v; want that it %s", name, got, err, arrival.Jobs, c.want)
		}
	}
}

func TestEpilogDrainsForAFaultThatTheJobMet(t *testing.T) {
	r := newRig(t, mi210(), "Gres=gpu:4")
	r.failReset()
	view, err := r.Epilog(t.Context(), jobEnv("1"), nil)
	if err != nil || view.Action.Kind != Drained || !gres.HasError(view.Findings) {
		t.Errorf("%v, %v", err, view.Action)
	}
}

func TestEpilogsBlame(t *testing.T) {
	const (
		job, sluid = "0::/system.slice/slurmstepd.scope/job_%d/step_0/user/task_0", "0::/system.slice/slurmstepd.scope/%s/step_0/user"
		older      = 10 // A simulated process starts as many seconds after the boot as its pid says, and the job starts at 50.
		younger    = 90
		gib        = 1 << 30
		ownService = "0::/system.slice/slurmd@c1.service"
	)
	ours := fmt.Sprintf(sluid, "sOURS")
	type holder struct {
		pid          int
		name, cgroup string
		parent       int
	}
	for name, c := range map[string]struct {
		holder
		inUse, before int
		shared        bool
		want          string
	}{
		"nothing":                    {},
		"the job's":                  {holder: holder{younger, "app", fmt.Sprintf(job, 6), 1}, shared: true, want: codes.ProcessLeft},
		"the job's, under any name":  {holder: holder{younger, "Xorg", fmt.Sprintf(job, 6), 1}, want: codes.ProcessLeft},
		"another job's":              {holder: holder{younger, "app", fmt.Sprintf(job, 7), 1}},
		"the job's, on 26.05":        {holder: holder{younger, "app", ours, 1}, shared: true, want: codes.ProcessLeft},
		"another job's, on 26.05":    {holder: holder{younger, "app", fmt.Sprintf(sluid, "sOTHER"), 1}},
		"escaped":                    {holder: holder{younger, "Xorg", "0::/user.slice/user@7.service/x", 1}, want: codes.ProcessLeft},
		"without cgroups":            {holder: holder{younger, "app", "0::/system.slice/slurmd.service", 1}, want: codes.ProcessLeft},
		"without cgroups, on shards": {holder: holder{younger, "app", "", 1}, shared: true},
		"older than the job":         {holder: holder{older, "agent", "", 1}},
		"a restarted service":        {holder: holder{younger, "agent", "0::/system.slice/agent.service", 1}},
		"gone":                       {holder: holder{pid: younger}, want: codes.ProcessLeft},
		"gone, on shards":            {holder: holder{pid: younger}, shared: true},
		"in the epilog's service":    {holder: holder{younger, "app", ownService, 1}, want: codes.ProcessLeft},
		"a service's overhead":       {holder: holder{older, "agent", "", 1}, inUse: 4 * gib},
		"stranded memory":            {inUse: 45 * gib, want: codes.MemoryLeft},
		"stranded beside a service":  {holder: holder{older, "agent", "", 1}, inUse: 45 * gib, want: codes.MemoryLeft},
		"a service's own memory":     {holder: holder{older, "agent", "", 1}, inUse: 3 * gib},
		"in use before the job":      {inUse: 8 * gib, before: 8 * gib},
		"memory on a shared GPU":     {inUse: 45 * gib, shared: true},
	} {
		r := newRig(t, mi210(), map[bool]string{false: "Gres=gpu:4", true: "Gres=gpu:4,shard:8"}[c.shared])
		r.Put(sim.PCI(sim.Address(0), "mem_info_vram_used"), fmt.Sprint(c.inUse))
		r.Put("/proc/self/cgroup", ownService)
		held := fmt.Sprint("/sys/class/kfd/kfd/proc/", c.pid)
		if c.pid != 0 {
			r.Put(held+"/vram_7002", fmt.Sprint(2*gib))
		}
		if c.name != "" {
			r.Process(c.pid, c.name, c.parent, "SLURM_JOB_ID=7")
			r.Put(fmt.Sprint("/proc/", c.pid, "/cgroup"), c.cgroup)
		}
		note := stored.Job{ID: "6", Started: 5000, UnownedBefore: map[string]int{sim.Address(0): c.before}}
		if err := r.RunDir.NoteJob(note); err != nil {
			t.Fatal(err)
		}
		view, err := r.Epilog(t.Context(), jobEnv("0", "SLURM_JOB_SLUID", "sOURS"), nil)
		if got := append(view.Findings, gres.Finding{})[0].Code; err != nil || got != c.want {
			t.Errorf("%s: %v, %v; want %q", name, view.Findings, err, c.want)
		}
		r.expect()
		r.expectDrained(c.want != "")
		r.Put(sim.PCI(sim.Address(0), "mem_info_vram_used"), "0")
		r.Remove(held)
		r.expect()
		r.expectDrained(false)
	}
}

func TestWhatTheEpilogDoesAboutStrandedMemory(t *testing.T) {
	for _, c := range []struct {
		declared string
		drain    bool
		want     string
	}{
		{"gpu:4", true, Drained},
		{"gpu:4", false, WouldDrain},
		{"gpu:4,mps:400", true, ""}, // It may be another job's.
	} {
		r := newRig(t, mi210(), "Gres="+c.declared)
		r.Drain = c.drain
		r.Put(sim.PCI(sim.Address(0), "mem_info_vram_used"), fmt.Sprint(45<<30))
		if view, err := r.Epilog(t.Context(), jobEnv("0"), nil); err != nil || view.Action.Kind != c.want {
			t.Errorf("%+v: %v, %v", c, view.Action, err)
		}
	}
}

func TestAFaultOfTheWholeNodeHitsEveryJob(t *testing.T) {
	gpus := []gres.GPU{{PCI: sim.Address(0)}}
	for code, want := range map[string]bool{codes.KernelFatal: true, codes.GPUCount: false} {
		if _, got := faultOn([]gres.Finding{{Severity: gres.Error, Code: code}}, gpus, false); got != want {
			t.Errorf("%s hits the job: %t, want %t", code, got, want)
		}
	}
}

func TestEpilogAllowsForWhatThePrologSaw(t *testing.T) {
	r := newRig(t, mi210(), "Gres=gpu:4")
	r.Put(sim.PCI(sim.Address(0), "mem_info_vram_used"), fmt.Sprint(8<<30))
	if _, err := r.Prolog(t.Context(), jobEnv("0")); err != nil {
		t.Fatal(err)
	}
	if view, err := r.Epilog(t.Context(), jobEnv("0"), nil); err != nil || len(view.Findings) > 0 {
		t.Error(view.Findings, err)
	}
}

// Only root's processes are believed to be what they are called.
func TestNamesCountOnlyForRoot(t *testing.T) {
	r := newRig(t, mi210(), "")
	r.Process(10, "nvidia-cuda-mps", 1, "")
	r.Process(90, "nvidia-cuda-mps", 10, "")
	r.Process(91, "Xorg", 1, "")
	blamed := func(pid int, started uint64) bool {
		use := detect.Use{GPU: gres.GPU{Files: []string{"/dev/nvidia0"}}, Processes: map[int]int{pid: 1}}
		return signal.Blame{ID: "6", Started: started}.Leftovers(r.Processes, use) != nil
	}
	if os.Geteuid() == 0 {
		if blamed(90, 5000) || blamed(91, 0) {
			t.Error("an MPS server below root's control daemon, or root's Xorg, is blamed")
		}
		if err := errors.Join(os.Chown(r.Root+"/proc/10", 7, 7), os.Chown(r.Root+"/proc/91", 7, 7)); err != nil {
			t.Fatal(err)
		}
	}
	if !blamed(90, 5000) || !blamed(91, 0) {
		t.Error("a user's process passes for a service")
	}
}

// Without the prolog's note, the job's start comes from the environment, or else from the controller.
func TestEpilogLearnsWhenTheJobStarted(t *testing.T) {
	now := time.Now()
	for name, c := range map[string]struct {
		job       scontrol.Job
		variables []string
		blamed    bool
	}{
		"from the controller":  {job: scontrol.Job{ID: "6", Started: now}},
		"from the environment": {variables: []string{"SLURM_JOB_START_TIME", fmt.Sprint(now.Unix())}},
		"not at all":           {blamed: true},
	} {
		r := newRig(t, mi210(), "")
		r.Process(1, "agent", 0, "")
		r.Put("/sys/class/kfd/kfd/proc/1/vram_7002", "1000")
		r.slurm.job = c.job
		if view, err := r.Epilog(t.Context(), jobEnv("0", c.variables...), nil); err != nil || (len(view.Findings) > 0) != c.blamed {
			t.Errorf("%s: %v, %v", name, view.Findings, err)
		}
	}
}

// falling frees 8 GiB between any two looks at the first GPU.
type falling struct {
	*rig
	gib *int
}

func (f falling) Read(kind sysfs.Kind, path string) (string, error) {
	if path != sim.PCI(sim.Address(0), "mem_info_vram_used") {
		return f.rig.Read(kind, path)
	}
	*f.gib = max(*f.gib-8, 0)
	return fmt.Sprint(*f.gib << 30), nil
}

func TestEpilogWaitsWhileMemoryFalls(t *testing.T) {
	r := newRig(t, mi210(), "")
	gib := 64
	r.Config.Machine.Files.FS, r.EpilogWait = falling{r, &gib}, 200*time.Millisecond
	synctest.Test(t, func(t *testing.T) {
		if view, err := r.Epilog(t.Context(), jobEnv("0"), nil); err != nil || len(view.Findings) > 0 {
			t.Error(view.Findings, err)
		}
	})
}

func TestEpilogOnlyWarnsOfMemoryThatIsStillFalling(t *testing.T) {
	r := newRig(t, mi210(), "")
	gib := 1 << 20
	r.Config.Machine.Files.FS, r.EpilogWait = falling{r, &gib}, time.Second
	synctest.Test(t, func(t *testing.T) {
		view, err := r.Epilog(t.Context(), jobEnv("0"), nil)
		if err != nil || gres.HasError(view.Findings) {
			t.Error(view.Findings, err)
		}
		says(t, view.Report, "still being freed")
	})
	r.expectDrained(false)
}
