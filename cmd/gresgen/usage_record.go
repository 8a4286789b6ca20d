package main

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"time"

	"github.com/gresgen/gresgen/internal/health"
	"github.com/gresgen/gresgen/internal/job/usage"
	"github.com/gresgen/gresgen/internal/job/usage/archive"
	"github.com/gresgen/gresgen/internal/job/usage/record"
)

const cannotRecord = "cannot record what jobs use: "

func (s *settings) archive() archive.Dir {
	return archive.Dir(cmp.Or(s.usageDir, filepath.Join(s.StateDir, "usage")))
}

func (s *settings) sensor() *usage.Sensor {
	return &usage.Sensor{Machine: s.machine(), Options: s.Options, KernelLog: s.KernelLog}
}

func (s *settings) recorder(node string) record.Config {
	return record.Config{Node: node, RunDir: s.RunDir, Archive: s.archive(), Interval: s.usageInterval, Keep: s.usageKeep,
		Controller: s.slurm.Controller()}
}

// openRecord starts the record of a job that the prolog has let in. It does not wait until that is stored.
func (a *app) openRecord(ctx context.Context, s *settings, job health.JobView) {
	if len(job.GPUs) == 0 {
		return
	}
	recorder, sensor := s.recorder(job.Node.Name), s.sensor()
	defer sensor.Close()
	if err := recorder.Open(ctx, sensor, os.LookupEnv, job.Job, job.GPUs, &job.Hardware); err != nil {
		a.log.Warn(cannotRecord, err)
		return
	}
	recorder.StartStoring()
}

// closeRecord ends a job's record. It returns a function that waits briefly until that is stored, so that the user finds it at once.
func (a *app) closeRecord(ctx context.Context, s *settings, job health.JobView) (await func()) {
	recorder, sensor := s.recorder(job.Node.Name), s.sensor()
	defer sensor.Close()
	wasOpen, err := recorder.Close(ctx, sensor, job.Job.ID, &job.Hardware)
	if err != nil {
		a.log.Warn(cannotRecord, err)
	}
	if err != nil || !wasOpen {
		return func() {}
	}
	storing := recorder.StartStoring()
	return func() {
		if err := storing.Await(time.Second); err != nil {
			a.log.Warn(cannotRecord, err)
		}
	}
}

// watchUsage samples the jobs beside the health passes, so that neither waits for the other. It replaces any earlier watch.
func (d *daemon) watchUsage(ctx context.Context) {
	if d.stopUsage != nil {
		d.stopUsage()
	}
	ctx, d.stopUsage = context.WithCancel(ctx)
	go d.settings.recorder(d.node).Watch(ctx, d.settings.sensor(), func(err error) {
		if err != nil {
			d.log.Warn(cannotRecord, err)
		} else {
			d.log.Info("recording what jobs use works again")
		}
	})
}
