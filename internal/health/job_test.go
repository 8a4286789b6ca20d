package health

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/hardware/detect"
	"github.com/gresgen/gresgen/internal/hardware/sysfs"
	"github.com/gresgen/gresgen/internal/health/phase"
	"github.com/gresgen/gresgen/internal/health/signal"
	"github.com/gresgen/gresgen/internal/slurm/jobenv"
	"github.com/gresgen/gresgen/internal/slurm/scontrol"
	"github.com/gresgen/gresgen/tests/sim"
)

func (r *rig) lookAtJob(ctx context.Context, gpus string) *JobView {
	view, err := r.LookAtJob(ctx, jobenv.NoVariables.With(map[string]string{"SLURM_JOB_GPUS": gpus}))
	if err != nil {
		r.t.Fatal(err)
	}
	return view
}

// afterJob checks the node after job 6. Its report starts with the leftovers.
func (r *rig) afterJob(ctx context.Context, gpus string, blame signal.Blame) (Report, error) {
	view := r.lookAtJob(ctx, gpus)
	blame.ID, blame.Shared = "6", view.Shared
	left, report, err := r.CheckAfterJob(ctx, view, blame)
	report.Findings = slices.Concat(left, ErrorsOf(report.Findings))
	return report, err
}

// silent is a controller that answers no question about a node.
type silent struct{ *controller }

func (silent) Node(context.Context, string) (scontrol.Node, error) {
	return scontrol.Node{}, errors.New("no answer")
}

func TestPrologKeepsJobsOffDeadGPUs(t *testing.T) {
	for name, c := range map[string]struct {
		spoil   func(*rig)
		gpus    string
		refused bool
	}{
		"a well node":            {func(*rig) {}, "0,1", false},
		"its own GPU":            {(*rig).failReset, "0,1", true},
		"another GPU":            {(*rig).failReset, "2,3", false},
		"its GPU is gone":        {(*rig).pullLast, "3", true},
		"another is gone":        {(*rig).pullLast, "0-2", false},
		"gone, without hook":     {func(r *rig) { r.pullLast(); r.Remove("/run/gresgen") }, "3", true},
		"drained earlier":        {func(r *rig) { r.failReset(); r.Once(t.Context()) }, "1", true},
		"drained by an admin":    {func(r *rig) { r.failReset(); r.slurm.set("DRAIN"); r.slurm.note("fan") }, "1", true},
		"draining is off":        {func(r *rig) { r.failReset(); r.Drain = false }, "1", false},
		"draining is capped":     {func(r *rig) { r.failReset(); r.slurm.others, r.slurm.othersSince = 10, time.Now() }, "1", true},
		"a silent controller":    {func(r *rig) { r.failReset(); r.Controller = silent{r.slurm} }, "1", true},
		"silent, for a well GPU": {func(r *rig) { r.failReset(); r.Controller = silent{r.slurm} }, "2", false},
	} {
		r := newRig(t, mi210(), "Gres=gpu:4")
		r.apply()
		c.spoil(r)
		if report, fault := r.CheckBeforeJob(t.Context(), r.lookAtJob(t.Context(), c.gpus)); (fault != nil) != c.refused {
			t.Errorf("%s: refused for %v, after %v", name, fault, report.Action)
		}
	}
}

func TestEpilogDrainsForAFaultThatTheJobMet(t *testing.T) {
	r := newRig(t, mi210(), "Gres=gpu:4")
	r.failReset()
	report, err := r.afterJob(t.Context(), "1", signal.Blame{})
	if err != nil || report.Action.Kind != phase.HasDrained || !gres.HasError(report.Findings) {
		t.Errorf("%v, %v", err, report.Action)
	}
}

func TestWhichFaultsHitAJob(t *testing.T) {
	own, other := gres.GPU{PCI: sim.Address(0)}, gres.GPU{PCI: sim.Address(1)}
	for _, c := range []struct {
		code, device string
		unsure, want bool
	}{
		{codes.KernelFatal, "", false, true}, {codes.GPUCount, "", false, false}, {codes.GPUCount, "", true, true},
		{codes.Xid, own.PCI, false, true}, {codes.Xid, other.PCI, false, false}, {codes.Xid, other.PCI, true, true},
	} {
		view := JobView{Result: detect.Result{Node: &gres.Node{GPUs: []gres.GPU{own, other}}}, Given: []gres.GPU{own},
			SeveralTypes: true, Unsure: c.unsure}
		if got := view.IsHitBy(gres.Finding{Code: c.code, Device: c.device}); got != c.want {
			t.Errorf("%+v: got %t", c, got)
		}
	}
}

func TestEpilogAllowsForWhatThePrologSaw(t *testing.T) {
	r := newRig(t, mi210(), "Gres=gpu:4")
	r.Put(sim.PCI(sim.Address(0), "mem_info_vram_used"), fmt.Sprint(8<<30))
	before := r.Unowned(t.Context(), r.lookAtJob(t.Context(), "0"))
	if report, err := r.afterJob(t.Context(), "0", signal.Blame{Before: before}); err != nil || len(report.Findings) > 0 {
		t.Error(report.Findings, err)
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
		blame := signal.Blame{SLUID: "sOURS", Started: 5000, Before: map[string]int{sim.Address(0): c.before}}
		view, err := r.afterJob(t.Context(), "0", blame)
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
		{"gpu:4", true, phase.HasDrained},
		{"gpu:4", false, phase.WouldDrain},
		{"gpu:4,mps:400", true, ""}, // It may be another job's.
	} {
		r := newRig(t, mi210(), "Gres="+c.declared)
		r.Drain = c.drain
		r.Put(sim.PCI(sim.Address(0), "mem_info_vram_used"), fmt.Sprint(45<<30))
		if view, err := r.afterJob(t.Context(), "0", signal.Blame{}); err != nil || view.Action.Kind != c.want {
			t.Errorf("%+v: %v, %v", c, view.Action, err)
		}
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

// If neither the registry nor the environment has the job's start, it comes from the controller.
func TestEpilogLearnsWhenTheJobStarted(t *testing.T) {
	now := time.Now()
	for name, c := range map[string]struct {
		job    scontrol.Job
		blamed bool
	}{
		"from the controller": {job: scontrol.Job{ID: "6", Start: now, End: now}},
		"after a requeue":     {job: scontrol.Job{ID: "6", Start: now}, blamed: true},
		"not at all":          {blamed: true},
	} {
		r := newRig(t, mi210(), "")
		r.Process(1, "agent", 0, "")
		r.Put("/sys/class/kfd/kfd/proc/1/vram_7002", "1000")
		r.slurm.job = c.job
		if view, err := r.afterJob(t.Context(), "0", signal.Blame{}); err != nil || (len(view.Findings) > 0) != c.blamed {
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
		if view, err := r.afterJob(t.Context(), "0", signal.Blame{}); err != nil || len(view.Findings) > 0 {
			t.Error(view.Findings, err)
		}
	})
}

func TestEpilogOnlyWarnsOfMemoryThatIsStillFalling(t *testing.T) {
	r := newRig(t, mi210(), "")
	gib := 1 << 20
	r.Config.Machine.Files.FS, r.EpilogWait = falling{r, &gib}, time.Second
	synctest.Test(t, func(t *testing.T) {
		view, err := r.afterJob(t.Context(), "0", signal.Blame{})
		if err != nil || gres.HasError(view.Findings) {
			t.Error(view.Findings, err)
		}
		says(t, view, "still being freed")
	})
	r.expectDrained(false)
}

func TestALeftoverOutlastsASlowController(t *testing.T) {
	for name, next := range map[string]func(*rig){
		"the daemon":      func(r *rig) { r.Pass(t.Context()) },
		"the next prolog": func(r *rig) { r.CheckBeforeJob(t.Context(), r.lookAtJob(t.Context(), "1")) },
	} {
		r := newRig(t, mi210(), "Gres=gpu:4")
		r.Put(sim.PCI(sim.Address(0), "mem_info_vram_used"), fmt.Sprint(45<<30))
		r.slurm.nodeErr = errLate
		if report, _ := r.afterJob(t.Context(), "0", signal.Blame{}); report.Action.Kind != phase.HasFailed {
			t.Error(report.Action)
		}
		r.slurm.nodeErr = nil
		r.restart()
		next(r)
		if !strings.HasPrefix(r.slurm.node.Reason, "gresgen: memory-left") {
			t.Errorf("after %s, the reason is %q", name, r.slurm.node.Reason)
		}
	}
}
