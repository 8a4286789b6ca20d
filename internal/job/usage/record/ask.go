package record

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/gresgen/gresgen/internal/job/usage"
	"github.com/gresgen/gresgen/internal/node/jobs"
	"github.com/gresgen/gresgen/internal/slurm/scontrol"
)

// askController puts the questions that the registry has due.
func (r *Recorder) askController(ctx context.Context) error {
	release, err := r.lock(ctx, "asking")
	defer release()
	if err != nil {
		return err
	}
	registry, err := r.registry.Read()
	if err != nil {
		return err
	}
	var answers []jobs.Answer
	var silence error
	for _, job := range registry.Jobs {
		if !job.IsDue(jobs.Now()) {
			continue
		}
		a := jobs.Answer{Asked: *job, Err: silence}
		if silence == nil { // A controller that does not answer is waited for only once.
			a.Job, a.Err = r.Controller.Job(ctx, job.ID)
		}
		if a.Err != nil && !errors.Is(a.Err, scontrol.ErrUnknownJob) {
			silence = a.Err
		}
		answers = append(answers, a)
	}
	if answers == nil {
		return nil
	}
	withSteps := sync.OnceValue(r.withSteps)
	for i, a := range answers {
		answers[i].HasSteps = a.Asked.Phase != jobs.Ended && slices.Contains(withSteps(), a.Asked.ID)
	}
	return r.update(ctx, func(registry *jobs.Registry, _ *usage.Ledger) {
		for _, a := range answers {
			registry.Learn(a, jobs.Now())
		}
	})
}

// seeOff asks about a run that has ended whenever that is due, and stores its record once nothing more will be learnt.
func (r *Recorder) seeOff(ctx context.Context, key string) {
	const longestWait = 6 * time.Minute // It ends the child even if the registry cannot be written.
	for began := time.Now(); key != "" && time.Since(began) < longestWait; {
		time.Sleep(100 * time.Millisecond)
		registry, err := r.registry.Read()
		if err != nil || registry.Run(key) == nil {
			return
		}
		job, now := registry.Run(key), jobs.Now()
		if job.IsSettled(now) {
			_ = r.Store(ctx) // The daemon and the next job try again.
			return
		}
		if job.IsDue(now) && r.askController(ctx) != nil {
			time.Sleep(lockWait)
		}
	}
}
