package wrap

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/google/renameio/v2"

	"github.com/gresgen/gresgen/internal/job/usage"
	"github.com/gresgen/gresgen/internal/job/usage/report"
)

// WriteOutput writes a record's JSON to a file. With several nodes, each adds its GPUs to what the others have written there.
func WriteOutput(path string, own usage.Record, severalNodes bool) error {
	if info, err := os.Stat(path); err == nil && (!info.Mode().IsRegular() || isOwnOutput(info)) {
		return appendTo(path, report.JSON([]usage.Job{own.Job}))
	}
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	records := []usage.Record{own}
	if severalNodes {
		defer lock(path + ".lock")()
		others, _ := report.ReadJSON(path) // Anything else in the file is from an earlier run.
		for _, job := range others {
			other := usage.Record{Node: "others", Job: job}
			if other.SameRun(own) && !slices.ContainsFunc(job.GPUs, func(g usage.GPU) bool { return g.Node == own.Node }) {
				records = append(records, other)
			}
		}
	}
	return renameio.WriteFile(path, report.JSON(usage.Join(records)), 0o666, renameio.WithTempDir(filepath.Dir(path)))
}

// isOwnOutput reports whether a file is where the job's output goes, as /dev/stdout is. A rename would lose that output.
func isOwnOutput(info fs.FileInfo) bool {
	return slices.ContainsFunc([]*os.File{os.Stdout, os.Stderr}, func(f *os.File) bool {
		own, err := f.Stat()
		return err == nil && os.SameFile(info, own)
	})
}

func appendTo(path string, data []byte) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	return errors.Join(err, f.Close())
}

// lock makes a folder, which works on every shared file system. One that stays unchanged for long was left by a killed job.
func lock(path string) (release func()) {
	const stale = 10 * time.Second
	var made time.Time
	for since := time.Now(); errors.Is(os.Mkdir(path, 0o700), fs.ErrExist) && time.Since(since) < stale; {
		if info, err := os.Lstat(path); err == nil && !info.ModTime().Equal(made) {
			made, since = info.ModTime(), time.Now()
		}
		time.Sleep(20 * time.Millisecond)
	}
	return func() { _ = syscall.Rmdir(path) } // If the folder could not be made, the write says why.
}
