package health

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/health/signal"
	"github.com/gresgen/gresgen/internal/slurm/scontrol"
	"github.com/gresgen/gresgen/internal/wording"
)

// Action is what a pass did about the node.
type Action struct {
	Kind   string `json:"kind,omitempty"`
	Detail string `json:"detail,omitempty"`
}

// The kinds of action.
const (
	WouldDrain = "would-drain"
	Drained    = "drained"
	// Held means that gresgen had drained the node already. Left means that someone else has set its state.
	Held      = "held"
	Left      = "left"
	Capped    = "capped"
	Undrained = "undrained"
	Failed    = "failed"
)

func failed(err error) Action {
	return Action{Failed, "cannot read or change the node's state in Slurm, and will try again: " + err.Error()}
}

func left(node scontrol.Node) Action {
	return Action{Left, "someone else has already set the node's reason, and gresgen keeps it: " + wording.Printable(node.Reason)}
}

// actor acts on the node for one pass, under the state's lock.
type actor struct {
	*Monitor
	seen  *observation
	state *state
	save  func()
	// notes say what the node is waiting for.
	notes []gres.Finding
}

func (a *actor) readNode(ctx context.Context) (scontrol.Node, error) {
	name, err := a.seen.name(ctx, a.Slurm)
	if err != nil {
		return scontrol.Node{}, err
	}
	return a.Controller.Node(ctx, name)
}

// owns reports whether gresgen has drained the node. If the stored state lacks the drain, it is rebuilt from the node's reason.
func (a *actor) owns(node scontrol.Node) bool {
	s := a.state
	s.Asked = true
	text, _ := node.GivenReason()
	if !node.Is("DRAIN") || slices.Contains(s.Reasons, text) {
		return node.Is("DRAIN")
	}
	r, ours := parseReason(text)
	if !ours {
		return false
	}
	a.rememberReason(text)
	s.addFaults(r.faults...)
	s.RebootAsked, s.KeepsFailing = s.RebootAsked || r.rebootAsked, s.KeepsFailing || r.keepsFailing
	for _, past := range r.returns {
		e := s.History.of(past.device, a.seen.Pass)
		if !slices.ContainsFunc(e.Returns, past.time.Equal) {
			e.Returns = append(e.Returns, past.time)
		}
	}
	return true
}

// adopt asks the controller, once per boot, for a drain of ours that the state lacks. A stateless node loses its state at each boot.
func (a *actor) adopt(ctx context.Context) error {
	if a.state.Asked || !a.returnsNodes() {
		return nil
	}
	node, err := a.readNode(ctx)
	if err == nil {
		a.owns(node)
	}
	return err
}

// rememberReason records a reason as one that gresgen has sent, or is about to.
func (a *actor) rememberReason(text string) {
	const kept = 8
	if reasons := a.state.Reasons; !slices.Contains(reasons, text) {
		a.state.Reasons = slices.Concat(reasons[max(len(reasons)-kept, 0):], []string{text})
	}
}

// drain takes the node out of service for some confirmed faults, if the rules allow.
func (a *actor) drain(ctx context.Context, confirmed []gres.Finding) Action {
	s := a.state
	var fresh hold
	for _, f := range confirmed {
		fresh.addFaults(signal.Fault{Code: f.Code, Device: f.Device, Library: a.seen.HasLibrary()})
	}
	s.QuietSince = time.Time{}
	a.forgetTest(false)
	if len(s.Reasons) > 0 { // These faults must also end before the node returns, even if the next call to the controller fails.
		s.addFaults(fresh.Faults...)
	}
	if !a.Drain {
		return Action{WouldDrain, "would drain the node, but drain = no: " + reason{faults: fresh.Faults}.text(confirmed)}
	}
	node, err := a.readNode(ctx)
	switch {
	case err != nil:
		return failed(err)
	case a.owns(node):
		s.addFaults(fresh.Faults...)
		return a.keepDrained(ctx, node, confirmed)
	case node.OutOfService():
		return left(node)
	}
	if action, refused := a.checkCap(ctx, node, confirmed, reason{faults: fresh.Faults}.text(confirmed)); refused {
		return action
	}
	fresh.Reasons = s.Reasons
	s.hold, s.DrainedInThisBoot, s.RebootDue = fresh, true, false // Someone has returned the node, so earlier faults are dropped.
	a.planRecovery(confirmed)
	return a.sendReason(ctx, node, confirmed, "drained the node: ")
}

// keepDrained rewrites our reason if it is out of date.
func (a *actor) keepDrained(ctx context.Context, node scontrol.Node, confirmed []gres.Finding) Action {
	s := a.state
	text, added := node.GivenReason()
	said, _ := parseReason(text)
	s.RebootAsked = s.RebootAsked || slices.Contains(added, "reboot issued")
	a.planRecovery(confirmed)
	isNotInReason := func(f gres.Finding) bool {
		return !slices.ContainsFunc(said.faults, func(other signal.Fault) bool {
			return other.Code == "" || other.Same(signal.Fault{Code: f.Code, Device: f.Device})
		})
	}
	outdated := slices.ContainsFunc(confirmed, isNotInReason) || said.keepsFailing != s.KeepsFailing || s.RebootDue && !said.rebootAsked
	// A new reason would hide that an admin wants the node down after its reboot.
	if outdated && !slices.Contains(added, scontrol.RebootComplete) {
		return a.sendReason(ctx, node, confirmed, "the node stays drained, now with the reason: ")
	}
	if a.askForReboot(ctx, node) {
		return Action{Drained, rebootDetail + ", which is drained: " + node.Reason}
	}
	return Action{Held, "the node is drained: " + node.Reason}
}

// sendReason drains the node. It stores the reason first, since a call that times out may still take effect.
func (a *actor) sendReason(ctx context.Context, node scontrol.Node, confirmed []gres.Finding, detail string) Action {
	s := a.state
	text := reason{s.Faults, s.KeepsFailing, s.RebootAsked, a.recentReturns()}.text(confirmed)
	a.rememberReason(text)
	a.save()
	if err := a.Controller.Drain(ctx, node.Name, text); err != nil {
		return failed(err)
	}
	if a.askForReboot(ctx, node) {
		text += "; " + rebootDetail
	}
	return Action{Drained, detail + text}
}

// checkCap refuses a drain once too many nodes are drained, unless a GPU is gone.
func (a *actor) checkCap(ctx context.Context, node scontrol.Node, confirmed []gres.Finding, text string) (action Action, refused bool) {
	if slices.ContainsFunc(confirmed, isGone) || a.MaxDrained == 0 {
		return Action{}, false
	}
	count, err := a.Controller.CountDrained(ctx, ReasonPrefix)
	if err != nil {
		return failed(err), true
	}
	if count >= a.MaxDrained {
		detail := fmt.Sprintf("not draining, as gresgen has already drained max_drained = %d nodes: %s", a.MaxDrained, text)
		return Action{Capped, detail}, true
	}
	// Counting can take seconds on a large cluster. Read the node again, in case an admin has drained it meanwhile.
	again, err := a.Controller.Node(ctx, node.Name)
	if err != nil {
		return failed(err), true
	}
	return left(again), again.OutOfService()
}
