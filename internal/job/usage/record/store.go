package record

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/gresgen/gresgen/internal/fileio"
	"github.com/gresgen/gresgen/internal/job/usage"
	"github.com/gresgen/gresgen/internal/job/usage/spool"
	"github.com/gresgen/gresgen/internal/node/jobs"
)

// lockWait is how long one store waits for another. After that it gives up, so that none pile up behind a folder that hangs.
const lockWait = 10 * time.Second

func (c Config) spool() spool.Spool {
	return spool.Spool{Dir: filepath.Join(c.StateDir, "unsent"), Spare: filepath.Join(string(c.RunDir), "unsent")}
}

// lock takes one of the locks beside the ledger.
func (r *Recorder) lock(ctx context.Context, name string) (release func(), err error) {
	path := filepath.Join(string(r.ledger.Dir), name)
	if err := cmp.Or(fileio.MakePrivateDir(string(r.ledger.Dir)), os.WriteFile(path, nil, 0o600)); err != nil {
		return func() {}, err
	}
	release, err = fileio.Lock(ctx, path, lockWait)
	if errors.Is(err, fileio.ErrLocked) {
		err = r.late()
	}
	return release, err
}

// Store asks the controller what is due, puts the runs that have ended on the node's disk, and sends all to the archive.
// Only the last step can hang with the archive's file system.
func (r *Recorder) Store(ctx context.Context) error {
	return errors.Join(r.askController(ctx), r.spoolEnded(ctx), r.send(ctx, true))
}

// storeWhatIsKnown is the store that an epilog waits for. It asks neither the controller nor the site's directory of groups.
func (r *Recorder) storeWhatIsKnown(ctx context.Context) error {
	return errors.Join(r.spoolEnded(ctx), r.send(ctx, false))
}

// run is a record, and what the registry says of its job.
type run struct {
	usage.Record
	key                             string
	isRecorded, hasEnded, isSettled bool
}

// runs returns all that the registry has now.
func (r *Recorder) runs(ctx context.Context) (runs []run, err error) {
	err = r.update(ctx, func(registry *jobs.Registry, ledger *usage.Ledger) {
		now := jobs.Now()
		for _, job := range registry.Jobs {
			next := run{key: job.Key(), isRecorded: isRecorded(job), hasEnded: job.Phase == jobs.Ended, isSettled: job.IsSettled(now)}
			if next.isRecorded {
				next.Record = r.recordOf(*job, ledger)
				next.Provisional = !next.isSettled
			}
			runs = append(runs, next)
		}
	})
	return runs, err
}

// spoolEnded writes a run as soon as it has ended, in case the node goes down, and again once nothing more will be learnt of it.
// Only then does the registry forget it.
func (r *Recorder) spoolEnded(ctx context.Context) error {
	release, err := r.lock(ctx, "spooling")
	defer release()
	if err != nil {
		return err
	}
	runs, err := r.runs(ctx)
	var safe []string
	for _, run := range runs {
		var putErr error
		if run.hasEnded && run.isRecorded {
			run.Provisional = false
			putErr = r.spool().Put(run.Record)
		}
		if putErr == nil && run.isSettled {
			safe = append(safe, run.key)
			r.noteHeat(run.key, run.GPUs)
		}
		err = cmp.Or(err, putErr)
	}
	if safe == nil {
		return err
	}
	return errors.Join(err, r.spool().Trim(spool.MaxWaiting), r.update(ctx, func(registry *jobs.Registry, _ *usage.Ledger) {
		for _, key := range safe {
			registry.Forget(key, jobs.Now())
		}
	}))
}
