package jobs

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/gresgen/gresgen/internal/fileio"
	"github.com/gresgen/gresgen/internal/hardware/process"
	"github.com/gresgen/gresgen/internal/node/stored"
)

const (
	fileName        = "jobs.json"
	format, version = "gresgen-jobs", 1
)

type registryFile struct {
	Format  string `json:"format"`
	Version int    `json:"version"`
	Boot    string `json:"boot"`
	Registry
}

// File is the registry as the prolog, the epilog and the daemon share it. Only root can read it. It is not for several goroutines.
type File struct {
	RunDir    stored.Dir
	Processes process.Table

	// known is the registry that content holds. It spares the daemon decoding an unchanged file.
	known   *Registry
	content []byte
	// boot is the machine's, as of the last decoding.
	boot string
}

// Dir is the registry's own folder.
func (f *File) Dir() string { return filepath.Join(string(f.RunDir), "registry") }

// Read returns the registry, which the caller must not change. Without a file it is empty.
func (f *File) Read() (*Registry, error) { return f.read(nil) }

// read gives the files of an earlier release that it has taken in to found, if that is not nil.
func (f *File) read(found *oldFiles) (*Registry, error) {
	path := filepath.Join(f.Dir(), fileName)
	content, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	old := readOldFiles(f.RunDir, content == nil)
	if found != nil {
		*found = old
	}
	if content != nil && bytes.Equal(content, f.content) && old.isEmpty() {
		return f.known, nil
	}
	var file registryFile
	switch damaged := json.Unmarshal(content, &file) != nil; {
	case file.Version > version:
		return nil, fmt.Errorf("%s has version %d, from a later gresgen", path, file.Version)
	case damaged || file.Format != format: // The stored records of its jobs will say that they are incomplete.
		file = registryFile{}
	}
	r := &file.Registry
	f.boot = f.Processes.BootID()
	if f.boot != file.Boot && f.boot != "" && file.Boot != "" {
		r.reboot()
	}
	old.addTo(r, f.boot)
	f.known, f.content = r, content
	return r, nil
}

// reboot ends the jobs of an earlier boot, where the run folder has outlasted it.
func (r *Registry) reboot() {
	r.Past = nil
	for _, j := range r.Jobs {
		if j.Phase != Ended {
			j.lose(Rebooted)
		}
		j.NextQuestion, j.CheckUntil = 0, 0
	}
}

// MakeDir makes the registry's folder.
func (f *File) MakeDir() error { return fileio.MakePrivateDir(f.Dir()) }

// Update changes the registry under its lock. change must not wait for anything. If it fails, its changes are dropped.
func (f *File) Update(ctx context.Context, change func(*Registry) error) error {
	if err := f.MakeDir(); err != nil {
		return err
	}
	release, err := fileio.Lock(ctx, f.Dir(), 5*time.Second)
	defer release()
	if err != nil {
		return err
	}
	var old oldFiles
	r, err := f.read(&old)
	if err == nil && (f.content == nil || !old.isEmpty()) { // Keep what an earlier release has left, before change can replace its ledger.
		err = f.write(r)
	}
	if err == nil {
		old.remove()
		err = change(r)
	}
	if err == nil {
		err = f.write(r)
	}
	if err != nil {
		f.known, f.content = nil, nil
	}
	return err
}

func (f *File) write(r *Registry) error {
	content, err := json.Marshal(registryFile{format, version, f.boot, *r})
	if err == nil && !bytes.Equal(content, f.content) {
		_, err = fileio.Write(f.Dir(), fileio.File{Name: fileName, Content: content, Renew: true})
		f.content = content
	}
	return err
}
