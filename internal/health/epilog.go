package health

import (
	"context"
	"errors"
	"math"
	"time"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/hardware/detect"
	"github.com/gresgen/gresgen/internal/hardware/process"
	"github.com/gresgen/gresgen/internal/health/signal"
)

// maxWaitForMemoryRelease bounds the wait for memory that is still being freed. The packaged script stops the epilog after 50 s.
const maxWaitForMemoryRelease = 35 * time.Second

// CheckAfterJob waits for a finished job's processes and memory to leave its GPUs, and returns what stays.
// It then checks the node, and drains as the rules allow, so that the next job does not start.
func (m *Monitor) CheckAfterJob(ctx context.Context, v *JobView, blame signal.Blame) (left []gres.Finding, r Report, err error) {
	o := v.seen
	if o.Err == nil {
		o, left, err = m.awaitRelease(ctx, o, v.Present(), &blame)
	}
	// A GPU that hangs fails the reads above, and then the kernel's log matters most.
	r = m.checkAroundJob(ctx, o, ErrorsOf(left), blame)
	return left, r, errors.Join(err, o.Err)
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
		case time.Since(began) >= max(maxWaitForMemoryRelease, m.EpilogWait):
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
	if err != nil || job.Start.IsZero() || job.End.IsZero() || job.End.After(time.Now()) { // A requeued job has the times of its next run.
		return false
	}
	blame.Started = process.Ticks(job.Start)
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
