package wrap

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/fileio"
	"github.com/gresgen/gresgen/internal/job/usage"
	"github.com/gresgen/gresgen/internal/node/render"
	"github.com/gresgen/gresgen/internal/slurm/jobenv"
)

// Ranks are the ranks on a node that keep one ledger together.
type Ranks interface {
	// Claim returns those of a rank's GPUs that it has to read, because no other rank does.
	Claim(gpus []gres.GPU) []gres.GPU
	Update(ctx context.Context, change func(*usage.Ledger)) error
	// Leave is a rank's last Update. With an error, change has still been called for a report.
	Leave(ctx context.Context, change func(l *usage.Ledger, isLast bool)) error
}

// Alone is a rank without others. It needs no file.
type Alone struct{ ledger usage.Ledger }

// Claim implements [Ranks].
func (*Alone) Claim(gpus []gres.GPU) []gres.GPU { return gpus }

// Update implements [Ranks].
func (a *Alone) Update(_ context.Context, change func(*usage.Ledger)) error {
	change(&a.ledger)
	return nil
}

// Leave implements [Ranks].
func (a *Alone) Leave(_ context.Context, change func(*usage.Ledger, bool)) error {
	change(&a.ledger, true)
	return nil
}

// together are ranks that meet in a folder. Each holds a lock on a file there while it lives, and on one for each GPU that it reads.
type together struct {
	usage.LedgerDir
	count int
	// held has the function that releases each lock, by its file's name.
	held map[string]func()
	// lastSeen is the ledger as this rank last had it, for a report without the others.
	lastSeen *usage.Ledger
	// apartBecause is why this rank could not start a ledger with the others, or nil.
	apartBecause error
}

// lateWait is how long the last rank waits for one that has not even started.
var lateWait = 3 * time.Second

// Join meets the other ranks of a launch, in a folder below parent.
func Join(parent, launch string, rank jobenv.Rank) (Ranks, error) {
	if rank.Count <= 1 {
		return &Alone{}, nil
	}
	dir := filepath.Join(parent, fmt.Sprintf("gresgen-usage-%d-%s", os.Getuid(), launch))
	if err := os.Mkdir(dir, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	info, err := os.Lstat(dir)
	if err != nil || !info.IsDir() || info.Mode()&0o077 != 0 || int(info.Sys().(*syscall.Stat_t).Uid) != os.Geteuid() {
		return nil, fmt.Errorf("%s is not this user's own folder", dir)
	}
	t := &together{LedgerDir: usage.LedgerDir(dir), count: rank.Count, held: map[string]func(){}}
	return t, t.lock(fmt.Sprintf("rank.%d.%d", rank.Index, os.Getpid()), time.Second)
}

func (t *together) lock(name string, wait time.Duration) error {
	path := filepath.Join(string(t.LedgerDir), name)
	if err := os.WriteFile(path, nil, 0o600); err != nil {
		return err
	}
	release, err := fileio.Lock(context.Background(), path, wait)
	if err == nil {
		t.held[name] = release
	}
	return err
}

func (t *together) Claim(gpus []gres.GPU) []gres.GPU {
	return slices.DeleteFunc(slices.Clone(gpus), func(g gres.GPU) bool {
		name := "gpu." + render.FileName(g)
		return t.apartBecause == nil && t.held[name] == nil && t.lock(name, 0) != nil
	})
}

// Update never fails to start a ledger. A rank that cannot do so with the others keeps one of its own, and reports for itself.
func (t *together) Update(ctx context.Context, change func(*usage.Ledger)) error {
	if t.apartBecause != nil {
		change(t.lastSeen)
		return nil
	}
	var seen *usage.Ledger
	err := t.LedgerDir.Update(ctx, func(l *usage.Ledger) {
		change(l)
		seen = l
	})
	if err != nil && t.lastSeen == nil {
		t.release()
		t.apartBecause, t.lastSeen = err, &usage.Ledger{}
		return t.Update(ctx, change)
	}
	t.lastSeen = cmp.Or(seen, t.lastSeen)
	return err
}

func (t *together) release() {
	for _, release := range t.held {
		release()
	}
}

// Leave makes this rank the last if it cannot reach the others: a report too many is better than none.
func (t *together) Leave(ctx context.Context, change func(*usage.Ledger, bool)) error {
	err := t.apartBecause
	if err == nil {
		err = t.leaveTogether(ctx, change)
	}
	if err == nil {
		return nil
	}
	t.release()
	change(cmp.Or(t.lastSeen, &usage.Ledger{}), true)
	return fmt.Errorf("this rank reports for itself, as it has lost touch with the others: %w", err)
}

func (t *together) leaveTogether(ctx context.Context, change func(*usage.Ledger, bool)) error {
	hasWaited := false
	for deadline := time.Now().Add(lateWait); ; time.Sleep(50 * time.Millisecond) {
		var isLast, waits bool
		err := t.LedgerDir.Update(ctx, func(l *usage.Ledger) {
			t.release()
			joined, living := t.census(ctx)
			waits = living == 0 && joined < t.count && time.Now().Before(deadline)
			isLast = living == 0 && !waits
			change(l, isLast)
		})
		switch {
		case isLast:
			_ = os.RemoveAll(string(t.LedgerDir)) // A rank that still waits may be writing there, and tries too.
			return nil
		case hasWaited && errors.Is(err, fs.ErrNotExist): // A later rank has come, and has made the report.
			return nil
		case !waits:
			return err
		}
		hasWaited = true
	}
}

// census counts the ranks that have come, and those of them that are still there.
func (t *together) census(ctx context.Context) (joined, living int) {
	paths, _ := filepath.Glob(filepath.Join(string(t.LedgerDir), "rank.*")) // The pattern is valid.
	for _, path := range paths {
		release, err := fileio.Lock(ctx, path, 0)
		release()
		if errors.Is(err, fileio.ErrLocked) {
			living++
		}
	}
	return len(paths), living
}
