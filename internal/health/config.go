// Package health decides whether a node's GPUs are fit for jobs, and drains the node when they are not.
package health

import (
	"context"
	"time"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/fileio"
	"github.com/gresgen/gresgen/internal/hardware/detect"
	"github.com/gresgen/gresgen/internal/node/stored"
	"github.com/gresgen/gresgen/internal/slurm/site"
)

// Rules are the site's thresholds and permissions.
type Rules struct {
	Drain, Undrain bool
	QuietPeriod    time.Duration
	MaxDrained     int // 0 is no limit
	Sightings      int
	Recheck        time.Duration

	DrainUncorrectable, DrainMismatch, DrainNetwork bool
	UncorrectableLimit                              int
	CorrectableLimit                                int
	RetiredPageLimit                                int

	KernelLog             string
	DrainXids, IgnoreXids []int
	EpilogWait            time.Duration
}

// Config is everything that a reload may change.
type Config struct {
	Rules
	Machine    detect.Machine
	Options    detect.Options
	Timeout    time.Duration
	Slurm      site.Source
	Controller Controller
	stored.Nodes
	// Interval is the time between a daemon's passes, or 0 outside the daemon.
	Interval time.Duration
}

// faultIf is the severity of a finding that is a fault only by the site's choice.
func faultIf(chosen bool) gres.Severity {
	if chosen {
		return gres.Error
	}
	return gres.Warning
}

// lock keeps a daemon, a prolog and `accept` from writing the state at once.
func (c Config) lock(ctx context.Context) (release func(), err error) {
	path, err := lockFile(c.StateDir, "state.lock")
	if err != nil {
		return func() {}, err
	}
	return fileio.Lock(ctx, path, c.Timeout)
}

// Claim makes this process the only daemon of the state folder.
func (c Config) Claim(ctx context.Context) (release func(), err error) {
	path, err := lockFile(c.StateDir, "daemon.lock")
	if err != nil {
		return func() {}, err
	}
	return fileio.Lock(ctx, path, 0)
}

// DrainedWithJobs reports whether draining is on, and the controller confirms that the node is drained and has jobs.
func (c Config) DrainedWithJobs(ctx context.Context, name string) bool {
	if s, _ := loadState(c.StateDir); !c.Drain && !s.Draining { // A damaged state says no.
		return false
	}
	node, err := c.Controller.Node(ctx, name)
	return err == nil && node.Is("DRAIN") && node.Busy()
}
