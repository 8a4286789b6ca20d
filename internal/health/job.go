package health

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/hardware/detect"
	"github.com/gresgen/gresgen/internal/health/phase"
	"github.com/gresgen/gresgen/internal/health/signal"
	"github.com/gresgen/gresgen/internal/node/inspect"
	"github.com/gresgen/gresgen/internal/node/listed"
	"github.com/gresgen/gresgen/internal/node/stored"
	"github.com/gresgen/gresgen/internal/slurm/jobenv"
	"github.com/gresgen/gresgen/slurmconf"
)

// JobView is one look at the node, for a job that starts or ends.
type JobView struct {
	detect.Result
	// Err is set if the hardware could not be read in full.
	Err error
	// Given are the job's GPUs, whether they are there or not. Unsure is set if it may have more.
	Given  []gres.GPU
	Unsure bool
	// SeveralTypes is set if Slurm has more than one type of GPU on the node. It then tells a prolog only of the job's last type.
	SeveralTypes bool
	// Shared is set if the node has shards or mps, through which jobs share a GPU.
	Shared bool

	byIndex listed.GPUs
	seen    *observation
}

// LookAtJob finds the node's GPUs, and those of them that the environment of a prolog or an epilog names.
func (m *Monitor) LookAtJob(ctx context.Context, env jobenv.Env) (*JobView, error) {
	m.backoff.wanted = true
	o := m.observe(ctx)
	v := &JobView{Result: o.Result, Err: o.Err, Shared: o.sharesGPUs(), seen: o}
	indexes, err := env.Given()
	if err != nil {
		return v, inspect.InputError{Err: fmt.Errorf("SLURM_JOB_GPUS: %w", err)}
	}
	accepted, _ := m.Accepted(&m.accepted) // Judging reports a record that cannot be read.
	if accepted != nil && !stored.IsFor(accepted, o.Node) {
		accepted = nil
	}
	view, candidates := inspect.View{Result: o.Result, Site: o.site}, o.Node.All()
	// Slurm still counts a GPU that has gone since it started, and only a stored node tells which that was.
	if earlier := cmp.Or(o.InUse, accepted); earlier != nil && len(earlier.GPUs) > len(o.Node.GPUs) {
		named := *earlier
		named.Name = o.Node.Name
		view.Node, candidates = &named, slices.Concat(candidates, earlier.GPUs)
	}
	records, err := listed.Records(env, view, "", m.RunDir)
	v.byIndex = listed.Number(candidates, records)
	v.SeveralTypes = slices.ContainsFunc(records, func(r slurmconf.Record) bool { return r.Type != records[0].Type }) ||
		slices.ContainsFunc(view.Node.GPUs, func(g gres.GPU) bool { return g.DefaultType() != view.Node.GPUs[0].DefaultType() })
	v.Give(indexes)
	return v, err
}

// Give sets the job's GPUs by Slurm's indexes.
func (v *JobView) Give(indexes []int) {
	v.Given = nil
	for _, index := range indexes {
		if g, found := v.byIndex[index]; found {
			v.Given = append(v.Given, g)
		}
	}
	v.Unsure = len(v.Given) < len(indexes)
}

// GiveSame sets the job's GPUs to those with the same device files as some others, or to those themselves if they have gone.
func (v *JobView) GiveSame(gpus []gres.GPU) {
	v.Given, v.Unsure = slices.Clone(gpus), false
	all := v.Node.All()
	for i, g := range gpus {
		if now := slices.IndexFunc(all, func(other gres.GPU) bool { return slices.Equal(other.Files, g.Files) }); now >= 0 {
			v.Given[i] = all[now]
		}
	}
}

// Present returns those of the job's GPUs that are there.
func (v *JobView) Present() []gres.GPU {
	all := v.Node.All()
	return slices.DeleteFunc(slices.Clone(v.Given), func(g gres.GPU) bool { return jobenv.Count(all, g) == 0 })
}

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
		return m.act(ctx, o, func(a *actor, e *phase.Evidence) {
			e.OnlyDrains = true
			for _, f := range leftovers {
				a.state.Blamed[f.Device], e.Faults = blame, append(e.Faults, f)
			}
		})
	})
}
