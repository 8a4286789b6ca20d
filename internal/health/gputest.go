package health

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/hardware/dl"
	"github.com/gresgen/gresgen/internal/hardware/gpuruntime"
	"github.com/gresgen/gresgen/internal/wording"
)

// Runtime tests a node's GPUs through CUDA or HIP.
type Runtime interface {
	IsInstalled(*gres.Node) bool
	// Test returns findings, of which an error keeps the node out.
	Test(context.Context, *gres.Node, gpuruntime.Patience) []gres.Finding
}

type realRuntime struct{}

func (realRuntime) IsInstalled(n *gres.Node) bool {
	has := func(vendor gres.Vendor) bool {
		return slices.ContainsFunc(n.GPUs, func(g gres.GPU) bool { return g.Vendor == vendor })
	}
	return has(gres.NVIDIA) && len(dl.FindCUDA("").Found) > 0 || has(gres.AMD) && len(dl.FindHIP("").Found) > 0
}

func (realRuntime) Test(ctx context.Context, n *gres.Node, patience gpuruntime.Patience) []gres.Finding {
	return gpuruntime.TestNode(ctx, n, patience)
}

func (m *Monitor) runtime() Runtime {
	if m.Runtime == nil {
		return realRuntime{}
	}
	return m.Runtime
}

// hasRuntime spares a node without one the wait for its jobs. A search that blocks, as on a network file system, counts as none.
func (m *Monitor) hasRuntime(n *gres.Node) bool {
	const patience = 2 * time.Second
	if m.runtimeSearch == nil {
		found, runtime := make(chan bool, 1), m.runtime()
		m.runtimeSearch = found
		go func() { found <- runtime.IsInstalled(n) }()
	}
	select {
	case isInstalled := <-m.runtimeSearch:
		m.runtimeSearch = nil
		return isInstalled
	case <-time.After(patience):
		return false
	}
}

// patience is generous, as a false hang keeps a node out. Without persistence mode, eight GPUs take up to 30 s to start.
func (m *Monitor) patience() gpuruntime.Patience {
	if m.Interval > 0 {
		return gpuruntime.Patience{Start: 2 * time.Minute, Copy: 2 * time.Minute}
	}
	// HealthCheckProgram's script ends a check after 50 s, and NHC's after 20. A hang has to show before that, or it goes unseen.
	return gpuruntime.Patience{Start: 40 * time.Second, Copy: 12 * time.Second}
}

func runGPUTest(ctx context.Context, runtime Runtime, n *gres.Node, rules Rules, patience gpuruntime.Patience) (result testResult) {
	// A limit that the site has chosen for a quick test of its own would make a slow start look like a hang.
	if rules.ReturnTest == "" {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, rules.ReturnTestTimeout)
		defer cancel()
	}
	findings := runtime.Test(ctx, n, patience)
	for _, f := range findings {
		if f.Severity == gres.Warning {
			f.Message = "the last GPU test found: " + f.Message
			f.Remedy = strings.TrimPrefix(f.Remedy+"; `gresgen accept` clears this warning", "; ")
			result.warnings = append(result.warnings, f)
		}
	}
	if failures := ErrorsOf(findings); len(failures) > 0 {
		first := failures[0]
		result.failure, result.device = first.Summary()+labelled("; ", first.Remedy), first.Device
		if len(failures) > 1 {
			result.failure += "; and " + wording.Count(len(failures)-1, "more failure")
		}
	}
	return result
}
