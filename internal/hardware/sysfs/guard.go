package sysfs

import (
	"context"
	"fmt"
	"io/fs"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// Guard survives reads that block, which cannot be cancelled.
//
// A job reads at full speed on its own goroutine. When one read stalls, the job is abandoned
// and run again with that path failing at once. A path is not read again while an earlier
// read of it is still out, so threads do not pile up.
type Guard struct {
	FS       FS
	Patience time.Duration

	mu      sync.Mutex
	blocked map[string]bool
}

// attempt is one run of a job. The guard's mutex covers its fields.
type attempt struct {
	guard     *Guard
	givenUp   map[string]bool // a slow read that has since returned must not restart the job for ever
	path      string
	since     time.Time
	abandoned bool
}

// Watch runs job, perhaps several times, so job must keep its results to itself until it returns.
// It fails only when ctx ends.
func Watch[T any](ctx context.Context, g *Guard, job func(FS) T) (T, error) {
	givenUp := map[string]bool{}
	for {
		patience := g.Patience
		if deadline, ok := ctx.Deadline(); ok { // Leave time for more than one stalled file.
			patience = min(patience, max(time.Until(deadline)/5, 20*time.Millisecond))
		}
		a := &attempt{guard: g, givenUp: givenUp}
		done := make(chan T, 1)
		go func() { done <- job(a) }()
		for !a.abandon(patience) {
			select {
			case result := <-done:
				return result, nil
			case <-time.After(patience / 4):
			case <-ctx.Done():
				a.abandon(0) // A job that is not inside a read ends by itself.
				var none T
				return none, fmt.Errorf("timed out while reading the kernel's files: %w", context.Cause(ctx))
			}
		}
	}
}

// abandon gives up the attempt if its current read has taken longer than patience.
func (a *attempt) abandon(patience time.Duration) bool {
	g := a.guard
	g.mu.Lock()
	defer g.mu.Unlock()
	if a.path == "" || time.Since(a.since) < patience {
		return false
	}
	if g.blocked == nil {
		g.blocked = map[string]bool{}
	}
	a.abandoned, a.givenUp[a.path], g.blocked[a.path] = true, true, true
	return true
}

func (a *attempt) Read(kind Kind, path string) (string, error) {
	g := a.guard
	g.mu.Lock()
	defer g.mu.Unlock()
	if a.abandoned {
		return "", unix.ECANCELED
	}
	if g.blocked[path] || a.givenUp[path] {
		return "", &fs.PathError{Op: "read", Path: path, Err: blockedError{}}
	}
	a.path, a.since = path, time.Now()
	g.mu.Unlock()
	content, err := g.FS.Read(kind, path)
	g.mu.Lock()
	a.path = ""
	if a.abandoned {
		delete(g.blocked, path)
		return "", unix.ECANCELED
	}
	return content, err
}

type blockedError struct{}

func (blockedError) Error() string { return "timed out" }
func (blockedError) Unwrap() error { return unix.ETIMEDOUT }

// Cause returns the error for a read that failed with errno.
func Cause(errno unix.Errno) error {
	if errno == unix.ETIMEDOUT {
		return blockedError{}
	}
	return errno
}
