package health

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/hardware/detect"
	"github.com/gresgen/gresgen/internal/hardware/gpuruntime"
	"github.com/gresgen/gresgen/internal/health/phase"
	"github.com/gresgen/gresgen/tests/sim"
)

type runtimeStandIn struct {
	isInstalled bool
	findings    []gres.Finding
	runs        int
	// copyTakes is how long its slowest call pretends to take.
	copyTakes time.Duration
}

func (r *runtimeStandIn) IsInstalled(*gres.Node) bool { return r.isInstalled }

func (r *runtimeStandIn) Test(_ context.Context, _ *gres.Node, patience gpuruntime.Patience) []gres.Finding {
	r.runs++
	if r.copyTakes > patience.Copy {
		return []gres.Finding{{Severity: gres.Error, Code: codes.RuntimeFailed, Message: "it hung"}}
	}
	return r.findings
}

func TestTheGPUTest(t *testing.T) {
	finds := func(severity gres.Severity) func(*rig, *runtimeStandIn) {
		return func(_ *rig, s *runtimeStandIn) {
			s.findings = []gres.Finding{{Severity: severity, Code: codes.RuntimeFailed, Device: sim.Address(2), Message: "odd bytes"}}
		}
	}
	for name, c := range map[string]struct {
		arrange func(*rig, *runtimeStandIn)
		runs    int
		want    phase.Phase
		says    string
	}{
		"it passes":       {func(*rig, *runtimeStandIn) {}, 1, phase.InService, "returned the node"},
		"it fails":        {finds(gres.Error), 1, phase.Barred, "the GPU test failed: " + sim.Address(2) + ": odd bytes"},
		"it warns":        {finds(gres.Warning), 1, phase.InService, "the last GPU test found: odd bytes"},
		"beside a job":    {func(r *rig, _ *runtimeStandIn) { r.slurm.set("MIXED") }, 0, phase.Quiet, "waits for the node's jobs"},
		"no runtime":      {func(r *rig, s *runtimeStandIn) { r.slurm.set("MIXED"); s.isInstalled = false }, 0, phase.InService, ""},
		"source = kernel": {func(r *rig, _ *runtimeStandIn) { r.Options.Source = detect.Kernel }, 0, phase.InService, ""},
		"a slow copy":     {func(_ *rig, s *runtimeStandIn) { s.copyTakes = 5 * time.Second }, 1, phase.InService, "returned the node"},
		"a hang, within NHC's time": {func(_ *rig, s *runtimeStandIn) { s.copyTakes = 15 * time.Second }, 1, phase.Barred,
			"the GPU test failed: it hung"},
		"a slow copy in the daemon": {func(r *rig, s *runtimeStandIn) { r.Interval, s.copyTakes = time.Second, time.Minute }, 1,
			phase.InService, "returned the node"},
		"before the site's": {func(r *rig, _ *runtimeStandIn) { r.ReturnTest = "/bin/false" }, 1, phase.Barred,
			"return_test failed"},
	} {
		r, _ := withNVML(t, sim.Fixtures["a100"]())
		standIn := &runtimeStandIn{isInstalled: true}
		r.Runtime = standIn
		r.Log("NVRM: Xid (PCI:0000:30:00): 79")
		r.expect(codes.Xid)
		r.reboot(false)
		r.loseState()
		c.arrange(r, standIn)
		report := r.Once(t.Context())
		if standIn.runs != c.runs || report.Status.Phase != c.want {
			t.Errorf("%s: %d runs, and %+v", name, standIn.runs, report.Status)
		}
		says(t, report, c.says)
		if name == "it fails" {
			sim.Match(t, fmt.Sprint(report.History), sim.Address(2), "odd bytes")
		}
	}
}
