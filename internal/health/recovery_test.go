package health

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/health/phase"
	"github.com/gresgen/gresgen/internal/slurm/scontrol"
	"github.com/gresgen/gresgen/tests/sim"
)

func (r *rig) failReset() {
	r.Log("amdgpu " + sim.Address(1) + ": amdgpu: GPU reset end with ret = -62")
}

func (r *rig) replaceSecondGPU() {
	path := sim.KFD(3, "properties")
	r.Put(path, regexp.MustCompile(`unique_id \d+`).ReplaceAllString(r.Get(path), "unique_id 77"))
}

func says(t *testing.T, report Report, want string) {
	t.Helper()
	if got := fmt.Sprint(report.Action, report.Findings); !strings.Contains(got, want) {
		t.Errorf("no %q in %s", want, got)
	}
}

func TestWhatAWellNodesStateAllows(t *testing.T) {
	for _, c := range []struct {
		states, added string
		rebooted      bool
		want          string
	}{
		{"", " : reboot issued", true, "undrained"},
		{"DOWN", " : Not responding", true, "undrained"},
		{"DOWN", " : reboot issued : reboot timed out", true, "undrained"},
		{"DOWN", " : Not responding", false, "DOWN for another reason"},
		{"DOWN", " : reboot issued : reboot complete", true, "DOWN for another reason"},
		{"FAIL", "", true, "FAIL for another reason"},
		{"REBOOT_REQUESTED", "", false, "stays drained until that is done"},
		{"POWER_DOWN", "", false, "stays drained until that is done"},
		{"NOT_RESPONDING", "", true, "until slurmd has registered"},
		{"INVALID_REG", "", true, "until slurmd has registered"},
		{"", " : RMA 7", true, "will not return the node"},
		{"", " : RMA : reboot issued", true, "will not return the node"},
	} {
		r := newRig(t, mi210(), "")
		r.accept()
		bringBack := r.Hide(sim.PCI(sim.Address(0), ""))
		r.expect(codes.GPULost)
		bringBack()
		if c.rebooted {
			r.reboot(false)
		}
		r.slurm.set(strings.Fields(c.states)...)
		r.slurm.node.Reason += c.added
		says(t, r.Pass(t.Context()), c.want)
		if returned := !r.slurm.node.Is("DRAIN", "DOWN"); returned != (c.want == "undrained") {
			t.Errorf("%+v: the node is %v", c, r.slurm.node)
		}
	}
}

func TestAReturnIsReadBack(t *testing.T) {
	r := newRig(t, mi210(), "")
	r.MaxReturns = 2
	r.failReset()
	r.expect(codes.AMDGPUFatal)
	r.reboot(false)
	r.slurm.deaf = true
	says(t, r.expect(), "the node is still DRAIN")
	r.slurm.deaf, r.slurm.late = false, true
	if report := r.Pass(t.Context()); report.Action.Kind != phase.HasReturned || len(report.History[0].Returns) != 1 {
		t.Errorf("%v, %+v", report.Action, report.History)
	}
}

func TestTheQuietPeriodNeedsRegularPasses(t *testing.T) {
	for gap, wantDrained := range map[time.Duration]bool{20 * time.Minute: false, time.Hour: true} {
		r := newRig(t, mi210(), "")
		now := time.Now()
		r.QuietPeriod, r.Now = time.Hour, func() time.Time { return now }
		r.failReset()
		r.expect(codes.AMDGPUFatal)
		r.reboot(false)
		for range 4 {
			r.expectDrained(true)
			r.Pass(t.Context())
			now = now.Add(gap)
		}
		r.expectDrained(wantDrained)
	}
}

func TestAFailedPassEndsTheQuietPeriod(t *testing.T) {
	r := newRig(t, mi210(), "")
	r.QuietPeriod = time.Hour
	r.failReset()
	r.expect(codes.AMDGPUFatal)
	r.reboot(false)
	before := r.expect().Status
	r.failing.Store("/devices", unix.EIO) // The kernel's log, where the fault showed, can still be read.
	if after := r.Pass(t.Context()).Status; before.Phase != phase.Quiet || after.Phase != phase.Drained {
		t.Errorf("%+v, and then %+v", before, after)
	}
}

func TestWhenAFaultDrains(t *testing.T) {
	admin := func(c *controller) { c.node = scontrol.Node{State: []string{"DRAIN"}, Reason: "fan"} }
	for name, c := range map[string]struct {
		arrange func(*controller)
		gone    bool
		want    string
	}{
		"below the cap":         {func(c *controller) { c.others = 2 }, false, phase.HasDrained},
		"at the cap":            {func(c *controller) { c.others = 3 }, false, phase.Capped},
		"a lost GPU at the cap": {func(c *controller) { c.others = 3 }, true, phase.HasDrained},
		"an admin's drain":      {admin, false, phase.LeftToOther},
		"an admin is quicker":   {func(c *controller) { c.whileCounting = func() { admin(c) } }, false, phase.LeftToOther},
		"an admin sets it down meanwhile": {func(c *controller) {
			c.whileCounting = func() { c.node = scontrol.Node{State: []string{"DOWN"}, Reason: "fan"} }
		}, false, phase.LeftToOther},
		"the count fails":       {func(c *controller) { c.countErr = errLate }, false, phase.HasFailed},
		"the second read fails": {func(c *controller) { c.whileCounting = func() { c.nodeErr = errLate } }, false, phase.HasFailed},
		"a pending reboot": {func(c *controller) {
			c.node = scontrol.Node{State: []string{"MIXED", "REBOOT_REQUESTED"}, Reason: "reboot requested"}
		}, false, phase.HasDrained},
		"a stale reason": {func(c *controller) { c.node.Reason = "fan" }, false, phase.HasDrained},
	} {
		r := newRig(t, mi210(), "")
		r.accept()
		most := 3
		r.MaxDrained = &most
		c.arrange(r.slurm)
		r.failReset()
		if c.gone {
			r.pullLast()
		}
		action := r.Once(t.Context()).Action
		if action.Kind != c.want || strings.HasPrefix(r.slurm.node.Reason, phase.ReasonPrefix) != (c.want == phase.HasDrained) {
			t.Errorf("%s: %v, and the reason %q", name, action, r.slurm.node.Reason)
		}
	}
}

func TestNoReturnUnlessAllowed(t *testing.T) {
	r := newRig(t, mi210(), "")
	r.Undrain = false
	r.failReset()
	r.expect(codes.AMDGPUFatal)
	r.reboot(false)
	r.expect()
	r.expectDrained(true)
}

// The process may die before it learns whether the drain took effect.
func TestTheReasonIsStoredBeforeItIsSent(t *testing.T) {
	r := newRig(t, mi210(), "")
	stored := false
	r.slurm.before = func(_, reason string) {
		s, err := r.loadState()
		stored = err == nil && slices.Contains(s.Life.Drain.Reasons, reason)
	}
	r.failReset()
	r.Once(t.Context())
	if !stored {
		t.Error("the state lacked the reason")
	}
}

func TestASecondFaultJoinsTheReason(t *testing.T) {
	// Only the old reason shows that an admin has rebooted the node with nextstate=DOWN.
	for added, want := range map[string]bool{"": true, " : " + scontrol.RebootComplete: false} {
		r := newRig(t, mi210(), "")
		r.accept()
		r.failReset()
		r.expect(codes.AMDGPUFatal)
		r.slurm.node.Reason += added
		r.pullLast()
		r.expect(codes.GPULost, codes.AMDGPUFatal)
		if reason := r.slurm.node.Reason; strings.Contains(reason, codes.GPULost) != want {
			t.Errorf("with %q added, the reason is %q", added, reason)
		}
	}
}

func TestReturnsCountOncePerGPUAndEndWithIt(t *testing.T) {
	r := newRig(t, mi210(), "")
	r.MaxReturns, r.DrainUncorrectable = 2, true
	r.failReset()
	r.Log("amdgpu " + sim.Address(1) + ": 1 new uncorrectable hardware errors detected in umc block")
	r.Once(t.Context())
	r.reboot(false)
	if history := r.expect().History; len(history) != 1 || len(history[0].Faults) != 2 || len(history[0].Returns) != 1 {
		t.Errorf("want two faults and one return: %+v", history)
	}
	r.replaceSecondGPU()
	r.failReset()
	r.expect(codes.AMDGPUFatal)
	if strings.Contains(r.slurm.node.Reason, "; returned ") {
		t.Errorf("the old GPU's return counts against the new one: %s", r.slurm.node.Reason)
	}
}

func TestTwoReturnsAndNoMore(t *testing.T) {
	for _, stateless := range []bool{false, true} {
		r := newRig(t, mi210(), "")
		now := time.Now()
		r.Reboot, r.MaxReturns, r.Now = true, 2, func() time.Time { return now }
		cycle := func(wantReboots int, wantDrained bool) {
			t.Helper()
			now = now.Add(24 * time.Hour)
			r.failReset()
			r.expect(codes.AMDGPUFatal)
			r.expect(codes.AMDGPUFatal)
			r.reboot(false)
			if stateless {
				r.loseState()
			}
			r.expect()
			r.expectDrained(wantDrained)
			if r.slurm.reboots != wantReboots {
				t.Fatalf("stateless %t: %d reboots, want %d", stateless, r.slurm.reboots, wantReboots)
			}
		}
		cycle(1, false)
		now = now.Add(7 * 24 * time.Hour) // That one no longer counts.
		cycle(2, false)
		cycle(3, false)
		cycle(3, true)
		now = now.Add(30 * 24 * time.Hour)
		says(t, r.expect(), "keeps failing")
		if !strings.Contains(r.slurm.node.Reason, "keeps failing") {
			t.Error(r.slurm.node.Reason)
		}
		r.accept()
		r.expect()
		cycle(4, false)
	}
}

func TestWhichFaultsGetAReboot(t *testing.T) {
	for name, c := range map[string]struct {
		spoil func(*rig)
		want  int
	}{
		"a lost GPU": {(*rig).pullLast, 1},
		"a worn GPU": {func(r *rig) { r.Log("amdgpu " + sim.Address(1) + ": RAS records:9 exceed threshold:8") }, 0},
		"a port":     {func(r *rig) { r.Put(sim.Port("mlx5_0", "state"), "1: DOWN") }, 0},
		"a worn GPU and a failed reset": {func(r *rig) {
			r.Log("amdgpu " + sim.Address(0) + ": RAS records:9 exceed threshold:8")
			r.failReset()
		}, 0},
		"powering down": {func(r *rig) { r.pullLast(); r.slurm.set("POWER_DOWN") }, 0},
		"no undrain":    {func(r *rig) { r.pullLast(); r.Undrain = false }, 0},
		"an admin's node": {func(r *rig) {
			r.pullLast()
			r.slurm.node = scontrol.Node{State: []string{"DRAIN"}, Reason: "fan"}
		}, 0},
	} {
		r := newRig(t, withCard(mi210()), "Gres=gpu:4")
		r.accept()
		r.Reboot, r.DrainNetwork, r.slurm.noReboots = true, true, true
		c.spoil(r)
		r.Once(t.Context())
		r.slurm.noReboots = false // The request is made again.
		// The fault outlasts the reboot, and so does not get another.
		for range 2 {
			r.Once(t.Context())
			r.reboot(false)
			r.loseState()
			c.spoil(r)
		}
		r.Once(t.Context())
		r.expectDrained(true)
		if r.slurm.reboots != c.want {
			t.Errorf("%s: %d reboots, want %d", name, r.slurm.reboots, c.want)
		}
	}
}

func TestHistory(t *testing.T) {
	r := newRig(t, mi210(), "")
	r.Drain = false
	for range maxPastFaults + 3 {
		r.failReset()
		r.expect(codes.AMDGPUFatal)
		r.restart()
		r.expect(codes.AMDGPUFatal)
		if got := r.Pass(t.Context()).History; len(got) != 1 || len(got[0].Faults) > maxPastFaults {
			t.Fatalf("%+v", got)
		}
		r.reboot(false)
	}
	r.replaceSecondGPU()
	r.failReset()
	r.expect(codes.AMDGPUFatal)
	history := r.expect(codes.AMDGPUFatal).History
	if len(history) != 2 || len(history[0].Faults) != maxPastFaults || len(history[1].Faults) != 1 ||
		!strings.Contains(history.Text(), "(id 000000000000004d):\n") {
		t.Errorf("a new GPU has a history of its own:\n%s", history.Text())
	}
}

func TestTheSitesTest(t *testing.T) {
	r := newRig(t, mi210(), "")
	dir := t.TempDir()
	r.ReturnTest = dir + "/test"
	script := func(body string) {
		if err := os.WriteFile(r.ReturnTest, []byte("#!/bin/sh\necho >>"+dir+"/runs\n"+body), 0o755); err != nil {
			t.Fatal(err)
		}
	}
	expect := func(runs int, want string) {
		t.Helper()
		says(t, r.Once(t.Context()), want)
		if got, _ := os.ReadFile(dir + "/runs"); len(got) != runs {
			t.Errorf("%d runs, want %d", len(got), runs)
		}
	}
	script("echo bad memory; exit 3")
	expect(0, "")
	r.failReset()
	expect(0, "drained")
	r.reboot(false)
	r.slurm.set("MIXED")
	expect(0, "waits for the node's jobs")
	r.slurm.unset("MIXED")
	expect(1, "exit status 3: bad memory")
	r.restart()
	expect(1, "exit status 3")

	script("sleep 600")
	r.reboot(false)
	expect(1, "exit status 3")
	r.accept()
	r.ReturnTestTimeout = time.Nanosecond
	expect(1, "more than return_test_timeout")

	// A daemon goes on with its passes, and stops the test when an admin returns the node.
	r.ReturnTestTimeout, r.Interval = time.Hour, time.Second
	if got := r.accept().Forgiven; !strings.Contains(fmt.Sprint(got), "return_test failed") {
		t.Error(got)
	}
	says(t, r.Pass(t.Context()), "return_test is running")
	r.restart()
	says(t, r.Pass(t.Context()), "return_test is running")
	test, drained := r.test, r.slurm.node
	r.slurm.node = scontrol.Node{}
	says(t, r.Pass(t.Context()), "already back in service")
	<-test.done

	r.slurm.node, r.Interval = drained, 0
	r.loseState()
	script("")
	says(t, r.Once(t.Context()), "returned the node")
}

func TestAcceptSaysWhatItForgives(t *testing.T) {
	r := newRig(t, mi210(), "")
	r.DrainUncorrectable, r.UncorrectableLimit = true, 3
	logError := func() {
		r.Log("amdgpu " + sim.Address(0) + ": 1 new uncorrectable hardware errors detected in umc block")
	}
	r.apply()
	logError()
	logError()
	r.failReset()
	bringBack := r.Hide(sim.PCI(sim.Address(3), ""))
	got := r.accept()
	if fmt.Sprint(got.Forgiven) != "["+sim.Address(0)+": the kernel has logged: uncorrectable errors "+
		sim.Address(1)+": the kernel has logged: a reset of the GPU failed]" || len(got.Standing) != 1 {
		t.Errorf("%+v", got)
	}
	bringBack()
	logError()
	logError()
	r.expect()
	logError()
	r.expect(codes.ECCLogged)
}

// A daemon whose disk was full must not undo what `accept` has written since.
func TestUnsavedStateYieldsToNewer(t *testing.T) {
	r := newRig(t, mi210(), "")
	r.failReset()
	r.expect(codes.AMDGPUFatal)
	r.unsaved, _ = r.loadState()
	r.accept()
	r.expect()
}

func TestLinesAboutCardsThatSlurmDoesNotGet(t *testing.T) {
	const other = "0000:0e:00.0"
	for _, c := range []struct {
		card       sim.Function
		gres, line string
		want       []string
	}{
		{sim.Function{Vendor: 0x1002, Device: 0x164e}, "Gres=gpu:4", "amdgpu " + other + ": Fatal error during GPU init", nil},
		{sim.Function{Vendor: 0x8086, Device: 0xa780}, "", "i915 " + other + ": [drm] *ERROR* Failed to reset chip", nil},
		{sim.Function{Vendor: 0x1002, Device: 0x740f}, "Gres=gpu:4", "amdgpu " + other + ": Fatal error during GPU init", nil},
		{sim.Function{Vendor: 0x1002, Device: 0x740f}, "Gres=gpu:5", "amdgpu " + other + ": Fatal error during GPU init",
			[]string{codes.NoDriver, codes.AMDGPUFatal}},
		{sim.Function{Vendor: 0x1a03}, "Gres=gpu:4", "NVRM: nvGpuOpsReportFatalError: uvm encountered global fatal error 0x60", nil},
	} {
		n := mi210()
		c.card.PCI, c.card.Class = other, 0x030000
		n.Other = append(n.Other, c.card)
		r := newRig(t, n, c.gres)
		r.Log(c.line)
		says(t, r.expect(c.want...), "the kernel has logged")
	}
}
