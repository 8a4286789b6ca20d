package main

import (
	"cmp"
	"context"
	"io"
	"os/signal"
	"syscall"

	"github.com/gresgen/gresgen/internal/job/bind"
	"github.com/gresgen/gresgen/internal/job/usage"
	"github.com/gresgen/gresgen/internal/job/usage/wrap"
	"github.com/gresgen/gresgen/internal/node/render"
	"github.com/gresgen/gresgen/internal/slurm/jobenv"
)

// measure runs a command, reports on its GPUs, and ends as the command has.
func (u usageRun) measure(ctx context.Context, args []string) error {
	rank, _ := jobenv.Self.Rank() // A rank that cannot be told reports for itself.
	meter, err := u.startMeter(ctx, rank, args[0])
	if err != nil && rank.Index == 0 {
		u.log.Warnf("running %s without measuring: %v", args[0], err)
	}
	command := wrap.NewCommand()
	var status syscall.WaitStatus
	startErr := startProgram(args, command.Start)
	if startErr == nil {
		status = command.Wait()
	}
	command.Close()
	signal.Ignore(syscall.SIGPIPE) // A reader that has gone must not change the exit status.
	if meter != nil {
		record, err := meter.Stop(ctx)
		if err != nil {
			u.log.Warn("cannot finish measuring: ", err)
		}
		if record != nil && startErr == nil {
			u.deliver(*record)
		}
	}
	switch {
	case status.Signaled():
		wrap.Die(status.Signal())
		return exitError{code: 128 + int(status.Signal())}
	case status.ExitStatus() != 0:
		return exitError{code: status.ExitStatus()}
	}
	return startErr
}

func (u usageRun) startMeter(ctx context.Context, rank jobenv.Rank, program string) (*wrap.Meter, error) {
	bounded, cancel := context.WithTimeout(ctx, cmp.Or(u.timeout, defaultTimeout))
	defer cancel()
	held, err := u.binder(bind.Binder{}).Held(bounded)
	if err != nil {
		return nil, err
	}
	ranks, err := wrap.Join("/dev/shm", jobenv.Self.Launch(rank), rank)
	if err != nil {
		u.log.Warn("this rank reports for itself, as it cannot meet the others: ", err)
		ranks = &wrap.Alone{}
	}
	env := jobenv.Self.Env
	meter := &wrap.Meter{Sensor: u.sensor(), Interval: u.usageInterval, Ranks: ranks, GPUs: held.GPUs,
		Job: wrap.Describe(env, held.Node, program), Covers: wrap.Covers(env, held.GPUs, held.All)}
	if err := meter.Start(ctx); err != nil {
		return nil, err
	}
	return meter, nil
}

func (u usageRun) deliver(record usage.Record) {
	if u.output != "" {
		if err := wrap.WriteOutput(u.output, record, record.Nodes > 1); err != nil {
			u.log.Warn("cannot write the report: ", err)
		}
	}
	// One write keeps the nodes' reports apart. Its failure has nowhere to be told.
	_, _ = io.WriteString(u.stderr, u.render([]usage.Job{record.Job}, render.Style{}))
}
