// Package wrap measures the GPUs while a command runs, without any help from the node's admin.
package wrap

import (
	"context"
	"time"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/job/usage"
)

// Meter measures the GPUs of one rank.
type Meter struct {
	Sensor   *usage.Sensor
	Interval time.Duration
	Job      usage.Record
	GPUs     []gres.GPU
	// Covers returns what is to be said of a GPU's figures.
	Covers func(gres.GPU) []usage.Cover
	Ranks  Ranks

	stop, stopped chan struct{}
}

const (
	// edgePatience is all that a GPU which does not answer may delay the command's start.
	edgePatience = 2 * time.Second
	patience     = 10 * time.Second
)

// Start takes the first reading, and samples until Stop.
func (m *Meter) Start(ctx context.Context) error {
	reading := m.Sensor.Read(ctx, edgePatience, m.Ranks.Claim(m.GPUs), nil)
	err := m.Ranks.Update(ctx, func(l *usage.Ledger) {
		e := l.Start(m.Job, reading)
		for _, g := range reading.GPUs {
			for _, cover := range m.Covers(g) {
				e.Cover(g, cover)
			}
		}
	})
	if err != nil {
		return err
	}
	m.stop, m.stopped = make(chan struct{}), make(chan struct{})
	go m.sample(ctx, reading)
	return nil
}

// stepAt returns the time to the next sample. The first ones come quickly, so that a short command has figures too.
func stepAt(elapsed, interval time.Duration) time.Duration {
	return min(max(elapsed/20, 200*time.Millisecond), interval)
}

func (m *Meter) sample(ctx context.Context, reading usage.Reading) {
	defer close(m.stopped)
	for began := time.Now(); ; {
		step := reading.NextStep(stepAt(time.Since(began), m.Interval))
		select {
		case <-m.stop:
			return
		case <-time.After(step):
		}
		if gpus := m.Ranks.Claim(m.GPUs); len(gpus) > 0 {
			reading = m.Sensor.Read(ctx, patience, gpus, nil)
			reading.Step = step.Seconds()
			_ = m.Ranks.Update(ctx, func(l *usage.Ledger) { l.Take(reading) }) // The report says how much was measured.
		}
	}
}

// Stop takes the last reading. The rank that ends last on the node gets the job's record, and the others nil.
func (m *Meter) Stop(ctx context.Context) (*usage.Record, error) {
	close(m.stop)
	<-m.stopped
	defer m.Sensor.Close()
	reading := m.Sensor.Read(ctx, edgePatience, m.Ranks.Claim(m.GPUs), nil)
	var record *usage.Record
	err := m.Ranks.Leave(ctx, func(l *usage.Ledger, isLast bool) {
		l.Take(reading)
		if e := l.Find(m.Job.ID); e != nil && isLast {
			l.Finish(e, reading)
			figures := e.Figures()
			record = &figures
		}
	})
	return record, err
}
