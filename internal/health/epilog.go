package health

import (
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/hardware/detect"
	"github.com/gresgen/gresgen/internal/hardware/process"
	"github.com/gresgen/gresgen/internal/health/signal"
	"github.com/gresgen/gresgen/internal/slurm/jobenv"
)

// fallingPatience bounds the wait for memory that is still being freed. The packaged script stops the epilog after 50 s.
const fallingPatience = 35 * time.Second

// Epilog waits for a finished job's processes and memory to leave its GPUs.
// If they do not, or if the job has met a fault, it drains as the rules allow, so that the next job does not start.
// ended, if not nil, is called with the job's GPUs as soon as they are known.
func (m *Monitor) Epilog(ctx context.Context, env jobenv.Env, ended func(JobView)) (JobView, error) {
	id := env.Get("SLURM_JOB_ID")
	view := JobView{Job: m.RunDir.ForgetJob(id)}
	m.rest.wanted = true
	o := m.observe(ctx)
	gpus, _, err := m.jobsGPUs(env, o)
	view.Node, view.Hardware, view.GPUs = o.Node, o.Result, o.present(gpus)
	if ended != nil {
		ended(view)
	}
	if err != nil {
		return view, err
	}
	blame := signal.Blame{ID: id, SLUID: env.Get("SLURM_JOB_SLUID"), Started: view.Job.Started, Shared: o.sharesGPUs(),
		Before: view.Job.UnownedBefore}
	if seconds := env.Number("SLURM_JOB_START_TIME"); blame.Started == 0 && seconds > 0 {
		blame.Started = process.Ticks(time.Unix(int64(seconds), 0))
	}
	var left []gres.Finding
	if o.Err == nil {
		o, left, err = m.awaitRelease(ctx, o, view.GPUs, &blame)
	}
	leftovers := errorsOf(left)
	// A GPU that hangs fails the reads above, and then the kernel's log matters most.
	if m.Drain || len(leftovers) > 0 {
		view.Report = m.checkAroundJob(ctx, o, leftovers, blame)
	}
	view.Findings = slices.Concat(left, errorsOf(view.Findings))
	if gres.HasError(view.Findings) {
		return view, nil
	}
	return view, errors.Join(err, o.Err)
}

// awaitRelease polls until the job has left nothing on its GPUs, or nothing has been freed for EpilogWait.
// It returns its last observation.
func (m *Monitor) awaitRelease(ctx context.Context, o *observation, gpus []gres.GPU,
	blame *signal.Blame) (*observation, []gres.Finding, error) {
	const step = 64 << 20 // Less than this is noise.
	began := time.Now()
	lastFall, least, asked := began, math.MaxInt, false
	for {
		uses, err := m.readUse(ctx, o, gpus)
		findings, bytes := m.leftovers(uses, *blame)
		if err != nil || !gres.HasError(findings) {
			return o, findings, err
		}
		if !asked {
			asked = true
			if m.completeBlame(ctx, blame) {
				continue
			}
		}
		if bytes < least-step {
			lastFall, least = time.Now(), bytes
		}
		switch {
		case time.Since(lastFall) >= m.EpilogWait:
			return o, findings, nil
		case time.Since(began) >= max(fallingPatience, m.EpilogWait):
			return o, stillFalling(findings), nil
		}
		time.Sleep(min(200*time.Millisecond, m.EpilogWait))
		o = m.observe(ctx)
		if o.Err != nil {
			return o, nil, nil
		}
	}
}

// completeBlame asks the controller for the job's start, which older releases do not tell an epilog. It reports whether it learnt that.
func (m *Monitor) completeBlame(ctx context.Context, blame *signal.Blame) bool {
	if blame.Started != 0 {
		return false
	}
	job, err := m.Controller.Job(ctx, blame.ID)
	if err != nil || job.Started.IsZero() {
		return false
	}
	blame.Started = process.Ticks(job.Started)
	return true
}

// leftovers also returns all the bytes that are in use.
func (m *Monitor) leftovers(uses []detect.Use, blame signal.Blame) (findings []gres.Finding, bytes int) {
	for _, use := range uses {
		findings = append(findings, blame.Leftovers(m.Processes, use)...)
		if use.Err != nil {
			findings = append(findings, gres.Finding{Severity: gres.Warning, Code: codes.Unreadable, Device: use.GPU.PCI,
				Message: "cannot read which processes still use the GPU: " + use.Err.Error()})
		}
		bytes += use.Unowned()
		for _, held := range use.Processes {
			bytes += held
		}
	}
	return findings, bytes
}

func stillFalling(findings []gres.Finding) []gres.Finding {
	for i, f := range findings {
		if f.Severity == gres.Error {
			findings[i].Severity, findings[i].Remedy = gres.Warning, ""
			findings[i].Message = f.Message + ", but the memory is still being freed"
		}
	}
	return findings
}
