package check

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/hardware/detect"
	"github.com/gresgen/gresgen/internal/hardware/snapshot"
	"github.com/gresgen/gresgen/internal/hardware/sysfs"
	"github.com/gresgen/gresgen/internal/node/inspect"
	"github.com/gresgen/gresgen/slurmconf"
)

// ErrNoGresConf means that there is no configuration to check.
var ErrNoGresConf = errors.New("found no slurm.conf; name the files with --slurm-conf and --gres-conf")

// GresConf reads the file at path or, if that is "", the one beside slurm.conf, which Slurm can do without.
func GresConf(v inspect.View, path string, substitutes map[string]string) (*slurmconf.GresConf, error) {
	if path != "" {
		return slurmconf.ReadGresConf(path, v.Node.Name, substitutes)
	}
	if v.Site.Config == nil {
		return nil, ErrNoGresConf
	}
	path = v.Site.Config.Beside("gres.conf")
	conf, err := slurmconf.ReadGresConf(path, v.Node.Name, substitutes)
	if errors.Is(err, fs.ErrNotExist) {
		return slurmconf.ReadGresConf(path, v.Node.Name, map[string]string{path: ""})
	}
	return conf, err
}

// Devices fills in setup's Exists and Resolve for the device files that a gres.conf names.
type Devices func(ctx context.Context, conf *slurmconf.GresConf, setup *slurmconf.Setup) error

// Live looks at the device files of a running machine, and follows links such as those in /dev/dri/by-path.
func Live(m detect.Machine) Devices {
	return func(ctx context.Context, conf *slurmconf.GresConf, setup *slurmconf.Setup) error {
		type file struct {
			missing bool
			target  string
		}
		files, err := detect.Read(ctx, m, func(fsys sysfs.FS) map[string]file {
			files := map[string]file{}
			for _, r := range conf.Records {
				for _, path := range r.Files {
					_, err := fsys.Read(sysfs.Device, path)
					target, notLink := fsys.Read(sysfs.Link, path)
					switch {
					case notLink != nil:
						target = filepath.Clean(path)
					case !filepath.IsAbs(target):
						target = filepath.Join(filepath.Dir(path), target)
					}
					files[path] = file{sysfs.Absent(err), target}
				}
			}
			return files
		})
		setup.Exists = func(path string) bool { return !files[path].missing }
		setup.Resolve = func(path string) string { return cmp.Or(files[path].target, path) }
		return err
	}
}

// Replayed is Live for a snapshot, which records only some device files.
func Replayed(m detect.Machine, n *gres.Node) Devices {
	return func(ctx context.Context, conf *slurmconf.GresConf, setup *slurmconf.Setup) error {
		err := Live(m)(ctx, conf, setup)
		exists := setup.Exists
		err = cmp.Or(err, Answered(n, nil)(ctx, conf, setup))
		setup.Exists = func(path string) bool { return exists(path) || !snapshot.Covers(path) }
		return err
	}
}

// Answered is Live for a record collected from another node. files is the sorted list of its snapshot's device files.
// It is nil for a JSON record, which names only the GPUs' own files.
func Answered(n *gres.Node, files []string) Devices {
	return func(_ context.Context, _ *slurmconf.GresConf, setup *slurmconf.Setup) error {
		setup.Exists = func(path string) bool {
			_, seen := slices.BinarySearch(files, filepath.Clean(path))
			return seen || files == nil || !snapshot.Covers(path)
		}
		setup.Resolve = func(path string) string { return resolveRemote(n, path, snapshot.Covers(filepath.Clean(path))) }
		return nil
	}
}

// resolveRemote resolves a device path on another node from its record. It returns "" if the record does not cover the path.
func resolveRemote(n *gres.Node, path string, known bool) string {
	if known {
		return filepath.Clean(path)
	}
	for _, g := range n.All() {
		if len(g.Files) > 0 && path == "/dev/dri/by-path/pci-"+g.PCI+"-render" {
			return g.Files[0]
		}
	}
	return ""
}

// Files checks a gres.conf, and the view's slurm.conf and cgroup.conf, against the hardware.
func Files(ctx context.Context, devices Devices, v inspect.View, conf *slurmconf.GresConf) ([]gres.Finding, error) {
	setup := slurmconf.Setup{Config: v.Site.Config, GresConf: conf}
	if setup.Config != nil {
		constrains, err := setup.Config.ConstrainsDevices()
		if err != nil {
			return nil, inspect.InputError{Err: err}
		}
		setup.ConstrainDevices = constrains
	}
	if err := devices(ctx, conf, &setup); err != nil {
		return nil, err
	}
	n := *v.Node
	n.Declared = v.Site.Declared // Slurm uses the declaration even if follow_slurm = no makes the fragment ignore it.
	return slurmconf.Check(&n, setup), nil
}
