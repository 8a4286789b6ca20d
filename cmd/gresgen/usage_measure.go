package main

import (
	"context"
	"io"
	"syscall"
	"time"

	"github.com/gresgen/gresgen/internal/job/bind"
	"github.com/gresgen/gresgen/internal/job/child"
	"github.com/gresgen/gresgen/internal/job/usage"
	"github.com/gresgen/gresgen/internal/job/usage/wrap"
	"github.com/gresgen/gresgen/internal/node/render"
	"github.com/gresgen/gresgen/internal/slurm/jobenv"
)

// measure runs a command, reports on its GPUs, and ends as the command has.
func (u usageRun) measure(ctx context.Context, args []string) error {
	command, err := child.Prepare(args)
	if err != nil {
		u.log.Warnf("running %s without measuring: %v", args[0], err)
		return startProgram(args, child.Exec)
	}
	rank, _ := jobenv.Self.Rank() // A rank that cannot be told reports for itself.
	began := time.Now()
	meter, err := u.startMeter(ctx, rank, args[0])
	if err != nil && (rank.Index == 0 || time.Since(began) >= u.Deadline()) { // What rank 0 says holds for all, but for a timeout.
		u.log.Warnf("running %s without measuring: %v", args[0], err)
	}
	var status syscall.WaitStatus
	startErr := startProgram(args, command.Start)
	if startErr == nil {
		status = command.Wait()
	}
	command.Close()
	if meter != nil {
		record, err := meter.Stop(ctx)
		if err != nil {
			u.log.Warn(err)
		}
		if record != nil && startErr == nil {
			u.deliver(*record)
		}
	}
	switch {
	case status.Signaled():
		child.Die(status.Signal())
		return exitError{code: 128 + int(status.Signal())}
	case status.ExitStatus() != 0:
		return exitError{code: status.ExitStatus()}
	}
	return startErr
}

func (u usageRun) startMeter(ctx context.Context, rank jobenv.Rank, program string) (*wrap.Meter, error) {
	bounded, cancel := context.WithTimeout(ctx, u.Deadline())
	defer cancel()
	held, err := u.Binder(bind.Binder{}).Held(bounded)
	if err != nil {
		return nil, err
	}
	ranks, err := wrap.Join("/dev/shm", jobenv.Self.Launch(rank), rank)
	if err != nil {
		u.log.Warn("this rank reports for itself, as it cannot meet the others: ", err)
		ranks = &wrap.Alone{}
	}
	env := jobenv.Self.Env
	meter := &wrap.Meter{Sensor: u.Sensor(), Interval: u.UsageInterval, Ranks: ranks, GPUs: held.GPUs,
		Job: wrap.Describe(env, held.Node, program), Covers: wrap.Covers(env, held.GPUs, held.All)}
	if err := meter.Start(ctx); err != nil {
		return nil, err
	}
	return meter, nil
}

func (u usageRun) deliver(record usage.Record) {
	if u.output != "" {
		switch notice, err := wrap.WriteOutput(u.output, record); {
		case err != nil:
			u.log.Warnf("cannot write the report to %s: %v", u.output, err)
		case notice != "":
			u.log.Warn(notice)
		}
	}
	// One write keeps the nodes' reports apart. Its failure has nowhere to be told.
	_, _ = io.WriteString(u.stderr, u.render([]usage.Job{record.Job}, render.Style{}))
}
