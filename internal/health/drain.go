package health

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/slurm/scontrol"
	"github.com/gresgen/gresgen/internal/wording"
)

// Controller is the part of [scontrol.Client] that draining needs.
type Controller interface {
	Node(ctx context.Context, name string) (scontrol.Node, error)
	CountDrained(ctx context.Context, prefix string) (int, error)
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

// drainer acts on one node for one pass.
type drainer struct {
	Controller
	config Config
	state  *state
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

// owns reports whether a node is drained with a reason of ours. If the state has lost that reason, it is put back.
func (d drainer) owns(node scontrol.Node) bool {
	s := d.state
	s.Asked = true
	if !node.Is("DRAIN") {
		return false
	}
	if slices.Contains(s.Reasons, node.Reason) {
		return true
	}
	faults, ours := parseReason(node.Reason)
	if ours {
		d.intend(node.Reason)
		for _, f := range faults {
			s.addFault(f)
		}
	}
	return ours
}

// adopt asks, once in a boot, whether the node carries a reason that the state has lost, as a stateless node's does.
func (d drainer) adopt(ctx context.Context) error {
	if d.state.Asked || !d.config.Drain || !d.config.Undrain {
		return nil
	}
	node, err := d.read(ctx)
	if err == nil {
		d.owns(node)
	}
	return err
}

func (d drainer) intend(reason string) {
	const kept = 8
	if reasons := d.state.Reasons; !slices.Contains(reasons, reason) {
		d.state.Reasons = slices.Concat(reasons[max(len(reasons)-kept, 0):], []string{reason})
	}
}

// faultsOf notes of each finding whether the node had a library when it was seen.
func faultsOf(findings []gres.Finding, o *observation) []fault {
	var s state
	for _, f := range findings {
		s.addFault(fault{Code: f.Code, Device: f.Device, Library: o.hasLibrary()})
	}
	return s.Faults
}

func (d drainer) drain(ctx context.Context, seen []gres.Finding, o *observation) Action {
	s, faults := d.state, faultsOf(seen, o)
	s.QuietSince = time.Time{}
	if len(s.Reasons) > 0 { // Whatever the controller says next, these too must end before the node returns.
		for _, f := range faults {
			s.addFault(f)
		}
	}
	if !d.config.Drain {
		return Action{"would-drain", "would drain the node, but drain = no: " + reasonFor(seen, faults)}
	}
	node, err := d.read(ctx)
	if err != nil {
		return failed(err)
	}
	if d.owns(node) {
		return d.hold(ctx, node, seen, faults)
	}
	if node.OutOfService() {
		return left(node)
	}
	reason := reasonFor(seen, faults)
	if action, refused := d.cap(ctx, node, seen, reason); refused {
		return action
	}
	s.Faults = faults // An admin who has returned the node has vouched for the earlier ones.
	return d.give(ctx, node, reason, "drained the node: ")
}

// hold keeps a drained node so, and rewrites its reason if that lacks one of the faults.
func (d drainer) hold(ctx context.Context, node scontrol.Node, seen []gres.Finding, faults []fault) Action {
	named, _ := parseReason(node.Reason)
	complete := true
	for _, f := range faults {
		d.state.addFault(f)
		complete = complete && slices.ContainsFunc(named, func(other fault) bool { return other.same(f) || other.Code == "" })
	}
	if complete {
		return Action{"held", "the node is drained: " + node.Reason}
	}
	return d.give(ctx, node, reasonFor(seen, d.state.Faults), "the node stays drained, now with the reason: ")
}

// give records a reason before it is sent, since a call that times out may still take effect.
func (d drainer) give(ctx context.Context, node scontrol.Node, reason, detail string) Action {
	d.intend(reason)
	d.save()
	if err := d.Drain(ctx, node.Name, reason); err != nil {
		return failed(err)
	}
	return Action{"drained", detail + reason}
}

// cap refuses a drain once too many nodes are drained, unless a GPU is gone.
func (d drainer) cap(ctx context.Context, node scontrol.Node, seen []gres.Finding, reason string) (action Action, refused bool) {
	if slices.ContainsFunc(seen, isGone) || d.config.MaxDrained == 0 {
		return Action{}, false
	}
	count, err := d.CountDrained(ctx, ReasonPrefix)
	if err != nil {
		return failed(err), true
	}
	if count >= d.config.MaxDrained {
		return Action{"capped", fmt.Sprintf("not draining, as gresgen has already drained max_drained = %d nodes: %s", d.config.MaxDrained, reason)}, true
	}
	// The listing can take seconds on a large cluster, in which someone may have given a reason.
	again, err := d.Node(ctx, node.Name)
	if err != nil {
		return failed(err), true
	}
	return left(again), again.OutOfService()
}
