// Package record keeps a node's account of its jobs: the prolog opens one, the daemon samples, and the epilog closes it.
//
// They write only to the run folder. A child process stores the records, since usage_dir may hang.
package record

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/fileio"
	"github.com/gresgen/gresgen/internal/hardware/detect"
	"github.com/gresgen/gresgen/internal/job/usage"
	"github.com/gresgen/gresgen/internal/job/usage/archive"
	"github.com/gresgen/gresgen/internal/node/stored"
	"github.com/gresgen/gresgen/internal/slurm/jobenv"
	"github.com/gresgen/gresgen/internal/slurm/scontrol"
)

// Config is where and how a node records.
type Config struct {
	Node           string
	RunDir         stored.Dir
	Archive        archive.Dir
	Interval, Keep time.Duration
	Controller     scontrol.Client
}

// jobPatience is all that a GPU which does not answer may add to a prolog or an epilog.
const jobPatience = 500 * time.Millisecond

const noEpilog = "the job's end was not seen, since gresgen's epilog did not run"

func (c Config) ledger() usage.LedgerDir {
	return usage.LedgerDir(filepath.Join(string(c.RunDir), "usage"))
}

func (c Config) makeLedgerDir() error {
	err := fileio.MakeDir(string(c.RunDir))
	if err == nil {
		err = os.Mkdir(string(c.ledger()), 0o700)
	}
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	return err
}

// Open starts the account of the job that a prolog has noted. recent is the prolog's detection.
func (c Config) Open(ctx context.Context, sensor *usage.Sensor, env jobenv.Env, note stored.Job, gpus []gres.GPU,
	recent *detect.Result,
) error {
	uid := env.Number("SLURM_JOB_UID")
	if uid < 0 {
		return errors.New("SLURM_JOB_UID is no user's id")
	}
	if err := c.makeLedgerDir(); err != nil {
		return err
	}
	reading := sensor.Read(ctx, jobPatience, gpus, recent)
	return c.ledger().Update(ctx, func(l *usage.Ledger) {
		for _, old := range slices.Clone(l.Open) {
			if old.ID == note.ID || !note.Shared && slices.ContainsFunc(gpus, old.Holds) {
				l.Abandon(old, noEpilog)
			}
		}
		l.Start(usage.Record{Node: c.Node, Job: usage.Job{ID: note.ID, UID: uid, User: note.User, Account: note.Account}}, reading)
	})
}

// Close ends a job's account, and reports whether it had one. recent is the epilog's detection.
func (c Config) Close(ctx context.Context, sensor *usage.Sensor, id string, recent *detect.Result) (bool, error) {
	l, err := c.ledger().Read()
	if err != nil || l.Find(id) == nil {
		return false, err
	}
	reading := sensor.Read(ctx, jobPatience, usage.GPUs(l.Find(id)), recent)
	return true, c.ledger().UpdateRead(ctx, l, func(l *usage.Ledger) {
		if e := l.Find(id); e != nil {
			l.Finish(e, reading)
		}
	})
}

// WithAccounts adds the accounts that only the controller has told, since Slurm 22.05 gives a prolog none.
func (c Config) WithAccounts(jobs []stored.Job) []stored.Job {
	if !slices.ContainsFunc(jobs, func(job stored.Job) bool { return job.Account == "" }) {
		return jobs
	}
	l, err := c.ledger().Read()
	if err != nil {
		return jobs
	}
	jobs = slices.Clone(jobs)
	for i, job := range jobs {
		if e := l.Find(job.ID); e != nil && job.Account == "" {
			jobs[i].Account = e.Account
		}
	}
	return jobs
}
