// Package snapshot records what detection read, as one text file, and replays it.
package snapshot

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/hardware/detect"
	"github.com/gresgen/gresgen/internal/hardware/nvml"
	"github.com/gresgen/gresgen/internal/hardware/probe"
	"github.com/gresgen/gresgen/internal/hardware/sysfs"
)

// Snapshot is a node at one moment.
type Snapshot struct {
	Name  string
	Slurm SlurmRecord

	mu        sync.Mutex
	reads     map[read]outcome
	libraries map[probe.Library][]probe.Attempt
}

// SlurmRecord is what the node's Slurm said, or why it did not.
type SlurmRecord struct {
	Release  gres.Release   `json:"slurm_release,omitempty"`
	Declared *gres.Declared `json:"declared,omitempty"`
	Findings []gres.Finding `json:"findings,omitempty"`
}

type read struct {
	kind sysfs.Kind
	path string
}

type outcome struct {
	content string
	errno   unix.Errno
}

func newSnapshot() *Snapshot {
	return &Snapshot{reads: map[read]outcome{}, libraries: map[probe.Library][]probe.Attempt{}}
}

// Machine replays the snapshot.
func (s *Snapshot) Machine() detect.Machine {
	return detect.Machine{Files: &sysfs.Guard{FS: s, Patience: time.Minute}, Libraries: s}
}

// Read implements [sysfs.FS]. What was not recorded is absent, so later releases can read more files.
func (s *Snapshot) Read(kind sysfs.Kind, path string) (string, error) {
	o, ok := s.reads[read{kind, path}]
	if !ok {
		o.errno = unix.ENOENT
	}
	if o.errno != 0 {
		return "", &fs.PathError{Op: "read", Path: path, Err: sysfs.Cause(o.errno)}
	}
	return o.content, nil
}

// listedDirs are the folders of which a snapshot has every file.
var listedDirs = []string{"/dev/dri", "/dev/nvidia-caps"}

var nvidiaFile = regexp.MustCompile(`^/dev/nvidia[0-9]+$`)

// Covers reports whether a snapshot shows if a device file exists. It records only the folders that hold GPUs' files.
func Covers(file string) bool {
	return slices.Contains(listedDirs, filepath.Dir(file)) || nvidiaFile.MatchString(file)
}

// DeviceFiles returns the device files that the node had, in order, as far as [Covers] goes.
func (s *Snapshot) DeviceFiles() []string {
	files := []string{}
	for r := range s.reads {
		if r.kind == sysfs.Device {
			files = append(files, r.path)
		}
	}
	slices.Sort(files)
	return files
}

// Ask implements [probe.Asker].
func (s *Snapshot) Ask(_ context.Context, r probe.Request) []probe.Attempt {
	return s.libraries[r.Library]
}

type recorder struct {
	*Snapshot
	files sysfs.FS
	asker probe.Asker
}

func (r recorder) Read(kind sysfs.Kind, path string) (string, error) {
	content, err := r.files.Read(kind, path)
	o := outcome{content: scrub(kind, path, content)}
	if err != nil && !errors.As(err, &o.errno) {
		o.errno = unix.EIO
	}
	if o.errno != unix.ENOENT && o.errno != unix.ECANCELED {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.reads[read{kind, path}] = o
	}
	return content, err
}

// scrub drops what identifies the machine or changes from moment to moment.
func scrub(kind sysfs.Kind, path, content string) string {
	lines := strings.Split(content, "\n")
	switch {
	case strings.HasSuffix(path, "/meminfo"):
		lines = slices.DeleteFunc(lines, func(line string) bool { return !strings.Contains(line, "MemTotal:") })
	case strings.HasSuffix(path, "/gids/0"):
		return sysfs.SubnetPrefix(content)
	case strings.HasSuffix(path, "/vpd") && strings.Contains(content, sysfs.SwitchManagementMark):
		return sysfs.SwitchManagementMark
	case strings.HasSuffix(path, "/vpd"), path == sysfs.RoutesFile: // These have serial numbers, and network addresses.
		return ""
	case kind == sysfs.Dir:
		for i, name := range lines {
			lines[i] = sysfs.WithoutMAC(name)
		}
	}
	return strings.Join(lines, "\n")
}

func (r recorder) Ask(ctx context.Context, request probe.Request) []probe.Attempt {
	attempts := r.asker.Ask(ctx, request)
	kept := slices.Clone(attempts)
	for i := range kept {
		kept[i].NVIDIA = slices.Clone(kept[i].NVIDIA)
		for j := range kept[i].NVIDIA {
			kept[i].NVIDIA[j].Readings, kept[i].NVIDIA[j].Serial = nvml.Readings{}, ""
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.libraries[request.Library] = kept
	return attempts
}

// Capture detects with every read going into a new snapshot. It returns detection's error beside it.
func Capture(ctx context.Context, m detect.Machine, o detect.Options) (*Snapshot, detect.Result, error) {
	s := newSnapshot()
	if earlier, isReplay := m.Files.FS.(*Snapshot); isReplay { // The gresgen that made it may have read more files.
		maps.Copy(s.reads, earlier.reads)
	}
	m.Tap = func(fsys sysfs.FS) sysfs.FS { return recorder{s, fsys, nil} }
	m.Libraries = recorder{s, nil, m.Libraries}
	result, err := detect.Run(ctx, m, o)
	// With the files that belong to no GPU, `check` can distinguish a wrong file from a missing one.
	_, late := detect.Read(ctx, m, func(fsys sysfs.FS) struct{} {
		for _, dir := range listedDirs {
			names, _ := sysfs.List(fsys, dir) // The error is recorded.
			for _, name := range names {
				_, _ = fsys.Read(sysfs.Device, dir+"/"+name)
			}
		}
		return struct{}{}
	})
	return s, result, cmp.Or(err, late)
}
