package health

import (
	"context"
	"fmt"
	"testing"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/hardware/detect"
	"github.com/gresgen/gresgen/internal/health/phase"
	"github.com/gresgen/gresgen/tests/sim"
)

type runtimeStandIn struct {
	isInstalled bool
	findings    []gres.Finding
	runs        int
}

func (r *runtimeStandIn) IsInstalled(*gres.Node) bool { return r.isInstalled }

func (r *runtimeStandIn) Test(context.Context, *gres.Node) []gres.Finding {
	r.runs++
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
