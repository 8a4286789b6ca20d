package health

import (
	"context"
	"slices"
	"time"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/health/phase"
	"github.com/gresgen/gresgen/internal/health/signal"
)

// drainPatience is all that the state's lock and the controller may add to a prolog that has found a fault.
// The packaged script stops a prolog after 30 s, and the job has yet to be turned away.
const drainPatience = 10 * time.Second

// CheckBeforeJob looks for faults, and drains as the rules allow. It also returns the fault for which the job must not start, or nil.
// That follows from the node's evidence alone, so neither a slow controller nor a held lock lets the job in.
func (m *Monitor) CheckBeforeJob(ctx context.Context, v *JobView) (Report, *gres.Finding) {
	s, _ := m.loadState() // A damaged state is treated as an empty one.
	o := v.seen
	r := m.untilSure(func() Report {
		if o == nil {
			o = m.observe(ctx)
		}
		m.judge(ctx, o, s)
		r := m.report(o)
		m.confirm(&r)
		o = nil
		return r
	})
	faults := ErrorsOf(r.Findings)
	if len(faults) == 0 && !s.owesDrain() {
		return r, nil
	}
	ctx, cancel := context.WithTimeout(ctx, drainPatience)
	defer cancel()
	r.Action = m.checkAroundJob(ctx, nil, nil, signal.Blame{}).Action
	if r.Action.Kind == phase.Capped { // Such a fault on many nodes at once is the site's to judge, and its GPUs may well work.
		faults = slices.DeleteFunc(faults, func(f gres.Finding) bool { return codes.Table[f.Code].Class == codes.Optional })
	}
	if i := slices.IndexFunc(faults, v.IsHitBy); i >= 0 && m.Drain {
		return r, &faults[i]
	}
	return r, nil
}

// IsHitBy reports whether a fault concerns the job.
func (v *JobView) IsHitBy(f gres.Finding) bool {
	ofNode := f.Device == "" && f.Code != codes.GPUCount
	ofSomeGPU := f.Code == codes.GPUCount || codes.Table[f.Code].Class == codes.Failure ||
		gres.At(v.Node.All(), f.Device) != nil && v.SeveralTypes
	return gres.At(v.Given, f.Device) != nil || ofNode || v.Unsure && ofSomeGPU
}

// Unowned returns, by address, the memory on the job's GPUs that belongs to no process, such as a display's. The epilog allows for it.
func (m *Monitor) Unowned(ctx context.Context, v *JobView) map[string]int {
	whole := slices.DeleteFunc(v.Present(), func(g gres.GPU) bool { return g.MIG != nil || g.Mode() != "SPX" })
	uses, _ := m.readUse(ctx, v.seen, whole) // If the processes cannot be read, no memory is excused.
	bytes := map[string]int{}
	for _, use := range uses {
		bytes[use.GPU.PCI] = use.Unowned()
	}
	return bytes
}
