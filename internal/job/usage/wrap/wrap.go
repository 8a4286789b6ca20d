// Package wrap measures the GPUs while a command runs, without any help from the node's admin.
package wrap

import (
	"context"
	"slices"
	"time"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/job/usage"
	"github.com/gresgen/gresgen/internal/node/jobs"
	"github.com/gresgen/gresgen/internal/slurm/jobenv"
)

// Meter measures the GPUs of one rank.
type Meter struct {
	Sensor   *usage.Sensor
	Interval time.Duration
	Job      usage.Record
	GPUs     []gres.GPU
	// Covers returns what is to be said of a GPU's figures.
	Covers func(gres.GPU) []usage.Caveat
	Ranks  Ranks

	stop, stopped chan struct{}
}

// edgePatience is all that a GPU which does not answer may delay the command's start.
const edgePatience = 2 * time.Second

// theCommand is the only job in the ranks' ledger.
var theCommand = []jobs.Job{{}}

// Start takes the first reading, and samples until Stop.
func (m *Meter) Start(ctx context.Context) error {
	reading := m.Sensor.ReadAtEdge(ctx, edgePatience, m.Ranks.Claim(m.GPUs), nil)
	err := m.Ranks.Update(ctx, func(l *usage.Ledger) {
		l.Take(reading, theCommand) // Other ranks may have started before.
		account := l.Open(theCommand[0].Key(), reading)
		for _, g := range reading.GPUs {
			for _, caveat := range m.Covers(g) {
				account.AddCaveat(g, caveat)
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
			reading = m.Sensor.Sample(ctx, gpus, step, nil)
			_ = m.Ranks.Update(ctx, func(l *usage.Ledger) { l.Take(reading, theCommand) }) // The report says how much was measured.
		}
	}
}

// Stop takes the last reading. The rank that ends last on the node gets the job's record, and the others nil.
func (m *Meter) Stop(ctx context.Context) (*usage.Record, error) {
	close(m.stop)
	<-m.stopped
	defer m.Sensor.Close()
	reading := m.Sensor.ReadAtEdge(ctx, edgePatience, m.Ranks.Claim(m.GPUs), nil)
	var record *usage.Record
	err := m.Ranks.Leave(ctx, func(l *usage.Ledger, isLast bool) {
		l.Take(reading, theCommand)
		if account := l.Accounts[theCommand[0].Key()]; account != nil && isLast {
			record = m.finish(account, reading.Moment)
		}
	})
	return record, err
}

func (m *Meter) finish(account *usage.Account, now jobs.Moment) *usage.Record {
	account.Finish(now.Uptime)
	end := now.Time.Truncate(time.Millisecond)
	length := time.Duration((now.Uptime - account.Opened) * float64(time.Second)).Truncate(time.Millisecond)
	gpus := slices.Concat(m.GPUs, account.GPUs()) // Other ranks may have GPUs that this one lacks.
	record := m.Job
	record.State = usage.Finished
	account.Fill(&record, jobenv.Distinct(gpus), jobs.Span{Start: end.Add(-length), End: end, From: account.Opened})
	if len(record.GPUs) > len(m.GPUs) { // Then each rank counts its own from 0.
		for i := range record.GPUs {
			record.GPUs[i].Index = nil
		}
	}
	record.Job = usage.Join([]usage.Record{record})[0]
	return &record
}
