// Package record keeps the records of a node's jobs: it joins the registry's events with readings of the GPUs.
//
// The prolog, the epilog and the daemon write only to the run folder. A child process stores the records, since usage_dir may hang.
package record

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/fileio"
	"github.com/gresgen/gresgen/internal/hardware/process"
	"github.com/gresgen/gresgen/internal/job/usage"
	"github.com/gresgen/gresgen/internal/job/usage/archive"
	"github.com/gresgen/gresgen/internal/node/jobs"
	"github.com/gresgen/gresgen/internal/node/stored"
	"github.com/gresgen/gresgen/internal/slurm/jobenv"
	"github.com/gresgen/gresgen/internal/slurm/scontrol"
)

// Config is where and how a node records.
type Config struct {
	RunDir   stored.Dir
	StateDir string
	Archive  archive.Dir
	// Group may read the site's records.
	Group          string
	Interval, Keep time.Duration
	Controller     scontrol.Client
	Processes      process.Table
}

// Recorder changes the registry and the ledger together. It is not for several goroutines.
type Recorder struct {
	Config
	registry jobs.File
	ledger   usage.LedgerFile
}

// New returns a recorder.
func New(c Config) *Recorder {
	return &Recorder{
		Config: c, registry: jobs.File{RunDir: c.RunDir, Processes: c.Processes},
		ledger: usage.LedgerFile{Dir: usage.LedgerDir(filepath.Join(string(c.RunDir), "usage"))},
	}
}

// update changes both files under the registry's lock. The ledger is written first: sums without a job are dropped at the next update.
func (r *Recorder) update(ctx context.Context, change func(*jobs.Registry, *usage.Ledger)) error {
	return r.registry.Update(ctx, func(registry *jobs.Registry) error {
		if err := fileio.MakePrivateDir(string(r.ledger.Dir)); err != nil {
			return err
		}
		return r.ledger.Update(func(ledger *usage.Ledger) {
			ledger.Follow(registry)
			change(registry, ledger)
		})
	})
}

// Open returns the run of a job whose epilog has not come yet.
func (r *Recorder) Open(id string) (job jobs.Job, isOpen bool) {
	if registry, err := r.registry.Read(); err == nil && registry.Open(id) != nil {
		return *registry.Open(id), true
	}
	return job, false
}

func (r *Recorder) withSteps() (ids []string) {
	scanner := process.Scanner{Table: r.Processes}
	for _, step := range jobenv.Steps(r.Processes, scanner.Scan()) {
		ids = append(ids, step.Job)
	}
	return ids
}

// Begin starts a job's record with a first reading of its GPUs.
func (r *Recorder) Begin(ctx context.Context, job jobs.Job, reading usage.Reading) error {
	if _, err := strconv.ParseUint(job.ID, 10, 32); err != nil {
		return fmt.Errorf("%.40q is not a job id", job.ID)
	}
	return r.update(ctx, func(registry *jobs.Registry, ledger *usage.Ledger) { r.begin(registry, ledger, job, reading) })
}

// BeginAfter is Begin for a job that has come back without a prolog. It does nothing if a prolog or an epilog has told of it since.
func (r *Recorder) BeginAfter(ctx context.Context, past jobs.PastRun, job jobs.Job, reading usage.Reading) error {
	return r.update(ctx, func(registry *jobs.Registry, ledger *usage.Ledger) {
		if registry.IsLast(past) {
			r.begin(registry, ledger, job, reading)
		}
	})
}

func (r *Recorder) begin(registry *jobs.Registry, ledger *usage.Ledger, job jobs.Job, reading usage.Reading) {
	ledger.Take(reading, registry.Holding()) // The time so far is that of the jobs that were there before.
	var withSteps []string
	if registry.IsTaken(job) {
		withSteps = r.withSteps()
	}
	ledger.Open(registry.Begin(job, reading.Moment, withSteps).Key(), reading)
}

// Refuse notes that the prolog has turned a job away.
func (r *Recorder) Refuse(ctx context.Context, id string) error {
	return r.update(ctx, func(registry *jobs.Registry, _ *usage.Ledger) { registry.Refuse(id, jobs.Now()) })
}

// End ends a job's record with a last reading, and returns the run, or nil if there was none.
// scriptStart is when slurmd started the epilog, in clock ticks since the boot, or 0.
func (r *Recorder) End(ctx context.Context, seen jobs.Job, reading usage.Reading, scriptStart uint64) (ended *jobs.Job, err error) {
	err = r.update(ctx, func(registry *jobs.Registry, ledger *usage.Ledger) {
		open := registry.Open(seen.ID)
		heldUntilNow := open != nil && open.HoldsGPUs()
		ledger.Take(reading, registry.Holding())
		job := registry.End(seen, reading.Moment, float64(scriptStart)/process.TicksPerSecond)
		if job == nil {
			return
		}
		if account := ledger.Accounts[job.Key()]; account != nil && heldUntilNow {
			account.Finish(reading.Uptime)
		}
		copied := *job
		ended = &copied
	})
	return ended, err
}

// Checked notes that the epilog has finished with a run, and adds the faults that have hit it.
func (r *Recorder) Checked(ctx context.Context, key string, faults []gres.Finding) error {
	return r.update(ctx, func(registry *jobs.Registry, ledger *usage.Ledger) {
		if job := registry.Run(key); job != nil {
			job.Checked()
			for _, f := range faults {
				ledger.Open(key, usage.Reading{}).NoteFault(f)
			}
		}
	})
}

// NoteFaults adds faults to the records of the jobs that hold their GPUs. One without a device hits all, unless it only counts GPUs.
func (r *Recorder) NoteFaults(ctx context.Context, faults []gres.Finding) error {
	return r.update(ctx, func(registry *jobs.Registry, ledger *usage.Ledger) {
		for _, job := range registry.Holding() {
			for _, f := range faults {
				if gres.At(job.GPUs, f.Device) != nil || f.Device == "" && f.Code != codes.GPUCount {
					ledger.Open(job.Key(), usage.Reading{}).NoteFault(f)
				}
			}
		}
	})
}

// recordOf returns a run's record up to its last reading.
func (r *Recorder) recordOf(job jobs.Job, ledger *usage.Ledger) usage.Record {
	record := usage.Record{Node: job.Node, SlurmStart: job.SlurmStart, Opened: job.Opened, Job: usage.Job{
		Cluster: job.Cluster, ID: job.ID, Alias: job.Alias, UID: job.UID, User: job.User, Account: job.Account, Name: job.Name,
		Partition: job.Partition, Nodes: job.Nodes, NodeList: job.NodeList, State: usage.Running,
	}}
	account := ledger.Accounts[job.Key()]
	if account == nil {
		account = &usage.Account{}
	}
	account.Fill(&record, job.GPUs, job.Span(max(account.Seen, job.OpenedAt)))
	for i := range record.GPUs {
		g := &record.GPUs[i]
		if job.NoProlog {
			g.Caveats = append(slices.DeleteFunc(g.Caveats, func(c usage.Caveat) bool { return c == usage.NoSample }), usage.NoProlog)
		}
		if job.Phase == jobs.Suspended { // It is not the user who leaves them idle.
			g.IdleFor, g.SpinningFor = 0, 0
		}
	}
	switch {
	case job.IncompleteBecause != "":
		record.State, record.IncompleteBecause, record.Result = usage.Incomplete, job.IncompleteBecause, job.Result
	case job.Phase == jobs.Ended:
		record.State, record.Result = usage.Finished, job.Result
	case account.IsSampled() && job.HoldsGPUs():
		record.StaleAfter = record.End.Add(5*time.Minute + 2*r.period())
	}
	return record
}

// isRecorded reports whether enough is known of a run to record it.
func isRecorded(job *jobs.Job) bool {
	return job.UID >= 0 && (!job.NoProlog || !job.SlurmStart.IsZero()) &&
		!slices.ContainsFunc(job.GPUs, func(g gres.GPU) bool { return g.PCI == "" })
}
