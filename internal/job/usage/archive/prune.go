package archive

import (
	"errors"
	"os"
	"path/filepath"
	"time"
)

// Prune removes the files that have not changed for keep. Of all the nodes that call it, about one a day does the work.
func (d Dir) Prune(now time.Time, keep time.Duration) error {
	const markName = ".pruned"
	if _, err := os.Stat(string(d)); err != nil {
		return ignoreMissing(err)
	}
	if mark, err := os.Lstat(filepath.Join(string(d), markName)); err == nil && isOurs(mark) &&
		now.Sub(mark.ModTime()).Abs() < min(keep/2, 24*time.Hour) {
		return nil
	}
	d, err := d.checked()
	if err == nil {
		err = replace(filepath.Join(string(d), markName), os.Geteuid(), nil)
	}
	if err != nil {
		return err
	}
	uids, err := d.users()
	failures := []error{err}
	for _, uid := range uids {
		running := filepath.Join(d.user(uid), runningName)
		if ownFolder(d.user(uid)) != nil || ownFolder(running) != nil {
			continue
		}
		failures = append(failures, removeOld(d.user(uid), now.Add(-keep), isDay),
			// A running job's file is written only once if its node has no daemon.
			removeOld(running, now.Add(-max(keep, 30*24*time.Hour)), func(string) bool { return true }))
	}
	return errors.Join(failures...)
}

func isDay(name string) bool {
	_, err := time.Parse(time.DateOnly, name)
	return err == nil
}

func removeOld(dir string, before time.Time, isRecord func(name string) bool) error {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if info, gone := entry.Info(); gone == nil && info.Mode().IsRegular() && isRecord(entry.Name()) && info.ModTime().Before(before) {
			err = errors.Join(err, ignoreMissing(os.Remove(filepath.Join(dir, entry.Name()))))
		}
	}
	return err
}
