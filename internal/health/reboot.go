package health

import (
	"context"
	"time"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/health/signal"
	"github.com/gresgen/gresgen/internal/slurm/scontrol"
)

const rebootDetail = "asked Slurm to reboot the node"

// planRecovery decides whether a drained node stays out until `accept`, or gets a reboot. Each drain gets at most one reboot.
func (a *actor) planRecovery(confirmed []gres.Finding) {
	s, curable := a.state, true
	for _, f := range confirmed {
		nature := a.seen.NatureOf(signal.Fault{Code: f.Code, Device: f.Device})
		curable = curable && nature.RebootCures
		if nature.Hardware && a.MaxReturns > 0 {
			e := s.History.of(f.Device, a.seen.Pass)
			e.KeepsFailing = s.KeepsFailing && e.KeepsFailing || len(e.returnsSince(a.windowStart())) >= a.MaxReturns
			s.KeepsFailing = s.KeepsFailing || e.KeepsFailing
		}
	}
	switch {
	case s.KeepsFailing:
		s.RebootDue = false
	case a.Reboot && a.returnsNodes() && curable && !s.RebootAsked:
		s.RebootAsked, s.RebootDue = true, true
	}
}

func (a *actor) windowStart() time.Time { return a.seen.Time.Add(-a.ReturnWindow) }

// recentReturns lists all GPUs' returns within ReturnWindow. They go into the reason, the only place where a stateless node keeps them.
func (a *actor) recentReturns() []pastReturn {
	var returns []pastReturn
	for _, e := range a.state.History {
		// The reason names only addresses, so a replaced GPU's returns would count against the new one.
		if recent := e.returnsSince(a.windowStart()); len(recent) > 0 && a.MaxReturns > 0 && !a.isReplaced(e) {
			for _, t := range recent {
				returns = append(returns, pastReturn{e.PCI, t})
			}
		}
	}
	return returns
}

func (a *actor) isReplaced(e GPUHistory) bool {
	now := gres.At(a.seen.Node.GPUs, e.PCI)
	return e.ID != "" && len(now) > 0 && now[0].MIG == nil && now[0].UniqueID != "" && now[0].UniqueID != e.ID
}

// countReturn notes a return for each GPU whose fault the node was drained for.
func (a *actor) countReturn() {
	counted := map[string]bool{}
	for _, f := range a.state.Faults {
		if a.seen.NatureOf(f).Hardware && !counted[f.Device] {
			counted[f.Device] = true
			e := a.state.History.of(f.Device, a.seen.Pass)
			recent := e.returnsSince(a.windowStart())
			e.Returns = recent[max(len(recent)-max(a.MaxReturns, maxPastFaults), 0):]
			e.Returns = append(e.Returns, a.seen.Time.UTC().Truncate(time.Second))
		}
	}
}

// pendingStates mean that a reboot or a power change is under way. Slurm implements some with the DRAIN flag, so it must stay.
var pendingStates = []string{
	"REBOOT_REQUESTED", "REBOOT_ISSUED", "POWER_DOWN", "POWER_DRAIN", "POWERING_DOWN", "POWERED_DOWN", "POWERING_UP",
}

// askForReboot asks Slurm to reboot the node if a reboot is due, and reports whether Slurm accepted.
func (a *actor) askForReboot(ctx context.Context, node scontrol.Node) bool {
	s := a.state
	s.RebootDue = s.RebootDue && a.Reboot && !node.Is(pendingStates...)
	if !s.RebootDue {
		return false
	}
	if err := a.Controller.Reboot(ctx, node.Name); err != nil {
		a.notes = append(a.notes, gres.Finding{Severity: gres.Warning, Code: codes.Recovery,
			Message: "Slurm did not accept the request for a reboot: " + err.Error(), Remedy: "see `gresgen doctor`"})
		return false
	}
	s.RebootDue = false
	return true
}
