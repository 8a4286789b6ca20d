package health

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/hardware/detect"
	"github.com/gresgen/gresgen/internal/health/signal"
	"github.com/gresgen/gresgen/internal/node/inspect"
	"github.com/gresgen/gresgen/internal/node/listed"
	"github.com/gresgen/gresgen/internal/node/stored"
	"github.com/gresgen/gresgen/internal/slurm/jobenv"
)

// JobView is what a prolog or an epilog has found.
type JobView struct {
	Report
	// Job is the prolog's note.
	Job stored.Job
	// Hardware is the detection, and GPUs those of the job that are there.
	Hardware detect.Result
	GPUs     []gres.GPU
}

// jobsGPUs returns the GPUs that the environment of a prolog or an epilog names, whether they are there or not.
// unknown is set if one of them cannot be identified.
func (m *Monitor) jobsGPUs(env jobenv.Env, o *observation) (gpus []gres.GPU, unknown bool, err error) {
	indexes, err := env.Given()
	if err != nil {
		return nil, false, inspect.InputError{Err: fmt.Errorf("SLURM_JOB_GPUS: %w", err)}
	}
	view, candidates := inspect.View{Result: o.Result, Site: o.site}, o.Node.All()
	// Slurm still counts a GPU that has gone since it started, and only a stored node tells which that was.
	if earlier := cmp.Or(o.InUse, o.Accepted); earlier != nil && len(earlier.GPUs) > len(o.Node.GPUs) {
		named := *earlier
		named.Name = o.Node.Name
		view.Node, candidates = &named, slices.Concat(candidates, earlier.GPUs)
	}
	records, err := listed.Records(env, view, "", m.RunDir)
	devices := listed.Number(candidates, records)
	for _, index := range indexes {
		if g, found := devices[index]; found {
			gpus = append(gpus, g)
		}
	}
	return gpus, len(gpus) < len(indexes), err
}

// present filters the GPUs down to those that detection has found.
func (o *observation) present(gpus []gres.GPU) []gres.GPU {
	all := o.Node.All()
	return slices.DeleteFunc(slices.Clone(gpus), func(g gres.GPU) bool { return jobenv.Count(all, g) == 0 })
}

// sharesGPUs reports whether the node has shards or mps, through which jobs share a GPU.
func (o *observation) sharesGPUs() bool {
	inUse := cmp.Or(o.InUse, &gres.Node{})
	resources := slices.Concat(cmp.Or(o.site.Declared, inUse.Declared, &gres.Declared{}).Gres, inUse.Slurm.Gres)
	return slices.ContainsFunc(resources, func(r gres.Resource) bool { return r.Name == "shard" || r.Name == "mps" })
}

func (m *Monitor) readUse(ctx context.Context, o *observation, gpus []gres.GPU) ([]detect.Use, error) {
	ctx, cancel := context.WithTimeout(ctx, m.Timeout)
	defer cancel()
	return detect.ReadUse(ctx, m.Machine, o.Result, gpus)
}

// checkAroundJob is a pass that may drain the node, and never returns it. first is the observation to start with.
// leftovers are faults that are confirmed already.
func (m *Monitor) checkAroundJob(ctx context.Context, first *observation, leftovers []gres.Finding, blame signal.Blame) Report {
	return m.untilSure(func() Report {
		o := first
		if o == nil {
			o = m.observe(ctx)
		}
		first = nil
		return m.act(ctx, o, func(a *actor, r *Report, confirmed []gres.Finding) {
			for _, f := range leftovers {
				a.state.Blamed[f.Device] = blame
			}
			if faults := slices.Concat(confirmed, leftovers); len(faults) > 0 {
				r.Action = a.drain(ctx, faults)
			}
		})
	})
}
