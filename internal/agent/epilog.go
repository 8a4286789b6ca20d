package agent

import (
	"context"
	"slices"
	"time"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/hardware/process"
	"github.com/gresgen/gresgen/internal/health"
	"github.com/gresgen/gresgen/internal/health/phase"
	"github.com/gresgen/gresgen/internal/health/signal"
	"github.com/gresgen/gresgen/internal/job/usage/record"
	"github.com/gresgen/gresgen/internal/node/jobs"
)

// Outcome is what an epilog has found, and done about it.
type Outcome struct {
	Node     string
	Findings []gres.Finding
	Action   phase.Outcome
}

// storePatience is how long an epilog waits for its record to be stored, so that the user finds it at once.
const storePatience = time.Second

// Epilog ends a job's record, waits for what the job has left on its GPUs, and checks the node before the next job starts.
func (s Script) Epilog(ctx context.Context) (Outcome, error) {
	if s.Get("SLURM_JOB_GPUS") == "" {
		return Outcome{}, nil
	}
	view, lookErr := s.Monitor.LookAtJob(ctx, s.Env)
	s.completeGPUs(ctx, view)

	scriptStart, _ := s.ScriptStart() // 0 is unknown.
	job, err := s.Recorder.End(ctx, s.describe(view), s.Sensor.ReadAtEdge(ctx, edgePatience, view.Present(), &view.Result), scriptStart)
	if err != nil {
		s.Log.Warn(cannotRecord, err)
	}
	var storing *record.Storing
	if job != nil {
		storing = s.Recorder.StartStoring(job.Key())
	}

	leftovers, report, err := s.Monitor.CheckAfterJob(ctx, view, s.blame(job, view))
	faults := health.ErrorsOf(report.Findings)
	if job != nil {
		all := slices.Concat(health.ErrorsOf(leftovers), faults)
		own := slices.DeleteFunc(all, func(f gres.Finding) bool { return !view.IsHitBy(f) })
		s.finishRecord(ctx, *job, own, storing)
	}

	outcome := Outcome{Node: view.Node.Name, Findings: leftovers}
	if s.Monitor.Drain || gres.HasError(leftovers) {
		outcome.Findings, outcome.Action = slices.Concat(leftovers, faults), report.Action
	}
	switch {
	case lookErr != nil:
		return outcome, lookErr
	case gres.HasError(outcome.Findings):
		return outcome, nil
	}
	return outcome, err
}

// completeGPUs adds the GPUs that the environment does not name, and those that have gone during the job.
func (s Script) completeGPUs(ctx context.Context, view *health.JobView) {
	begun, isOpen := s.Recorder.Open(s.jobID())
	if view.SeveralTypes && (!isOpen || begun.MayHaveMore) {
		_, _ = askForGPUs(ctx, s.Controller, s.jobID(), view) // Without an answer, the record has the GPUs that are known.
	} else if isOpen && !begun.MayHaveMore && begun.GPUs[0].PCI != "" {
		view.GiveSame(begun.GPUs)
	}
}

// blame tells the job's processes and memory from others'. job is nil if the registry lacks it.
func (s Script) blame(job *jobs.Job, view *health.JobView) signal.Blame {
	blame := signal.Blame{ID: s.jobID(), SLUID: s.Get("SLURM_JOB_SLUID"), Shared: view.Shared}
	if job != nil && !job.NoProlog {
		blame.Started, blame.Before = uint64(job.OpenedAt*process.TicksPerSecond), job.UnownedBefore
	} else if seconds := s.Number("SLURM_JOB_START_TIME"); seconds > 0 {
		blame.Started = process.Ticks(time.Unix(int64(seconds), 0))
	}
	return blame
}

// finishRecord adds the faults that have hit the job, and waits briefly until the record is stored.
func (s Script) finishRecord(ctx context.Context, job jobs.Job, faults []gres.Finding, storing *record.Storing) {
	err := s.Recorder.Checked(ctx, job.Key(), faults)
	if len(faults) > 0 {
		storing = s.Recorder.StartStoring("")
	}
	if err == nil && !job.NoProlog { // Without a prolog, there is no record until the controller has answered.
		err = storing.Await(storePatience)
	}
	if err != nil {
		s.Log.Warn(cannotRecord, err)
	}
}
