package health

import (
	"context"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/health/phase"
	"github.com/gresgen/gresgen/internal/slurm/scontrol"
)

// actor carries out what [phase.Next] decides, for one pass.
type actor struct {
	*Monitor
	seen  *observation
	state *state
	// save is nil if the pass must change nothing. It then stops short of its first change.
	save func()
	// result is that of the test which has ended since the last pass.
	result testResult
}

func (a *actor) rules(e phase.Evidence) phase.Rules {
	return phase.Rules{Drain: a.Drain, Undrain: a.Undrain, Reboot: a.Reboot, QuietPeriod: a.QuietPeriod, MaxDrained: a.MaxDrained,
		MaxReturns: a.MaxReturns, ReturnWindow: a.ReturnWindow, Interval: a.Interval, Tests: a.tests(e)}
}

// evidence is what the pass has found, apart from the news of a test.
func (a *actor) evidence(r *Report, confirmed []gres.Finding) phase.Evidence {
	o := a.seen
	e := phase.Evidence{Time: o.Time, Boot: a.state.Boot, Unsure: r.Suspect || o.Err != nil, Judge: o.Pass, HasLibrary: o.HasLibrary()}
	if len(confirmed) > 0 {
		e.Faults = confirmed
	}
	// Some virtual GPUs all have one id, which then tells nothing.
	e.IDs = map[string]string{}
	owners := map[string]string{}
	for _, pci := range r.Watched {
		id := o.UniqueID(pci)
		if other, isShared := owners[id]; isShared {
			delete(e.IDs, other)
		} else {
			e.IDs[pci], owners[id] = id, pci
		}
	}
	return e
}

// run takes the node as far as it can go in this pass, and adds the result to the report.
func (a *actor) run(ctx context.Context, e phase.Evidence, r *Report) phase.Pass {
	s := a.state
	p := phase.Pass{Rules: a.rules(e), Before: s.Life, Evidence: e, Wait: phase.NextPass}
	mayChange := a.save != nil
	// Beside a daemon that may do more, this pass tells what the daemon will do, and leaves that to it.
	if d := s.Daemon; s.Life.Phase != phase.InService && (d.Drain && !a.Drain || d.Undrain && !a.Undrain) && a.DaemonRuns(ctx) {
		p.Rules.Drain, p.Rules.Undrain, mayChange = d.Drain, d.Undrain, e.OnlyDrains && a.Drain && mayChange
	}
	for {
		next, action := phase.Next(p.Rules, s.Life, e, p.View)
		if action.Changes() && !mayChange {
			break
		}
		s.Life = next
		if action.Do == phase.Rest {
			p.Wait = action.For
			break
		}
		p.View = p.View.After(action, a.carryOut(ctx, action, p.View))
	}
	p.After = s.Life
	if s.Life.Drain.Tests.Running == "" && a.save != nil {
		s.Runner = nil
		a.stopTest()
	}
	if s.Life.Drain.Faults == nil {
		clear(s.Blamed)
	}
	r.Status, r.Action, r.Findings = p.Status(), p.Outcome(), append(r.Findings, p.Findings()...)
	r.needsSecondCount = p.Wait == phase.SecondCount
	return p
}

func (a *actor) carryOut(ctx context.Context, action phase.Action, view phase.View) (answer phase.Answer) {
	if action.Do == phase.StartTest {
		a.state.Runner = a.thisProcess()
	}
	if action.Changes() {
		a.save()
	}
	switch action.Do {
	case phase.ReadNode:
		answer.Node, answer.Err = a.readNode(ctx)
	case phase.ReadFleet, phase.ReadStop:
		answer.Listing, answer.Err = a.Controller.List(ctx, phase.ReasonPrefix, action.Nodes)
	case phase.DrainNode, phase.Rewrite:
		answer.Err = a.Controller.Drain(ctx, view.Node.Name, action.Reason)
	case phase.Reboot:
		answer.Err = a.Controller.Reboot(ctx, view.Node.Name)
	case phase.Undrain, phase.Withdraw:
		answer.Err = a.Controller.Undrain(ctx, view.Node.Name, action.Comment)
	case phase.Resume:
		answer.Err = a.Controller.Resume(ctx, view.Node.Name, action.Comment)
	case phase.StartTest:
		a.startTest(ctx, action.Test)
	case phase.Proceed, phase.Rest:
	}
	return answer
}

func (a *actor) readNode(ctx context.Context) (scontrol.Node, error) {
	name, err := a.seen.name(ctx, a.Slurm)
	if err != nil {
		return scontrol.Node{}, err
	}
	return a.Controller.Node(ctx, name)
}
