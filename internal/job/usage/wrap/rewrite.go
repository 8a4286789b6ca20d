package wrap

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/gresgen/gresgen/internal/fileio"
)

// staleAfter is how long a lock may stay unchanged before it is taken for that of a killed job.
const staleAfter = 10 * time.Second

// rewrite replaces a file with what content returns. No other rewrite, on any node, comes between that call and the replacement.
//
// The lock is a folder, which works on every shared file system. Its holder drafts the new file in that folder.
// To break the lock is to remove the draft, so a holder that was only slow cannot undo what others have written since. It starts again.
func rewrite(path string, content func() ([]byte, error)) (err error) {
	const tries = 3
	for range tries {
		var draft string
		draft, err = lock(filepath.Join(filepath.Dir(path), "."+filepath.Base(path)+".gresgen-lock"))
		if err != nil {
			return err
		}
		err = commit(draft, path, content)
		unlock(draft)
		if !fileio.IsGone(err) {
			break
		}
	}
	return err
}

func commit(draft, path string, content func() ([]byte, error)) error {
	data, err := content()
	if err == nil {
		err = writeTo(draft, os.O_SYNC, data)
	}
	if err != nil {
		return err
	}
	if info, err := os.Stat(path); err == nil {
		_ = os.Chmod(draft, info.Mode().Perm()) // Some file systems have no modes.
	}
	return os.Rename(draft, path)
}

// lock returns the holder's empty draft. It waits for as long as the lock changes hands.
func lock(dir string) (draft string, err error) {
	var holder string
	var since time.Time
	for began := time.Now(); ; {
		draft, err := tryLock(dir)
		if !errors.Is(err, fs.ErrExist) {
			return draft, err
		}
		drafts, _ := os.ReadDir(dir) // It may be gone, or another user's.
		switch now := describeHolder(dir, drafts); {
		case now != holder:
			holder, since = now, time.Now()
		case time.Since(since) > 2*staleAfter:
			return "", fmt.Errorf("the lock %s is stale, and cannot be removed", dir)
		case time.Since(since) > staleAfter:
			for _, stale := range drafts {
				_ = os.Remove(filepath.Join(dir, stale.Name())) // Another waiter may have been quicker.
			}
			_ = syscall.Rmdir(dir)
		}
		time.Sleep(rand.N(min(20*time.Millisecond+time.Since(began)/10, time.Second))) // A thousand nodes must not ask in step.
	}
}

// describeHolder returns a text that changes whenever the lock changes hands.
func describeHolder(dir string, drafts []fs.DirEntry) string {
	if info, err := os.Lstat(dir); err == nil {
		return fmt.Sprint(info.ModTime(), drafts)
	}
	return time.Now().String()
}

// tryLock fails with [fs.ErrExist] if another process has the lock.
func tryLock(dir string) (draft string, err error) {
	if err := os.Mkdir(dir, 0o777); err != nil {
		return "", err
	}
	draft = filepath.Join(dir, fmt.Sprintf("%016x", rand.Uint64()))
	err = writeTo(draft, os.O_CREATE|os.O_EXCL, nil)
	drafts, _ := os.ReadDir(dir) // A waiter may have broken the lock by now, and another may have made it anew.
	if err == nil && len(drafts) == 1 && drafts[0].Name() == filepath.Base(draft) {
		return draft, nil
	}
	unlock(draft)
	if err == nil || fileio.IsGone(err) {
		return "", fs.ErrExist
	}
	return "", err
}

func unlock(draft string) {
	_ = os.Remove(draft)                   // After a rename it is gone.
	_ = syscall.Rmdir(filepath.Dir(draft)) // This fails if the next holder has a draft there.
}
