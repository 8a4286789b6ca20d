package stored

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/fileio"
)

// jobsDir has a file for each GPU that a job holds. It is named like the GPU's device file, and has the job's id.
func (d Dir) jobsDir() string { return filepath.Join(string(d), "jobs") }

func noteName(g gres.GPU) string { return filepath.Base(g.Files[len(g.Files)-1]) }

// NoteJob records that a job holds some GPUs.
func (d Dir) NoteJob(ctx context.Context, id string, gpus []gres.GPU) error {
	if err := fileio.MakeDir(d.jobsDir()); err != nil {
		return err
	}
	release, _ := fileio.Lock(ctx, d.jobsDir(), 500*time.Millisecond) // The renames are safe without it.
	defer release()
	var files []fileio.File
	for _, g := range gpus {
		files = append(files, fileio.File{Name: noteName(g), Content: []byte(id + "\n")})
	}
	_, err := fileio.Write(d.jobsDir(), files...)
	return err
}

// ForgetJob undoes NoteJob.
func (d Dir) ForgetJob(id string) {
	for name, holder := range d.notes() {
		if holder == id {
			_ = os.Remove(filepath.Join(d.jobsDir(), name)) // The next job's note replaces it anyway.
		}
	}
}

// Jobs returns the id of the job that holds each of gpus, or "".
func (d Dir) Jobs(gpus []gres.GPU) []string {
	notes, ids := d.notes(), make([]string, len(gpus))
	for i, g := range gpus {
		ids[i] = notes[noteName(g)]
	}
	return ids
}

func (d Dir) notes() map[string]string {
	entries, _ := os.ReadDir(d.jobsDir()) // Without the prolog there is no such folder.
	notes := map[string]string{}
	for _, entry := range entries {
		if id, err := os.ReadFile(filepath.Join(d.jobsDir(), entry.Name())); err == nil {
			notes[entry.Name()] = strings.TrimSpace(string(id))
		}
	}
	return notes
}
