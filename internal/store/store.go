// Package store writes files so that a reader sees the old or the new, and never half of one.
package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/google/renameio/v2"
	"golang.org/x/sys/unix"
)

// File is a name within a folder, and its content.
type File struct {
	Name    string
	Content []byte
}

// Write replaces those of the files that differ or date from an earlier boot, and returns their names.
// All are written out before any is renamed, so that a full disk changes none. The caller holds the folder's lock.
func Write(dir string, files ...File) (changed []string, err error) {
	var pending []*renameio.PendingFile
	for _, f := range files {
		path := filepath.Join(dir, f.Name)
		litter, _ := filepath.Glob(filepath.Join(dir, "."+f.Name+"[0-9]*")) // from a writer that was killed
		for _, old := range litter {
			_ = os.Remove(old)
		}
		if holds(path, f.Content) && FromThisBoot(path) {
			continue
		}
		p, err := renameio.NewPendingFile(path, renameio.WithTempDir(dir), renameio.WithStaticPermissions(0o644))
		if err != nil {
			return nil, err
		}
		defer p.Cleanup() //nolint:errcheck // The next writer removes what is left.
		if _, err := p.Write(f.Content); err != nil {
			return nil, err
		}
		pending, changed = append(pending, p), append(changed, f.Name)
	}
	for _, p := range pending {
		if err := p.CloseAtomicallyReplace(); err != nil {
			return nil, err
		}
	}
	return changed, nil
}

func holds(path string, content []byte) bool {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() || info.Size() != int64(len(content)) {
		return false
	}
	old, err := os.ReadFile(path)
	return err == nil && bytes.Equal(old, content)
}

// FromThisBoot reports whether a file was written since the machine started.
func FromThisBoot(path string) bool {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() {
		return false
	}
	// What is in memory is from this boot, even if the clock has been stepped since.
	var fs unix.Statfs_t
	var uptime unix.Timespec
	return unix.Statfs(path, &fs) == nil && fs.Type == unix.TMPFS_MAGIC ||
		unix.ClockGettime(unix.CLOCK_BOOTTIME, &uptime) == nil && time.Since(info.ModTime()) <= time.Duration(uptime.Nano())
}

// MakeDir makes a folder that everyone can read, whatever the umask.
func MakeDir(dir string) error {
	if _, err := os.Stat(dir); err == nil {
		return nil
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	return os.Chmod(dir, 0o755)
}

// ErrLocked means that another process held a lock for as long as the caller would wait.
var ErrLocked = errors.New("locked by another process")

// Lock takes the lock on an existing file or folder, which ends with release or with the process.
func Lock(ctx context.Context, path string, wait time.Duration) (release func(), err error) {
	f, err := os.Open(path)
	if err != nil {
		return func() {}, err
	}
	for deadline := time.Now().Add(wait); ; time.Sleep(10 * time.Millisecond) {
		err := unix.Flock(int(f.Fd()), unix.LOCK_EX|unix.LOCK_NB)
		if err == nil {
			return func() { _ = f.Close() }, nil
		}
		if errors.Is(err, unix.EWOULDBLOCK) {
			if ctx.Err() == nil && time.Now().Before(deadline) {
				continue
			}
			err = ErrLocked
		}
		_ = f.Close()
		return func() {}, fmt.Errorf("%s: %w", path, err)
	}
}
