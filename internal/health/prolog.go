package health

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/hardware/process"
	"github.com/gresgen/gresgen/internal/health/signal"
	"github.com/gresgen/gresgen/internal/node/render"
	"github.com/gresgen/gresgen/internal/node/stored"
	"github.com/gresgen/gresgen/internal/slurm/jobenv"
	"github.com/gresgen/gresgen/internal/wording"
)

// Arrival is what the prolog has done about a job.
type Arrival struct {
	JobView
	// Refusal says why the job must not run here, or is "".
	Refusal string
	// Requeued is set if the refused job is back in the queue. Otherwise the prolog has to fail it.
	Requeued bool
}

// requeueDelay gives the controller's order to end the job time to reach slurmd, which would otherwise start the script.
var requeueDelay = time.Second

// Prolog notes a job's GPUs and checks the node. It keeps the job off a GPU for which the node is out of service.
func (m *Monitor) Prolog(ctx context.Context, env jobenv.Env) (Arrival, error) {
	var arrival Arrival
	started := time.Now()
	arrival.Report = m.checkAroundJob(ctx, nil, nil, signal.Blame{})
	o := arrival.seen
	gpus, unknown, err := m.jobsGPUs(env, o)
	if err != nil {
		return arrival, err
	}
	id := env.Get("SLURM_JOB_ID")
	if f, isHit := faultOn(arrival.Findings, gpus, unknown); isHit && slices.Contains([]string{Drained, Held, Left}, arrival.Action.Kind) {
		arrival.Refusal = wording.Printable(fmt.Sprintf("gresgen: job %s was not started, because its GPU on %s has failed: %s",
			id, o.Node.Name, f.Summary()))
		arrival.Requeued = m.Controller.Requeue(ctx, id) == nil
		if arrival.Requeued {
			time.Sleep(requeueDelay)
		} else {
			_ = m.Controller.Tell(ctx, id, arrival.Refusal) // The node's log has it too.
		}
		return arrival, nil
	}
	if o.Blind() {
		return arrival, o.Err
	}
	arrival.Hardware, arrival.GPUs = o.Result, o.present(gpus)
	arrival.Job = stored.Job{
		ID: id, SLUID: env.Get("SLURM_JOB_SLUID"), User: env.Get("SLURM_JOB_USER"), Account: env.Get("SLURM_JOB_ACCOUNT"),
		Started: process.Ticks(started), Shared: o.sharesGPUs(), UnownedBefore: m.unowned(ctx, o, arrival.GPUs),
	}
	for _, g := range arrival.GPUs {
		arrival.Job.GPUs = append(arrival.Job.GPUs, render.FileName(g))
	}
	err = m.RunDir.NoteJob(arrival.Job)
	arrival.Jobs = m.jobs.Read(m.RunDir)
	return arrival, err
}

// faultOn returns a confirmed fault that hits a job with these GPUs. unknown means that one more cannot be identified.
func faultOn(findings []gres.Finding, gpus []gres.GPU, unknown bool) (gres.Finding, bool) {
	for _, f := range errorsOf(findings) {
		ofNode := f.Device == "" && f.Code != codes.GPUCount
		isLoss := f.Code == codes.GPUCount || codes.Table[f.Code].Class == codes.Failure
		if gres.At(gpus, f.Device) != nil || ofNode || unknown && isLoss {
			return f, true
		}
	}
	return gres.Finding{}, false
}

// unowned returns, by address, the memory that is in use and belongs to no process, such as a display's. The epilog allows for it.
func (m *Monitor) unowned(ctx context.Context, o *observation, gpus []gres.GPU) map[string]int {
	whole := slices.DeleteFunc(slices.Clone(gpus), func(g gres.GPU) bool { return g.MIG != nil || g.Mode() != "SPX" })
	uses, _ := m.readUse(ctx, o, whole) // If the processes cannot be read, no memory is excused.
	bytes := map[string]int{}
	for _, use := range uses {
		bytes[use.GPU.PCI] = use.Unowned()
	}
	return bytes
}
