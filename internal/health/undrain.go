package health

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/slurm/scontrol"
)

// undrain is for a pass that found no fault. It also says what a drained node is waiting for.
func (d drainer) undrain(ctx context.Context, o *observation, now time.Time) (Action, []gres.Finding) {
	s := d.state
	if err := d.adopt(ctx); err != nil && !errors.Is(err, scontrol.ErrNoSlurm) {
		return failed(err), nil
	}
	if len(s.Reasons) == 0 {
		return Action{}, nil
	}
	waits := d.countQuiet(o, now)
	if !d.config.Drain || !d.config.Undrain {
		return Action{}, nil
	}
	if s.QuietSince.IsZero() || now.Sub(s.QuietSince) < d.config.QuietPeriod {
		return Action{}, waits
	}
	node, err := d.read(ctx)
	if err != nil {
		return failed(err), nil
	}
	var action Action
	if node.Is("DRAIN") && slices.Contains(s.Reasons, node.Reason) {
		if err := d.Undrain(ctx, node.Name); err != nil {
			// Slurm reports an error for a node that has yet to register, and undrains it all the same.
			if after, readErr := d.Node(ctx, node.Name); readErr != nil || after.Is("DRAIN") {
				return failed(err), nil
			}
		}
		action = Action{"undrained", "returned the node to service; it had been drained with " + node.Reason}
	}
	s.Reasons, s.Faults, s.QuietSince, s.LastQuiet = nil, nil, time.Time{}, time.Time{}
	return action, nil
}

// countQuiet adds this pass to the quiet time if it is evidence, and else says why the time starts anew.
func (d drainer) countQuiet(o *observation, now time.Time) (waits []gres.Finding) {
	s := d.state
	for _, f := range s.Faults {
		if why := o.unseen(f, s); why != "" {
			waits = append(waits, gres.Finding{Severity: gres.Info, Code: codes.UndrainWaits, Device: f.Device,
				Message: fmt.Sprintf("%s is not known to have ended, because %s", cmp.Or(f.Code, "a fault"), why), Remedy: "if the node is well, run `gresgen accept`"})
		}
	}
	if waits != nil {
		s.QuietSince = time.Time{}
		return waits
	}
	// Anything can have happened between two passes that lie far apart.
	longestGap := max(d.config.QuietPeriod*2/3, 2*d.config.Interval)
	gap := now.Sub(s.LastQuiet)
	if !s.QuietSince.IsZero() && gap > longestGap && d.config.QuietPeriod > 0 {
		waits = append(waits, gres.Finding{Severity: gres.Info, Code: codes.UndrainWaits,
			Message: fmt.Sprintf("the quiet period starts anew, because the last pass was %s ago", gap.Round(time.Second)),
			Remedy:  "run a pass at least twice in each quiet_period"})
	}
	if s.QuietSince.IsZero() || gap < 0 || gap > longestGap {
		s.QuietSince = now
	}
	s.LastQuiet = now
	return waits
}
