package fileio

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// ErrLocked means that another process held a lock for as long as the caller would wait.
var ErrLocked = errors.New("locked by another process")

// Lock locks an existing file or folder, until release is called or the process ends.
func Lock(ctx context.Context, path string, wait time.Duration) (release func(), err error) {
	f, err := os.Open(path)
	if err != nil {
		return func() {}, err
	}
	for began := time.Now(); ; time.Sleep(min(time.Millisecond+time.Since(began)/4, 10*time.Millisecond)) { // Most are held only briefly.
		err := unix.Flock(int(f.Fd()), unix.LOCK_EX|unix.LOCK_NB)
		if err == nil {
			return func() { _ = f.Close() }, nil
		}
		if errors.Is(err, unix.EWOULDBLOCK) {
			if ctx.Err() == nil && time.Since(began) < wait {
				continue
			}
			err = ErrLocked
		}
		_ = f.Close()
		return func() {}, fmt.Errorf("%s: %w", path, err)
	}
}
