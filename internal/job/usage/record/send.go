package record

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gresgen/gresgen/internal/job/usage"
	"github.com/gresgen/gresgen/internal/job/usage/archive"
	"github.com/gresgen/gresgen/internal/job/usage/spool"
	"github.com/gresgen/gresgen/internal/node/jobs"
)

// sending is one visit to the archive.
type sending struct {
	*Recorder
	store       *archive.Store
	destination spool.Destination
	// sent names the final records of this visit, which need not be searched for in the archive.
	sent map[string]bool
}

// send copies the waiting and the running records to the archive, and sets the group that may read them if withGroup is set.
func (r *Recorder) send(ctx context.Context, withGroup bool) error {
	release, err := r.lock(ctx, "storing")
	defer release()
	if err != nil {
		return err
	}
	s := sending{Recorder: r, destination: r.spool().Destination(r.Archive), sent: map[string]bool{}}
	registry, err := r.registry.Read()
	if err != nil {
		return err
	}
	if len(registry.Jobs)+len(s.destination.Nodes)+len(r.spool().List(spool.Waiting)) == 0 && s.destination.Mount == "" {
		return nil // A node that has never had a job with a record makes no folder.
	}
	r.noteSending(errSending)
	err = s.run(ctx, withGroup)
	r.noteSending(err)
	return err
}

func (s *sending) run(ctx context.Context, withGroup bool) (err error) {
	s.store, err = s.spool().Open(&s.destination, s.Processes.Root)
	if err != nil {
		return err
	}
	defer s.store.Close()
	keepErr := s.store.Keep(s.Keep)

	// The spool is listed first. A file whose run the registry no longer has after that is final.
	files := s.spool().List(spool.Waiting)
	runs, err := s.runs(ctx)
	if err != nil {
		return err
	}
	var open []usage.Record
	for _, run := range runs {
		if run.isRecorded {
			open = append(open, run.Record)
			files = slices.DeleteFunc(files, func(f spool.File) bool { return f.Name() == spool.Name(run.Record) })
		}
	}
	ownErr := s.sendOwnCopies()
	for batch := range slices.Chunk(files, 1000) {
		if err := s.sendFinal(batch); err != nil {
			return err
		}
	}
	if len(files) > 0 {
		ownErr = s.sendOwnCopies()
	}
	err = errors.Join(s.sendOpen(open), keepErr)
	if withGroup {
		err = errors.Join(err, s.letRead())
	}
	return errors.Join(err, ownErr)
}

// read returns the records of some files, and drops the files that are damaged.
func (s *sending) read(files []spool.File) (good []spool.File, records []usage.Record, err error) {
	for _, f := range files {
		record, err := f.Read()
		switch pathErr := (*fs.PathError)(nil); {
		case err == nil:
			good, records = append(good, f), append(records, record)
		case errors.Is(err, fs.ErrNotExist):
		case errors.As(err, &pathErr):
			return nil, nil, err
		default:
			if err := s.spool().Drop(f); err != nil {
				return nil, nil, err
			}
		}
	}
	return good, records, nil
}

func (s *sending) sendFinal(files []spool.File) error {
	files, records, err := s.read(files)
	if err == nil {
		err = s.store.Add(records)
	}
	for i := 0; i < len(files) && err == nil; i++ {
		s.sent[files[i].Name()] = true
		if files[i].Move(spool.NoOwnCopy) != nil { // The node's disk is full, so this copy gets only one try.
			_ = s.store.AddOwn(records[i].UID, records[i:i+1])
			err = files[i].Remove()
		}
	}
	return err
}

// sendOwnCopies tries each user's copy for a week. A user who has spoilt theirs, or has no quota left, holds up nobody else.
func (s *sending) sendOwnCopies() (err error) {
	for batch := range slices.Chunk(s.spool().List(spool.NoOwnCopy), 1000) {
		files, records, readErr := s.read(batch)
		byUser := map[int][]usage.Record{}
		for _, r := range records {
			byUser[r.UID] = append(byUser[r.UID], r)
		}
		failed := map[int]bool{}
		for uid, own := range byUser {
			if ownErr := s.store.AddOwn(uid, own); ownErr != nil {
				failed[uid], err = true, ownCopyError{uid, ownErr}
			}
		}
		for i, f := range files {
			switch {
			case failed[records[i].UID] && !f.IsOld():
			case s.destination.WasEmpty && f.Move(spool.Sent) == nil:
			default:
				readErr = cmp.Or(readErr, f.Remove())
			}
		}
		err = cmp.Or(readErr, err)
	}
	return err
}

type ownCopyError struct {
	uid int
	err error
}

func (e ownCopyError) Error() string {
	return fmt.Sprintf("the site has the records, but user %d's own copy cannot be written: %v", e.uid, e.err)
}

// sendOpen stores the records that may still change. A run that was stored so, and that the node no longer knows, is incomplete.
func (s *sending) sendOpen(open []usage.Record) error {
	nodes := slices.Clone(s.destination.Nodes)
	for _, r := range open {
		if !slices.Contains(nodes, archive.NodeOf(r)) {
			nodes = append(nodes, archive.NodeOf(r))
		}
	}
	s.destination.Nodes = nodes
	if err := s.spool().Remember(s.destination); err != nil {
		return err
	}
	for _, node := range nodes {
		before, err := s.store.Running(node)
		if err != nil {
			return err
		}
		now := slices.DeleteFunc(slices.Clone(open), func(r usage.Record) bool { return archive.NodeOf(r) != node })
		for _, r := range before {
			switch {
			case slices.ContainsFunc(open, func(known usage.Record) bool { return spool.Name(known) == spool.Name(r) }):
			case s.sent[spool.Name(r)]:
			case s.spool().Has(r): // It has ended during this store.
				now = append(now, r)
			default:
				err = cmp.Or(err, s.closeLost(r))
			}
		}
		if err == nil {
			err = s.store.SetRunning(node, before, now)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *sending) closeLost(r usage.Record) error {
	if isStored, err := s.store.Has(r); isStored || err != nil {
		return err
	}
	if r.State == usage.Running {
		r.State, r.IncompleteBecause = usage.Incomplete, jobs.Rebooted
	}
	r.Provisional, r.StaleAfter = false, time.Time{}
	lost := []usage.Record{r}
	_ = s.store.AddOwn(r.UID, lost) // The site's copy is the one that must not be lost.
	return s.store.Add(lost)
}

// letRead gives the site's records to the group of the settings. getent also knows the groups of a directory, which Go does not.
func (s *sending) letRead() error {
	const notFound = 2
	gid, err := strconv.Atoi(s.Group)
	if s.Group == "" {
		return s.store.LetRead(-1)
	} else if err == nil {
		return s.store.LetRead(gid)
	}
	ctx, cancel := context.WithTimeout(context.Background(), lockWait/2)
	defer cancel()
	entry, err := exec.CommandContext(ctx, "/usr/bin/getent", "group", s.Group).Output()
	if exit := (*exec.ExitError)(nil); errors.As(err, &exit) && exit.ExitCode() == notFound {
		if s.Group == DefaultGroup {
			return nil
		}
		return fmt.Errorf("usage_group = %s: there is no such group", s.Group)
	}
	if fields := strings.Split(string(entry), ":"); err == nil && len(fields) > 2 {
		gid, err = strconv.Atoi(fields[2])
	}
	if err != nil {
		return fmt.Errorf("usage_group = %s: %w", s.Group, err)
	}
	return s.store.LetRead(gid)
}

// DefaultGroup lets Slurm's own account read the records, for the mail at a job's end.
const DefaultGroup = "slurm"

// tidy tidies the archive if that is due, and the spool. It takes no lock of the store's, as it can take long.
func (r *Recorder) tidy() error {
	destination := r.spool().Destination(r.Archive)
	if destination.Mount == "" {
		return nil
	}
	for _, f := range r.spool().List(spool.Sent) {
		if !f.IsOld() {
			break
		}
		_ = f.Remove() // The next tidying tries again.
	}
	store, err := r.Archive.Open()
	if err != nil {
		return err
	}
	defer store.Close()
	if id, isMarked, err := store.ID(); !isMarked || id != destination.ID {
		return err
	}
	if err := store.Prepare(); err != nil {
		return err
	}
	return store.Tidy(time.Now())
}
