package stored

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gresgen/gresgen/internal/fileio"
)

// Job is the prolog's note of a job that holds GPUs.
type Job struct {
	Format  string `json:"format"`
	Version int    `json:"version"`
	ID      string `json:"id"`
	SLUID   string `json:"sluid,omitempty"`
	User    string `json:"user,omitempty"`
	Account string `json:"account,omitempty"`
	// Started is in clock ticks since the boot, or 0 if unknown.
	Started uint64 `json:"started,omitempty"`
	// GPUs holds the name of each one's own device file. Shared is set if other jobs may have them too.
	GPUs   []string `json:"gpus"`
	Shared bool     `json:"shared,omitempty"`
	// UnownedBefore holds, by address, the bytes that were in use before the job and belonged to no process.
	UnownedBefore map[string]int `json:"unowned_before,omitempty"`
}

const (
	jobFormat, jobVersion = "gresgen-job", 1
	jobSuffix             = ".json"
)

// jobsDir has a file for each job. gresgen 0.2 had one for each GPU instead, named like its device file, with the job's id.
func (d Dir) jobsDir() string { return filepath.Join(string(d), "jobs") }

// NoteJob records a job. Any other that had one of its GPUs to itself must have lost its epilog, and is forgotten.
func (d Dir) NoteJob(job Job) error {
	if _, err := strconv.ParseUint(job.ID, 10, 64); err != nil {
		return fmt.Errorf("%.40q is not a job id", job.ID)
	}
	if err := fileio.MakeDir(d.jobsDir()); err != nil {
		return err
	}
	for name, other := range new(JobCache).notes(d) {
		if !job.Shared && slices.ContainsFunc(other.GPUs, func(gpu string) bool { return slices.Contains(job.GPUs, gpu) }) {
			_ = os.Remove(filepath.Join(d.jobsDir(), name)) // The job's epilog may have removed it already.
		}
	}
	job.Format, job.Version = jobFormat, jobVersion
	data, err := json.Marshal(job)
	if err == nil {
		_, err = fileio.Write(d.jobsDir(), fileio.File{Name: job.ID + jobSuffix, Content: append(data, '\n')})
	}
	return err
}

// ForgetJob undoes NoteJob, and returns the note. If there was none, the result has only the id.
func (d Dir) ForgetJob(id string) Job {
	found := Job{ID: id}
	for name, job := range new(JobCache).notes(d) {
		if job.ID == id {
			found = job
			_ = os.Remove(filepath.Join(d.jobsDir(), name)) // The next job on its GPUs tries again.
		}
	}
	return found
}

// JobCache keeps the daemon from reading unchanged notes again. The zero value is ready.
type JobCache struct{ known map[string]cachedJob }

type cachedJob struct {
	Job
	written time.Time
}

// Read returns the jobs that have been noted.
func (c *JobCache) Read(d Dir) []Job {
	notes := c.notes(d)
	jobs := make([]Job, 0, len(notes))
	for _, name := range slices.Sorted(maps.Keys(notes)) {
		jobs = append(jobs, notes[name])
	}
	return jobs
}

// notes returns the jobs by their files' names.
func (c *JobCache) notes(d Dir) map[string]Job {
	entries, _ := os.ReadDir(d.jobsDir()) // Without the prolog there is no such folder.
	notes, known := map[string]Job{}, map[string]cachedJob{}
	for _, entry := range entries {
		name := entry.Name()
		info, err := entry.Info()
		if err != nil || strings.HasPrefix(name, ".") {
			continue
		}
		note := c.known[name]
		if !note.written.Equal(info.ModTime()) {
			note = cachedJob{readNote(filepath.Join(d.jobsDir(), name)), info.ModTime()}
		}
		if note.ID != "" {
			notes[name], known[name] = note.Job, note
		}
	}
	c.known = known
	return notes
}

// readNote returns a job without an id for a note that is gone or damaged.
func readNote(path string) Job {
	data, _ := os.ReadFile(path)
	if !strings.HasSuffix(path, jobSuffix) {
		return Job{ID: strings.TrimSpace(string(data)), GPUs: []string{filepath.Base(path)}}
	}
	var job Job
	if json.Unmarshal(data, &job) != nil || job.Format != jobFormat || job.Version != jobVersion {
		return Job{}
	}
	return job
}
