package health

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/slurm/scontrol"
	"github.com/gresgen/gresgen/internal/wording"
)

const acceptRemedy = "if the node is healthy, run `gresgen accept`"

// undrain runs after a pass that found no fault. It returns the node to service, or notes what that is waiting for.
func (a *actor) undrain(ctx context.Context) Action {
	s := a.state
	if err := a.adopt(ctx); err != nil && !errors.Is(err, scontrol.ErrNoSlurm) {
		return failed(err)
	}
	if len(s.Reasons) == 0 {
		return Action{}
	}
	a.countQuiet()
	if !a.returnsNodes() {
		a.notes = nil
		return Action{}
	}
	quiet := !s.QuietSince.IsZero() && a.seen.Time.Sub(s.QuietSince) >= a.QuietPeriod
	awaitsReboot := s.RebootDue && s.QuietSince.IsZero()
	if !quiet && !awaitsReboot && a.test == nil {
		return Action{}
	}
	node, err := a.readNode(ctx)
	switch {
	case err != nil:
		return failed(err)
	case !a.isOurs(node):
		return a.giveUp(node)
	case awaitsReboot && a.askForReboot(ctx, node):
		return Action{Drained, rebootDetail + ", which is drained: " + node.Reason}
	case !quiet || !a.mayReturn(node) || !a.passesTest(ctx, node):
		return Action{}
	}
	return a.returnNode(ctx, node)
}

func (a *actor) isOurs(node scontrol.Node) bool {
	text, _ := node.GivenReason()
	return node.Is("DRAIN") && slices.Contains(a.state.Reasons, text)
}

func (a *actor) wait(severity gres.Severity, message, remedy string) {
	a.notes = append(a.notes, gres.Finding{Severity: severity, Code: codes.UndrainWaits, Message: message, Remedy: remedy})
}

// giveUp forgets a drain that someone else has ended or taken over.
func (a *actor) giveUp(node scontrol.Node) Action {
	a.release()
	if !node.OutOfService() {
		return Action{Left, "the node is already back in service, so gresgen stops tracking its drain"}
	}
	return Action{Left, "gresgen will not return the node, because someone else has changed its reason: " + wording.Printable(node.Reason)}
}

func (a *actor) release() {
	a.state.hold, a.state.RebootDue, a.state.DrainedInThisBoot = hold{}, false, false
	clear(a.state.Blamed)
	a.forgetTest(true)
}

// mayReturn reports whether only our drain keeps a healthy node out of service.
func (a *actor) mayReturn(node scontrol.Node) bool {
	_, added := node.GivenReason()
	state := strings.Join(node.State, "+")
	switch {
	case a.state.KeepsFailing:
		a.wait(gres.Warning, "the node stays out, because its GPU keeps failing", "replace the GPU, or test it; then run `gresgen accept`")
	case node.Is(pendingStates...):
		a.wait(gres.Info, "the node is "+state+", and stays drained until that is done", "")
	case node.Is("INVALID_REG", "NOT_RESPONDING"):
		a.wait(gres.Info, "the node is "+state+", and stays drained until slurmd has registered it", "see `gresgen doctor`")
	case node.Is("FAIL"), node.Is("DOWN") && (a.state.DrainedInThisBoot || slices.Contains(added, scontrol.RebootComplete)):
		a.wait(gres.Warning, "the node is healthy, but it is "+state+", and not just because it rebooted while drained",
			"run `scontrol update nodename="+node.Name+" state=resume`")
	default:
		return true
	}
	return false
}

// returnNode returns the node to service. It reads the state back, since scontrol may report an error for a change that it has made.
func (a *actor) returnNode(ctx context.Context, node scontrol.Node) Action {
	change := a.Controller.Undrain
	if node.Is("DOWN") {
		change = a.Controller.Resume
	}
	// The return is counted before it is sent, since a call that times out may still take effect.
	if !a.state.ReturnCounted {
		a.countReturn()
		a.state.ReturnCounted = true
		a.save()
	}
	changeErr := change(ctx, node.Name)
	after, err := a.Controller.Node(ctx, node.Name)
	if err != nil || after.Is("DRAIN", "DOWN") {
		return failed(cmp.Or(changeErr, err, fmt.Errorf("the node is still %s", strings.Join(after.State, "+"))))
	}
	a.release()
	return Action{Undrained, "returned the node to service; it had been drained with " + node.Reason}
}

// countQuiet extends the quiet period if this pass shows that every fault has ended. Otherwise it restarts it, and notes why.
func (a *actor) countQuiet() {
	s, now := a.state, a.seen.Time
	for _, f := range s.Faults {
		if why := a.seen.WhyNotOver(f); why != "" {
			a.notes = append(a.notes, gres.Finding{Severity: gres.Info, Code: codes.UndrainWaits, Device: f.Device,
				Message: fmt.Sprintf("%s is not known to have ended, because %s", cmp.Or(f.Code, "a fault"), why), Remedy: acceptRemedy})
		}
	}
	if a.notes != nil {
		s.QuietSince = time.Time{}
		return
	}
	// Anything can have happened between two passes that lie far apart.
	longestGap := max(a.QuietPeriod*2/3, 2*a.Interval)
	gap := now.Sub(s.LastQuiet)
	if !s.QuietSince.IsZero() && gap > longestGap && a.QuietPeriod > 0 {
		a.wait(gres.Info, fmt.Sprintf("the quiet period starts again, because the last pass was %s ago", gap.Round(time.Second)),
			"run a pass at least twice in each quiet_period")
	}
	if s.QuietSince.IsZero() || gap < 0 || gap > longestGap {
		s.QuietSince = now
	}
	s.LastQuiet = now
}
