// Package health decides whether a node's GPUs are fit for jobs, takes the node out of service when they are not, and brings it back.
package health

import (
	"context"
	"time"

	"github.com/gresgen/gresgen/internal/hardware/detect"
	"github.com/gresgen/gresgen/internal/hardware/process"
	"github.com/gresgen/gresgen/internal/health/signal"
	"github.com/gresgen/gresgen/internal/node/stored"
	"github.com/gresgen/gresgen/internal/slurm/scontrol"
	"github.com/gresgen/gresgen/internal/slurm/site"
)

// Rules are the site's thresholds, and what it allows gresgen to do.
type Rules struct {
	signal.Rules
	Drain, Undrain, Reboot bool
	QuietPeriod            time.Duration
	MaxDrained             int // 0 is no limit
	Recheck                time.Duration

	// MaxReturns is how often within ReturnWindow the node may be returned to service after faults of one GPU. 0 is no limit.
	MaxReturns   int
	ReturnWindow time.Duration
	// ReturnTest is the site's program that must succeed before a return, or "".
	ReturnTest        string
	ReturnTestTimeout time.Duration

	EpilogWait time.Duration
}

// returnsNodes reports whether gresgen is allowed to bring a node back.
func (r Rules) returnsNodes() bool { return r.Drain && r.Undrain }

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
}

// Controller is the part of [scontrol.Client] that health needs.
type Controller interface {
	Node(ctx context.Context, name string) (scontrol.Node, error)
	CountDrained(ctx context.Context, prefix string) (int, error)
	Drain(ctx context.Context, name, reason string) error
	Undrain(ctx context.Context, name string) error
	Resume(ctx context.Context, name string) error
	Reboot(ctx context.Context, name string) error

	Job(ctx context.Context, id string) (scontrol.Job, error)
	Requeue(ctx context.Context, id string) error
	Tell(ctx context.Context, id, message string) error
}

// DrainedWithJobs reports whether draining is on, and the controller confirms that the node is drained and has jobs.
func (c Config) DrainedWithJobs(ctx context.Context, name string) bool {
	if s, _ := c.loadState(); !c.Drain && !s.Draining { // A damaged state counts as not draining.
		return false
	}
	node, err := c.Controller.Node(ctx, name)
	return err == nil && node.Is("DRAIN") && node.Busy()
}
