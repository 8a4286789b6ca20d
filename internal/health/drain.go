package health

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/scontrol"
	"github.com/gresgen/gresgen/internal/wording"
)

// ReasonPrefix starts every reason that we give.
const ReasonPrefix = "gresgen:"

// Controller is the part of [scontrol.Client] that draining needs.
type Controller interface {
	Node(ctx context.Context, name string) (scontrol.Node, error)
	CountReasons(ctx context.Context, prefix string) (int, error)
	Drain(ctx context.Context, name, reason string) error
	Undrain(ctx context.Context, name string) error
}

// Action is what a pass did about the node.
type Action struct {
	// Kind is "", would-drain, drained, held, left, capped, undrained or failed.
	Kind   string `json:"kind,omitempty"`
	Detail string `json:"detail,omitempty"`
}

func failed(err error) Action {
	return Action{"failed", "cannot reach the node's state in Slurm, and will try again: " + err.Error()}
}

func left(node scontrol.Node) Action {
	return Action{"left", "the node already has another's reason, which stays: " + wording.Printable(node.Reason)}
}

func isGone(f gres.Finding) bool { return f.Code == codes.GPULost }

// reasonFor names the worst fault.
func reasonFor(faults []gres.Finding) string {
	f := faults[max(slices.IndexFunc(faults, isGone), 0)]
	reason := fmt.Sprintf("%s %.200s (%s)", ReasonPrefix, f.Summary(), f.Code)
	if len(faults) > 1 {
		reason += fmt.Sprintf(" and %d more", len(faults)-1)
	}
	return strings.ReplaceAll(wording.Printable(reason), `"`, "'") // scontrol strips quotes.
}

// drainer acts on one node for one pass.
type drainer struct {
	Controller
	rules Rules
	state *state
	// name is asked for only when the controller is needed; save stores the state.
	name func(context.Context) (string, error)
	save func()
}

func (d drainer) read(ctx context.Context) (scontrol.Node, error) {
	name, err := d.name(ctx)
	if err != nil {
		return scontrol.Node{}, err
	}
	return d.Node(ctx, name)
}

func (d drainer) drain(ctx context.Context, faults []gres.Finding) Action {
	reason := reasonFor(faults)
	if !d.rules.Drain {
		return Action{"would-drain", "would drain the node, were draining on: " + reason}
	}
	node, err := d.read(ctx)
	switch {
	case err != nil:
		return failed(err)
	case node.Is("DRAIN") && (node.Reason == reason || slices.Contains(d.state.Reasons, node.Reason)):
		d.intend(node.Reason) // The record may have been lost with a reboot.
		return Action{"held", "the node is drained: " + node.Reason}
	case node.OutOfService() && !slices.Contains(d.state.Reasons, node.Reason):
		return left(node)
	}
	if !slices.ContainsFunc(faults, isGone) && d.rules.MaxDrained > 0 {
		count, err := d.CountReasons(ctx, ReasonPrefix)
		if err != nil {
			return failed(err)
		}
		if count >= d.rules.MaxDrained {
			return Action{"capped", fmt.Sprintf("not draining, as gresgen has already drained max_drained = %d nodes: %s", d.rules.MaxDrained, reason)}
		}
		// The listing can take seconds on a large cluster, in which someone may have given a reason.
		if again, err := d.Node(ctx, node.Name); err != nil {
			return failed(err)
		} else if again.Reason != node.Reason {
			return left(again)
		}
	}
	d.intend(reason)
	d.save()
	if err := d.Drain(ctx, node.Name, reason); err != nil {
		return failed(err)
	}
	return Action{"drained", "drained the node: " + reason}
}

func (d drainer) intend(reason string) {
	const kept = 8
	if reasons := d.state.Reasons; !slices.Contains(reasons, reason) {
		d.state.Reasons = slices.Concat(reasons[max(len(reasons)-kept, 0):], []string{reason})
	}
}

// undrain is for a pass that saw everything and found no fault.
func (d drainer) undrain(ctx context.Context, now time.Time) Action {
	s := d.state
	if len(s.Reasons) == 0 {
		return Action{}
	}
	if s.QuietSince.IsZero() || s.QuietSince.After(now) {
		s.QuietSince = now
	}
	if !d.rules.Drain || !d.rules.Undrain || now.Sub(s.QuietSince) < d.rules.QuietPeriod {
		return Action{}
	}
	node, err := d.read(ctx)
	if err != nil {
		return failed(err)
	}
	var action Action
	if node.Is("DRAIN") && slices.Contains(s.Reasons, node.Reason) {
		if err := d.Undrain(ctx, node.Name); err != nil {
			// Slurm reports an error for a node that has yet to register, and undrains it all the same.
			if after, readErr := d.Node(ctx, node.Name); readErr != nil || after.Is("DRAIN") {
				return failed(err)
			}
		}
		action = Action{"undrained", "returned the node to service; it had been drained with " + node.Reason}
	}
	s.Reasons, s.QuietSince = nil, time.Time{}
	return action
}
