// Package health decides whether a node's GPUs are fit for jobs, takes the node out of service when they are not, and brings it back.
package health

import (
	"context"
	"time"

	"github.com/gresgen/gresgen/internal/hardware/detect"
	"github.com/gresgen/gresgen/internal/hardware/process"
	"github.com/gresgen/gresgen/internal/health/signal"
	"github.com/gresgen/gresgen/internal/node/check"
	"github.com/gresgen/gresgen/internal/node/stored"
	"github.com/gresgen/gresgen/internal/slurm/scontrol"
	"github.com/gresgen/gresgen/internal/slurm/site"
)

// Rules are the site's thresholds, and what it allows gresgen to do.
type Rules struct {
	signal.Rules
	Drain, Undrain, Reboot bool
	QuietPeriod            time.Duration
	// MaxDrained is nil unless the site has set it. See [phase.Rules].
	MaxDrained *int
	Recheck    time.Duration

	// MaxReturns is how often within ReturnWindow the node may be returned to service after faults of one GPU. 0 is no limit.
	MaxReturns   int
	ReturnWindow time.Duration
	// ReturnTest is the site's program that must succeed before a return, or "".
	ReturnTest        string
	ReturnTestTimeout time.Duration

	EpilogWait time.Duration
}

// Config is everything that a reload may change.
type Config struct {
	Rules
	Machine    detect.Machine
	Processes  process.Table
	Options    detect.Options
	Timeout    time.Duration
	Slurm      site.Source
	Controller Controller
	stored.Nodes
	// Interval is the time between a daemon's passes, or 0 outside the daemon.
	Interval time.Duration
	// Exports is set if the passes go to the metrics.
	Exports bool
}

// Controller is the part of [scontrol.Client] that health needs.
type Controller interface {
	Node(ctx context.Context, name string) (scontrol.Node, error)
	List(ctx context.Context, prefix string, names []string) (scontrol.Listing, error)
	Drain(ctx context.Context, name, reason string) error
	Undrain(ctx context.Context, name, comment string) error
	Resume(ctx context.Context, name, comment string) error
	Reboot(ctx context.Context, name string) error
	Job(ctx context.Context, id string) (scontrol.Job, error)
}

// DrainedWithJobs reports whether draining is on, and the controller confirms that the node is drained and has jobs.
func (c Config) DrainedWithJobs(ctx context.Context, name string) bool {
	if !c.Draining(ctx).Drain {
		return false
	}
	node, err := c.Controller.Node(ctx, name)
	return err == nil && node.Is("DRAIN") && node.Busy()
}

// Draining returns what gresgen may do to the node: by these settings, or by the flags of the daemon or the last pass.
func (c Config) Draining(ctx context.Context) check.Draining {
	s, _ := c.loadState() // A damaged state counts as not draining.
	d := check.Draining{Drain: c.Drain || s.Draining, Undrain: c.Undrain}
	if c.DaemonRuns(ctx) {
		d.Drain, d.Undrain = d.Drain || s.Daemon.Drain, d.Undrain || s.Daemon.Undrain
	}
	return d
}

// DaemonSettings are those that a daemon's flags can set beyond the settings file.
type DaemonSettings struct {
	Drain   bool `json:"drain,omitempty"`
	Undrain bool `json:"undrain,omitempty"`
	Exports bool `json:"exports,omitempty"`
}

// Daemon returns the settings of the daemon, if one runs.
func (c Config) Daemon(ctx context.Context) (settings DaemonSettings, runs bool) {
	if !c.DaemonRuns(ctx) {
		return settings, false
	}
	s, _ := c.loadState() // A damaged state tells nothing.
	return s.Daemon, true
}
