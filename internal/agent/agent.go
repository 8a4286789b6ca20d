// Package agent is what gresgen does on a node by itself: the prolog, the epilog and the daemon.
// Each is a list of steps that joins the node's health with its jobs' records.
package agent

import (
	"context"
	"errors"
	"time"

	"github.com/gresgen/gresgen/internal/config"
	"github.com/gresgen/gresgen/internal/health"
	"github.com/gresgen/gresgen/internal/job/usage"
	"github.com/gresgen/gresgen/internal/job/usage/record"
	"github.com/gresgen/gresgen/internal/node/jobs"
	"github.com/gresgen/gresgen/internal/slurm/jobenv"
	"github.com/gresgen/gresgen/internal/slurm/scontrol"
)

// Controller is the part of [scontrol.Client] that acts on a job.
type Controller interface {
	Job(ctx context.Context, id string) (scontrol.Job, error)
	JobGPUs(ctx context.Context, job scontrol.Job, node string) ([]int, error)
	Requeue(ctx context.Context, job scontrol.Job) error
	Cancel(ctx context.Context, job scontrol.Job) error
	Tell(ctx context.Context, job scontrol.Job, message string) error
}

// Script is one run of the prolog or the epilog.
type Script struct {
	jobenv.Task
	Monitor    *health.Monitor
	Recorder   *record.Recorder
	Sensor     *usage.Sensor
	Controller Controller
	Log        Log
}

// NewScript prepares the prolog or the epilog of the job in this process's environment.
func NewScript(s *config.Settings, log Log) Script {
	s.TakeNameFromSlurmd()
	return Script{Task: jobenv.Self, Monitor: s.Monitor(), Recorder: s.Recorder(), Sensor: s.Sensor(), Controller: s.Slurm.Controller(),
		Log: log}
}

// Close lets go of the kernel's log.
func (s Script) Close() {
	s.Monitor.Close()
	s.Sensor.Close()
}

func (s Script) jobID() string { return s.Get("SLURM_JOB_ID") }

// edgePatience is all that a GPU which does not answer may add to a prolog or an epilog.
const edgePatience = 500 * time.Millisecond

const cannotRecord = "cannot record what jobs use: "

// askForGPUs replaces the GPUs that the environment names by those that the controller has given to a job.
func askForGPUs(ctx context.Context, controller Controller, id string, view *health.JobView) (scontrol.Job, error) {
	said, err := controller.Job(ctx, id)
	var indexes []int
	if err == nil {
		indexes, err = controller.JobGPUs(ctx, said, view.Node.Name)
	}
	if err == nil && len(indexes) > 0 { // A job with shards has no whole GPU.
		view.Give(indexes)
	}
	view.Unsure = view.Unsure || err != nil && !errors.Is(err, scontrol.ErrUnknownJob) && !errors.Is(err, scontrol.ErrNoSlurm)
	return said, err
}

// describe returns the job as the environment and a look at the node show it.
func (s Script) describe(view *health.JobView) jobs.Job {
	return jobs.Job{
		Cluster: s.Get("SLURM_CLUSTER_NAME"), ID: s.jobID(), SLUID: s.Get("SLURM_JOB_SLUID"), Node: view.Node.Name,
		UID: s.UID(), User: s.Get("SLURM_JOB_USER"), GPUs: view.Given, Shared: view.Shared, MayHaveMore: view.Unsure,
		Facts: jobs.Facts{Account: scontrol.UsersText(s.Get("SLURM_JOB_ACCOUNT")), Partition: s.Get("SLURM_JOB_PARTITION")},
	}
}
