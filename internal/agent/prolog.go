package agent

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/hardware/detect"
	"github.com/gresgen/gresgen/internal/health"
	"github.com/gresgen/gresgen/internal/health/phase"
	"github.com/gresgen/gresgen/internal/slurm/scontrol"
	"github.com/gresgen/gresgen/internal/wording"
)

// RefusedError means that the prolog has to fail, to keep its job off a dead GPU.
type RefusedError struct{ Why string }

func (e RefusedError) Error() string { return e.Why }

// Prolog keeps a job off a GPU that has failed, and otherwise begins its record.
func (s Script) Prolog(ctx context.Context) error {
	if s.Get("SLURM_JOB_GPUS") == "" {
		return nil
	}
	view, lookErr := s.Monitor.LookAtJob(ctx, s.Env)
	if view.SeveralTypes {
		_, _ = askForGPUs(ctx, s.Controller, s.jobID(), view) // Without an answer, the epilog asks again.
	}

	report, fault := s.Monitor.CheckBeforeJob(ctx, view)
	if gres.HasError(report.Findings) {
		s.Log.Findings(report.Findings...)
		s.Log.Warn(report.Action.Detail)
	}
	switch {
	case fault != nil:
		return s.turnAway(ctx, report, *fault)
	case lookErr != nil:
		return lookErr
	case errors.Is(view.Err, detect.ErrBlind):
		return view.Err
	case len(view.Given) == 0 || s.hasBegun(ctx):
		return nil
	}

	job := s.describe(view)
	job.UnownedBefore = s.Monitor.Unowned(ctx, view)
	if err := s.Recorder.Begin(ctx, job, s.Sensor.ReadAtEdge(ctx, edgePatience, view.Present(), &view.Result)); err != nil {
		s.Log.Warn(cannotRecord, err)
		return nil
	}
	s.Recorder.StartStoring("")
	return nil
}

// hasBegun reports whether a prolog has run for this run already, as when both Slurm and a site's script call ours.
func (s Script) hasBegun(ctx context.Context) bool {
	earlier, isOpen := s.Recorder.Open(s.jobID())
	if !isOpen {
		return false
	}
	said, err := s.Controller.Job(ctx, earlier.ID)
	return err == nil && earlier.IsRun(said) && !said.Start.After(earlier.Opened)
}

// orderDelay gives the controller's order to end a job the time to reach slurmd, which would otherwise start it.
var orderDelay = time.Second

// turnAway sends the job back to the queue or, if it cannot go there, ends it.
func (s Script) turnAway(ctx context.Context, report health.Report, fault gres.Finding) error {
	why := wording.Printable(fmt.Sprintf("job %s was not started, because its GPU on %s has failed: %s",
		s.jobID(), report.Node.Name, fault.Summary()))
	if err := s.Recorder.Refuse(ctx, s.jobID()); err != nil {
		s.Log.Warn(cannotRecord, err)
	}

	job, err := s.Controller.Job(ctx, s.jobID())
	if err != nil {
		job, err = s.Controller.Job(ctx, s.jobID()) // A controller that is busy often answers the second time.
	}
	if err != nil { // The id may be that of a whole array, so only Slurm itself can act on it.
		return RefusedError{why + "; " + err.Error()}
	}
	if job.Waits() || job.HasEnded() || job.State == scontrol.Completing { // A requeue would bring a cancelled job back.
		s.Log.Warn(why, "; it is leaving already")
		time.Sleep(orderDelay)
		return nil
	}

	err = s.Controller.Requeue(ctx, job)
	if err == nil {
		s.Log.Warn(why, "; it is back in the queue")
		time.Sleep(orderDelay)
		return nil
	}
	if !errors.Is(err, scontrol.ErrNotRequeueable) { // The requeue may yet take effect, so the job must not be cancelled.
		return RefusedError{why + "; " + err.Error()}
	}

	_ = s.Controller.Tell(ctx, job, "gresgen: "+why) // The node's log has it too.
	isOut := slices.Contains([]string{phase.HasDrained, phase.AlreadyDrained, phase.LeftToOther}, report.Action.Kind)
	if err := s.Controller.Cancel(ctx, job); err != nil || isOut {
		return RefusedError{why}
	}
	// Slurm would drain the node for a prolog that fails, with a reason that gresgen cannot take back.
	s.Log.Warn(why, "; it is cancelled")
	time.Sleep(orderDelay)
	return nil
}
