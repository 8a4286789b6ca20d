package agent

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/gresgen/gresgen/internal/config"
	"github.com/gresgen/gresgen/internal/health"
	"github.com/gresgen/gresgen/internal/job/usage"
	"github.com/gresgen/gresgen/internal/job/usage/record"
	"github.com/gresgen/gresgen/internal/node/jobs"
	"github.com/gresgen/gresgen/internal/slurm/jobenv"
)

// sampler follows the node's jobs for the daemon. It runs beside the health passes, so that neither waits for the other.
type sampler struct {
	recorder *record.Recorder
	sensor   *usage.Sensor
	// monitor only looks, to find the GPUs of a job that has come without a prolog.
	monitor    *health.Monitor
	controller Controller
	log        Log

	stores record.Schedule
	// watched is the NVIDIA GPUs of the last sample.
	watched []string
	// hasTrouble is whether the last that was logged is a trouble.
	hasTrouble bool
}

// startSampler returns a function that stops the sampler.
func startSampler(ctx context.Context, s *config.Settings, log Log) context.CancelFunc {
	ctx, stop := context.WithCancel(ctx)
	go (&sampler{recorder: s.Recorder(), sensor: s.Sensor(), monitor: s.Monitor(), controller: s.Slurm.Controller(), log: log}).run(ctx)
	return stop
}

func (s *sampler) run(ctx context.Context) {
	defer s.sensor.Close()
	changes, step := s.recorder.Changes(ctx), s.recorder.Interval
	for next := time.NewTimer(0); ; {
		select {
		case <-ctx.Done():
			return
		case <-next.C:
			step = s.sample(ctx, step)
			next.Reset(step)
		case <-changes:
			if !slices.Equal(s.recorder.HeldByNVIDIAJobs(), s.watched) {
				s.sample(ctx, 0)
			}
		}
	}
}

// sample returns the time to the next.
func (s *sampler) sample(ctx context.Context, step time.Duration) time.Duration {
	sample, err := s.recorder.Sample(ctx, s.sensor, step)
	s.watched = sample.OfNVIDIA
	for _, past := range sample.Unannounced {
		err = errors.Join(err, s.beginWithoutProlog(ctx, past))
	}
	err = errors.Join(err, s.stores.Run(s.recorder, sample))
	if ctx.Err() == nil {
		s.logTrouble(err)
	}
	return sample.NextStep
}

// beginWithoutProlog does for a job what its prolog would have done to its record. If it fails, the epilog makes one without samples.
func (s *sampler) beginWithoutProlog(ctx context.Context, past jobs.PastRun) error {
	view, err := s.monitor.LookAtJob(ctx, jobenv.NoVariables)
	if err != nil {
		return err
	}
	said, err := askForGPUs(ctx, s.controller, past.ID, view)
	if err != nil || len(view.Given) == 0 || said.Start.Equal(past.SlurmStart) {
		return nil
	}
	job := jobs.Job{ID: past.ID, Node: view.Node.Name, UID: said.UID, User: said.User, GPUs: view.Given, Shared: view.Shared}
	return s.recorder.BeginAfter(ctx, past, job, s.sensor.ReadAtEdge(ctx, edgePatience, view.Present(), &view.Result))
}

// logTrouble logs that a trouble has begun or ended. Its text can differ from try to try, as in a temporary file's name.
func (s *sampler) logTrouble(err error) {
	switch {
	case err != nil && !s.hasTrouble:
		s.log.Warn(cannotRecord, err)
	case err == nil && s.hasTrouble:
		s.log.Info("recording what jobs use works again")
	}
	s.hasTrouble = err != nil
}
