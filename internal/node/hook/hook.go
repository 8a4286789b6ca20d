// Package hook writes the node's files before slurmd starts.
package hook

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/fileio"
	"github.com/gresgen/gresgen/internal/node/check"
	"github.com/gresgen/gresgen/internal/node/inspect"
	"github.com/gresgen/gresgen/internal/node/stored"
	"github.com/gresgen/gresgen/internal/slurm/site"
)

// Grace is the time that a run may take past its deadline, to leave a readable fragment.
const Grace = time.Second

// Hook is one run of `gresgen apply`.
type Hook struct {
	inspect.Inspector
	stored.Nodes
	Wait time.Duration
	// Replayed is set for a snapshot.
	Replayed bool
	// SettingsUnreadable is set if a line of the settings that could change the fragment was unreadable.
	SettingsUnreadable bool
	// Modprobe is NVIDIA's helper that makes device files, or "" to do without.
	Modprobe string
	// DrainedWithJobs reports whether jobs are running on a node that is drained and will stay so. It may be nil.
	DrainedWithJobs func(ctx context.Context, node string) bool
}

// Outcome is what a run did. Its findings are the node's and the hook's own.
type Outcome struct {
	inspect.View
	Changed []string
}

// Apply leaves the least harmful fragment that it can, whatever error it returns.
func (h Hook) Apply(ctx context.Context) (Outcome, error) {
	if err := h.RunDir.Prepare(); err != nil {
		return Outcome{}, err
	}
	previous := h.RunDir.Node(nil)
	h.Options.Previous = previous
	view, lookErr := h.awaitAndLook(ctx)
	if previous != nil && lookErr == nil {
		view.Node.Missing = lostGPUs(stored.EverListed(previous), view.Node, h.Options.Policy)
	}
	keepForJobs := lookErr == nil && h.mustKeepForJobs(ctx, view.Node)

	ctx, cancel := finalStepsContext(ctx)
	defer cancel()
	chosen := h.choose(ctx, view, lookErr, keepForJobs)
	out := Outcome{View: view}
	out.Node = chosen.reported(view.Node, lookErr)
	if lookErr != nil {
		lookErr = fmt.Errorf("%w; %s", lookErr, chosen.summary())
	}
	if chosen.inPlace {
		return out, lookErr
	}
	changed, err := h.RunDir.Write(ctx, chosen.Node, chosen.Fragment)
	if err != nil {
		return out, errors.Join(lookErr, h.afterFailedWrite(ctx, view, err))
	}
	out.Changed = changed
	if lookErr == nil {
		h.remember(view.Site, chosen.Candidate)
	}
	return out, lookErr
}

// finalStepsContext returns a context for choosing and writing the fragment, which has time left even if detection used up the deadline.
func finalStepsContext(ctx context.Context) (context.Context, context.CancelFunc) {
	left := Grace / 2
	if deadline, limited := ctx.Deadline(); !limited || time.Until(deadline) > left {
		return context.WithCancel(ctx)
	}
	return context.WithTimeout(context.WithoutCancel(ctx), left)
}

// mustKeepForJobs reports whether a GPU of the fragment is lost while the node is drained and has jobs.
func (h Hook) mustKeepForJobs(ctx context.Context, n *gres.Node) bool {
	previous := h.Options.Previous
	if previous == nil || h.DrainedWithJobs == nil {
		return false
	}
	return len(lostGPUs(previous.GPUs, n, h.Options.Policy)) > 0 && h.DrainedWithJobs(ctx, n.Name)
}

func (h Hook) judge(view inspect.View) check.Judge {
	j := check.Judge{View: view, Policy: h.Options.Policy, Devices: check.Live(h.Machine), Path: h.RunDir.Fragment()}
	if h.Replayed {
		j.Devices = check.Replayed(h.Machine, view.Node)
	}
	return j
}

// afterFailedWrite empties the old fragment if it would now kill slurmd. Truncating a file works even on a full disk.
func (h Hook) afterFailedWrite(ctx context.Context, view inspect.View, err error) error {
	file, readErr := fileio.Read(h.RunDir.Fragment(), fileio.MaxNodeMiB)
	if j := h.judge(view); readErr != nil || j.Try(ctx, view.Node, file.Text).Kills() && !j.Try(ctx, view.Node, "").Kills() {
		err = errors.Join(err, os.Truncate(h.RunDir.Fragment(), 0))
	}
	return fmt.Errorf("cannot write to %s: %w", h.RunDir, err)
}

// remember stores the result for later boots, but only if it has GPUs, the declaration was known and the settings were valid.
func (h Hook) remember(s site.Site, c check.Candidate) {
	if h.StateDir == "" || s.Unknown || h.SettingsUnreadable || len(c.Node.GPUs) == 0 {
		return
	}
	_ = h.Remember(stored.Published{Node: c.Node, Fragment: c.Fragment}, s) // This fails on a read-only image, which is fine.
}
