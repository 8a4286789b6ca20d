package check

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/detect"
	"github.com/gresgen/gresgen/internal/inspect"
	"github.com/gresgen/gresgen/internal/sysfs"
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

// Files holds a gres.conf, and the slurm.conf and cgroup.conf of the view, against the hardware.
func Files(ctx context.Context, m detect.Machine, v inspect.View, conf *slurmconf.GresConf) ([]gres.Finding, error) {
	resolved := *conf
	resolved.Records = slices.Clone(conf.Records)
	setup := slurmconf.Setup{Config: v.Site.Config, GresConf: &resolved}
	if setup.Config != nil {
		var err error
		setup.ConstrainDevices, err = setup.Config.ConstrainsDevices()
		if err != nil {
			return nil, inspect.InputError{Err: err}
		}
	}
	type files struct {
		missing map[string]bool
		targets map[string]string
	}
	found, err := detect.Read(ctx, m, func(fsys sysfs.FS) files {
		f := files{map[string]bool{}, map[string]string{}}
		for _, r := range conf.Records {
			for _, file := range r.Files {
				_, err := fsys.Read(sysfs.Device, file)
				f.missing[file] = sysfs.Absent(err)
				if target, err := fsys.Read(sysfs.Link, file); err == nil { // as in /dev/dri/by-path
					if !filepath.IsAbs(target) {
						target = filepath.Join(filepath.Dir(file), target)
					}
					f.targets[file] = target
				}
			}
		}
		return f
	})
	if err != nil {
		return nil, err
	}
	for i, r := range resolved.Records {
		resolved.Records[i].Files = slices.Clone(r.Files)
		for j, file := range r.Files {
			if !found.missing[file] {
				resolved.Records[i].Files[j] = cmp.Or(found.targets[file], filepath.Clean(file))
			}
		}
	}
	setup.Exists = func(path string) bool { return !found.missing[path] }
	return slurmconf.Check(v.Node, setup), nil
}
