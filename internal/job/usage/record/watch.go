package record

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/gresgen/gresgen/internal/job/usage"
)

// period is the time between two updates of a running job's stored record.
func (c Config) period() time.Duration { return max(6*c.Interval, time.Second) }

// sampled is the outcome of one sample.
type sampled struct {
	// next is the time to the next one.
	next time.Duration
	// hasJobs is set if there is anything to store, and isFirst if a job has got its first figures.
	hasJobs, isFirst bool
}

// sample reads the GPUs that jobs hold. It leaves the others asleep. step is the time since the last sample.
func (c Config) sample(ctx context.Context, sensor *usage.Sensor, step time.Duration) (sampled, error) {
	const patience = 10 * time.Second
	s := sampled{next: c.Interval}
	l, err := c.ledger().Read()
	if err != nil {
		return s, err
	}
	s.hasJobs = len(l.Open)+len(l.Closed) > 0
	if len(l.Open) == 0 {
		return s, nil
	}
	s.isFirst = slices.ContainsFunc(l.Open, func(e *usage.Entry) bool { return !e.Sampled() })
	reading := sensor.Read(ctx, patience, usage.GPUs(l.Open...), nil)
	if ctx.Err() != nil {
		return s, nil
	}
	reading.Step, s.next = step.Seconds(), reading.NextStep(c.Interval)
	return s, c.ledger().UpdateRead(ctx, l, func(l *usage.Ledger) { l.Take(reading) })
}

// Watch samples, and has the records stored, until ctx ends. It tells of each trouble once, and with nil that it is over.
func (c Config) Watch(ctx context.Context, sensor *usage.Sensor, tell func(error)) {
	defer sensor.Close()
	var (
		store          *Storing
		storeErr, told error
		owed           bool
	)
	for step := c.Interval; ; {
		s, err := c.sample(ctx, sensor, step)
		owed = owed || s.isFirst
		every := min(c.Keep, time.Hour) // for old records
		if s.hasJobs {
			every = c.period()
		}
		ended := store == nil || store.Ended()
		if store != nil && (ended || time.Since(store.Started) > 2*lockWait) {
			storeErr = store.Await(0)
		}
		if ended && (store == nil || owed || time.Since(store.Started) >= every) {
			store, owed = c.StartStoring(), false
		}
		err = errors.Join(err, storeErr)
		// The text of one trouble can differ from try to try, as in a temporary file's name.
		if ctx.Err() == nil && (err == nil) != (told == nil) {
			told = err
			tell(err)
		}
		step = s.next
		select {
		case <-ctx.Done():
			return
		case <-time.After(step):
		}
	}
}
