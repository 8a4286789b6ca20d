package signal

import (
	"context"
	"slices"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/hardware/detect"
)

// leftovers looks again at the GPUs on which the epilog has found something that a job left. See [Blame].
type leftovers struct {
	// free holds the addresses of those that are free again.
	free map[string]bool
}

func (*leftovers) Faults() map[string]Nature {
	return map[string]Nature{codes.ProcessLeft: external, codes.MemoryLeft: software}
}

func (l *leftovers) Read(ctx context.Context, p *Pass) {
	l.free = map[string]bool{}
	for _, f := range p.Standing {
		if f.Code != codes.ProcessLeft && f.Code != codes.MemoryLeft {
			continue
		}
		uses, err := detect.ReadUse(ctx, p.Machine, p.Result, gres.At(p.Node.GPUs, f.Device))
		inUse := func(use detect.Use) bool {
			return use.Err != nil || p.Known.Blamed[f.Device].Leftovers(p.Processes, use) != nil
		}
		l.free[f.Device] = err == nil && !slices.ContainsFunc(uses, inUse)
	}
}

// Judge finds nothing: only the epilog knows that a job has ended, and so that a GPU should be free.
func (*leftovers) Judge(*Pass) {}

func (l *leftovers) WhyNotOver(p *Pass, f Fault) string {
	return p.eachGPU(f, func(v detect.Vitals) string {
		if !l.free[v.PCI] {
			return "the GPU is still in use"
		}
		return ""
	})
}
