package record

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/gresgen/gresgen/internal/fileio"
	"github.com/gresgen/gresgen/internal/hardware/process"
	"github.com/gresgen/gresgen/internal/job/usage"
	"github.com/gresgen/gresgen/internal/slurm/jobenv"
	"github.com/gresgen/gresgen/internal/slurm/scontrol"
)

// lockWait is how long one store waits for another. After that it gives up, so that none pile up behind a folder that hangs.
const lockWait = 10 * time.Second

// Store copies the ledger to the archive, and removes old records. It can hang with the archive's file system.
func (c Config) Store(ctx context.Context) error {
	lock := filepath.Join(string(c.ledger()), "storing")
	if err := cmp.Or(c.makeLedgerDir(), os.WriteFile(lock, nil, 0o600)); err != nil {
		return err
	}
	release, err := fileio.Lock(ctx, lock, lockWait)
	defer release()
	if errors.Is(err, fileio.ErrLocked) {
		return c.late()
	}
	for more := true; more && err == nil; { // Jobs that have ended meanwhile may have given up on the lock.
		err = c.askController(ctx)
		if err == nil {
			more, err = c.storeOnce(ctx)
		}
	}
	release()
	return cmp.Or(err, c.Archive.Prune(time.Now(), c.Keep)) // Pruning runs after a failure too, since it makes room.
}

func (c Config) storeOnce(ctx context.Context) (more bool, err error) {
	before, err := c.ledger().Read()
	if err != nil {
		return false, err
	}
	var records []usage.Record
	for _, e := range slices.Concat(before.Closed, before.Open) {
		records, c.Node = append(records, e.Figures()), e.Node // Only a prolog is sure of Slurm's name for the node.
	}
	users, err := c.Archive.Store(c.Node, records)
	if len(records) == 0 {
		return false, err
	}
	updateErr := c.ledger().Update(ctx, func(l *usage.Ledger) {
		l.Closed = slices.DeleteFunc(l.Closed, func(e *usage.Entry) bool {
			return slices.Contains(users, e.UID) && slices.ContainsFunc(before.Closed, e.Is)
		})
		more = len(l.Closed) > 0
	})
	return more, errors.Join(err, updateErr)
}

// askController learns what a prolog is not told, such as a job's name, and finds the jobs that have ended without an epilog.
func (c Config) askController(ctx context.Context) error {
	l, err := c.ledger().Read()
	if err != nil {
		return err
	}
	withSteps := sync.OnceValue(func() []string { return jobenv.WithSteps(process.Table{}) })
	var answers []answer
	for _, e := range slices.Concat(l.Closed, l.Open) {
		mayHaveEnded := e.State == usage.Running && time.Since(e.Asked).Abs() >= c.period()/2
		if !e.Asked.IsZero() && (!mayHaveEnded || slices.Contains(withSteps(), e.ID)) {
			continue
		}
		job, err := c.Controller.Job(ctx, e.ID)
		if err != nil && !errors.Is(err, scontrol.ErrUnknownJob) {
			break // A record is worth storing without a name.
		}
		answers = append(answers, answer{e, job})
	}
	if answers == nil {
		return nil
	}
	return c.ledger().Update(ctx, func(l *usage.Ledger) {
		for _, a := range answers {
			entries := slices.Concat(l.Closed, l.Open)
			i := slices.IndexFunc(entries, a.about.Is)
			if i >= 0 && a.apply(entries[i]) {
				l.Abandon(entries[i], noEpilog)
				c.RunDir.ForgetJob(a.about.ID)
			}
		}
	})
}

// answer is what the controller has said about an entry's job. The job is empty if it knows none.
type answer struct {
	about *usage.Entry
	job   scontrol.Job
}

// apply completes an entry, and reports whether it is open although its job has ended.
func (a answer) apply(e *usage.Entry) (ended bool) {
	const skew, longestName = time.Minute, 200
	e.Asked = time.Now()
	job, isOpen := a.job, e.State == usage.Running
	if job.ID == "" {
		return isOpen && !e.Began.IsZero()
	}
	e.Alias, e.Name, e.Account = job.Alias, fmt.Sprintf("%.*s", longestName, job.Name), cmp.Or(e.Account, job.Account)
	e.Nodes = cmp.Or(e.Nodes, job.Nodes)
	// After a requeue, the controller speaks of the next run.
	if isOpen && e.Began.IsZero() && !job.HasEnded() && !job.Started.IsZero() && job.Started.Before(e.Start.Add(skew)) {
		e.Began = job.Started.UTC()
	}
	return isOpen && (job.HasEnded() || !e.Began.IsZero() && !e.Began.Equal(job.Started))
}
