package agent

import (
	"context"
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/health"
	"github.com/gresgen/gresgen/internal/health/phase"
	"github.com/gresgen/gresgen/internal/job/usage/record"
	"github.com/gresgen/gresgen/internal/node/stored"
	"github.com/gresgen/gresgen/internal/slurm/jobenv"
	"github.com/gresgen/gresgen/internal/slurm/scontrol"
)

// controller notes what it is told to do.
type controller struct {
	Controller
	job                           scontrol.Job
	jobErr, requeueErr, cancelErr error
	did                           []string
}

func (c *controller) Job(context.Context, string) (scontrol.Job, error) { return c.job, c.jobErr }

func (c *controller) Requeue(_ context.Context, job scontrol.Job) error {
	c.did = append(c.did, "requeue "+job.Target())
	return c.requeueErr
}

func (c *controller) Cancel(_ context.Context, job scontrol.Job) error {
	c.did = append(c.did, "cancel "+job.Target())
	return c.cancelErr
}

func (c *controller) Tell(context.Context, scontrol.Job, string) error {
	c.did = append(c.did, "tell")
	return nil
}

func TestTurningAJobAway(t *testing.T) {
	orderDelay = 0
	silence, srun := errors.New("no answer"), scontrol.ErrNotRequeueable
	plain := scontrol.Job{ID: "6", State: "RUNNING"}
	for name, c := range map[string]struct {
		controller
		action, want string
	}{
		"a batch job":           {controller{job: plain}, phase.HasDrained, "requeue 6"},
		"an array's last task":  {controller{job: scontrol.Job{ID: "6", Alias: "6_2", State: "RUNNING"}}, phase.HasDrained, "requeue 6_2"},
		"a part of a job":       {controller{job: scontrol.Job{ID: "6", Alias: "5+1", State: "RUNNING"}}, phase.HasDrained, "requeue 5"},
		"a cancelled job":       {controller{job: scontrol.Job{ID: "6", State: "COMPLETING"}}, phase.HasDrained, ""},
		"an unknown job":        {controller{jobErr: silence}, phase.HasDrained, "fail"},
		"a requeue times out":   {controller{job: plain, requeueErr: silence}, phase.HasDrained, "requeue 6, fail"},
		"srun":                  {controller{job: plain, requeueErr: srun}, phase.HasDrained, "requeue 6, tell, cancel 6, fail"},
		"srun, without a drain": {controller{job: plain, requeueErr: srun}, phase.HasFailed, "requeue 6, tell, cancel 6"},
		"srun, and nothing works": {controller{job: plain, requeueErr: srun, cancelErr: silence}, phase.HasFailed,
			"requeue 6, tell, cancel 6, fail"},
	} {
		script := Script{
			Task:       jobenv.Task{Env: jobenv.NoVariables.With(map[string]string{"SLURM_JOB_ID": "6"})},
			Recorder:   record.New(record.Config{RunDir: stored.Dir(t.TempDir())}),
			Controller: &c.controller, Log: plainLog(io.Discard),
		}
		report := health.Report{Node: &gres.Node{Name: "c1"}, Action: phase.Outcome{Kind: c.action}}
		if err := script.turnAway(t.Context(), report, gres.Finding{}); errors.As(err, &RefusedError{}) {
			c.did = append(c.did, "fail")
		}
		if got := strings.Join(c.did, ", "); got != c.want {
			t.Errorf("%s: %q, want %q", name, got, c.want)
		}
	}
}
