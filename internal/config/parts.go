package config

import (
	"cmp"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/gresgen/gresgen/internal/cluster/answers"
	"github.com/gresgen/gresgen/internal/hardware/detect"
	"github.com/gresgen/gresgen/internal/hardware/probe"
	"github.com/gresgen/gresgen/internal/hardware/snapshot"
	"github.com/gresgen/gresgen/internal/hardware/sysfs"
	"github.com/gresgen/gresgen/internal/health"
	"github.com/gresgen/gresgen/internal/health/doctor"
	"github.com/gresgen/gresgen/internal/job/bind"
	"github.com/gresgen/gresgen/internal/job/usage"
	"github.com/gresgen/gresgen/internal/job/usage/archive"
	"github.com/gresgen/gresgen/internal/job/usage/record"
	"github.com/gresgen/gresgen/internal/node/inspect"
	"github.com/gresgen/gresgen/internal/slurm/jobenv"
	"github.com/gresgen/gresgen/internal/slurm/scontrol"
	"github.com/gresgen/gresgen/internal/slurm/site"
)

// Deadline is the time for a whole command, or for one health pass.
func (s *Settings) Deadline() time.Duration { return cmp.Or(s.timeout, defaultTimeout) }

// Archive is the folder of the jobs' records.
func (s *Settings) Archive() archive.Dir {
	return archive.Dir(cmp.Or(s.usageDir, filepath.Join(s.StateDir, "usage")))
}

// Sensor reads the GPUs' load.
func (s *Settings) Sensor() *usage.Sensor {
	return &usage.Sensor{Machine: s.Machine(), Options: s.Options, KernelLog: s.KernelLog}
}

// Recorder records the node's jobs.
func (s *Settings) Recorder() *record.Recorder {
	return record.New(record.Config{StateDir: s.StateDir, Group: s.usageGroup, RunDir: s.RunDir, Archive: s.Archive(),
		Interval: s.UsageInterval, Keep: s.usageKeep,
		Controller: s.Slurm.Controller()})
}

// HookTimes returns the whole deadline, and the part of it that may go to waiting.
func (s *Settings) HookTimes() (deadline, wait time.Duration) {
	if s.wait != nil {
		return *s.wait + s.Deadline(), *s.wait
	}
	deadline = cmp.Or(s.timeout, 3*defaultTimeout)
	return deadline, deadline * 2 / 3
}

// LocateSlurm runs once in a command, when the settings are complete.
func (s *Settings) LocateSlurm() {
	s.Slurm = site.Locate(s.slurmConf, s.nodeName, scontrol.Client{Program: s.scontrol, Timeout: s.slurmTimeout})
	s.Slurm.Unfollowed = !s.followSlurm
	s.Slurm.LastKnown = sync.OnceValue(s.LastKnown)
}

// Machine reads this machine, within the time limits.
func (s *Settings) Machine() detect.Machine {
	return detect.Machine{Files: &sysfs.Guard{FS: sysfs.Host{}, Patience: s.ReadTimeout}, Libraries: &probe.Children{}}
}

// Live inspects this machine.
func (s *Settings) Live() inspect.Inspector {
	return inspect.Inspector{Machine: s.Machine(), Options: s.Options, Slurm: s.Slurm, Last: s.Latest}
}

// InJob is like Live, but takes the node's name from the job's environment.
func (s *Settings) InJob() inspect.Inspector {
	s.TakeNameFromSlurmd()
	return s.Live()
}

// TakeNameFromSlurmd uses the node's name that slurmd gives to a job, a prolog and an epilog.
func (s *Settings) TakeNameFromSlurmd() {
	s.Slurm.Name = cmp.Or(s.nodeName, os.Getenv("SLURMD_NODENAME"), s.Slurm.Name)
}

// Replay is ReplaySnapshot for a file.
func (s *Settings) Replay(path string, askSlurm bool) (inspect.Inspector, error) {
	f, err := os.Open(path)
	if err != nil {
		return inspect.Inspector{}, err
	}
	defer f.Close()
	snap, err := answers.Snapshot(path, f)
	if err != nil {
		return inspect.Inspector{}, err
	}
	return s.ReplaySnapshot(snap, askSlurm), nil
}

// ReplaySnapshot consults this machine's Slurm only if the command line asks for it.
func (s *Settings) ReplaySnapshot(snap *snapshot.Snapshot, askSlurm bool) inspect.Inspector {
	snap.Name = cmp.Or(s.nodeName, snap.Name)
	if askSlurm {
		s.Slurm.LastKnown = func() *site.LastKnown { return nil } // This machine's Slurm is not the snapshot's.
		return inspect.ReplayAgainst(snap, s.Options, s.Slurm)
	}
	return inspect.Replay(snap, s.Options)
}

// Monitor runs health passes.
func (s *Settings) Monitor() *health.Monitor { return &health.Monitor{Config: s.Health()} }

// Health is what a health pass needs.
func (s *Settings) Health() health.Config {
	return health.Config{Rules: s.Rules, Machine: s.Machine(), Options: s.Options, Timeout: s.Deadline(),
		Slurm: s.Slurm, Controller: s.Slurm.Controller(), Nodes: s.Nodes, Exports: s.Listen != "" || s.Textfile != ""}
}

// Outputs says where records and metrics go.
func (s *Settings) Outputs() doctor.Outputs {
	return doctor.Outputs{UsageDir: s.usageDir, Listen: s.Listen, Textfile: s.Textfile, Interval: s.Interval,
		Backlog: s.Recorder().Backlog().Findings}
}

// Binder completes b for this machine and this process's job.
func (s *Settings) Binder(b bind.Binder) bind.Binder {
	b.Inspector, b.Dir, b.Task = s.InJob(), s.RunDir, jobenv.Self
	return b
}
