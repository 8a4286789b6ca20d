package wrap

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gresgen/gresgen/internal/fileio"
	"github.com/gresgen/gresgen/internal/job/usage"
	"github.com/gresgen/gresgen/internal/job/usage/report"
	"github.com/gresgen/gresgen/internal/wording"
)

// WriteOutput puts a record into a file of JSON that other nodes, steps and jobs may be writing too.
// It returns a notice for the user if the file has lost something, or if the record had to go to another file.
func WriteOutput(path string, own usage.Record) (notice string, err error) {
	alone := report.JSON([]usage.Job{own.Job})
	if info, err := os.Stat(path); err == nil && (!info.Mode().IsRegular() || isOwnOutput(info)) {
		return "", writeTo(path, os.O_APPEND, alone)
	}
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	err = rewrite(path, func() ([]byte, error) {
		var jobs []usage.Job
		jobs, notice, err = addToFile(path, own)
		return report.JSON(jobs), err
	})
	if err == nil {
		return notice, nil
	}
	beside := fmt.Sprintf("%s.%s.%d", path, filepath.Base(own.Node), os.Getpid())
	if writeTo(beside, os.O_CREATE|os.O_EXCL, alone) != nil {
		return "", err
	}
	return fmt.Sprintf("the report is in %s, since %s cannot take it: %v", beside, path, err), nil
}

// addToFile returns what the file has to hold from now on.
func addToFile(path string, own usage.Record) (jobs []usage.Job, notice string, err error) {
	found, err := report.ReadJSON(path)
	var unreadable *fs.PathError
	var tooLarge *fileio.TooLargeError
	switch {
	case errors.Is(err, fs.ErrNotExist), err != nil && fileio.HasContent(path, nil):
	case errors.As(err, &unreadable), errors.As(err, &tooLarge):
		return nil, "", err
	case err != nil:
		notice = fmt.Sprintf("%s held something else, which this report has replaced", path)
	}
	jobs, replaced := add(found, own)
	if replaced > 0 {
		notice = fmt.Sprintf("this report has replaced %s in %s", wording.Count(replaced, "earlier report"), path)
	}
	return jobs, notice, nil
}

// add returns the reports with a record among them, the latest first. It joins the record to the other nodes' part of its step.
// Like any output file, the file starts afresh for a new run: it drops the reports of other jobs that were over before this one began.
func add(reports []usage.Job, own usage.Record) (kept []usage.Job, replaced int) {
	current := map[string]bool{submission(own.Job): true}
	for _, job := range reports {
		if !job.End.Before(own.Start) {
			current[submission(job)] = true
		}
	}
	parts := []usage.Record{own}
	for _, job := range reports {
		other := usage.Record{Node: "the other nodes", Job: job}
		hasOwnNode := slices.ContainsFunc(job.GPUs, func(g usage.GPU) bool { return g.Node == own.Node })
		switch {
		case len(parts) == 1 && own.Nodes > 1 && other.SameRun(own) && !hasOwnNode:
			parts = append(parts, other)
		case job.ID != "" && current[submission(job)], !job.End.Before(own.Start):
			kept = append(kept, job)
		default:
			replaced++
		}
	}
	kept = append(usage.Join(parts), kept...)
	slices.SortStableFunc(kept, func(a, b usage.Job) int { return b.Start.Compare(a.Start) })
	return kept, replaced
}

// submission returns the id that all of a job's steps share, and all tasks of an array. Outside Slurm it is "".
func submission(job usage.Job) string {
	if end := strings.IndexAny(job.Alias, "_+"); end > 0 {
		return job.Alias[:end]
	}
	return job.ID
}

// isOwnOutput reports whether a file is where the job's output goes, as /dev/stdout is. A rename would lose that output.
func isOwnOutput(info fs.FileInfo) bool {
	return slices.ContainsFunc([]*os.File{os.Stdout, os.Stderr}, func(f *os.File) bool {
		own, err := f.Stat()
		return err == nil && os.SameFile(info, own)
	})
}

func writeTo(path string, flags int, data []byte) error {
	f, err := os.OpenFile(path, os.O_WRONLY|flags, 0o666)
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	return errors.Join(err, f.Close())
}
