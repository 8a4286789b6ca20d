package phase

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/slurm/scontrol"
	"github.com/gresgen/gresgen/internal/wording"
	"github.com/gresgen/gresgen/slurmconf"
)

// Status is a node's phase, for people.
type Status struct {
	Phase Phase     `json:"phase"`
	Since time.Time `json:"since,omitzero"`
	// Why and Next are "" for a node that is in service and well. Next is what will happen or, with NeedsPerson, what to do.
	Why         string `json:"why,omitempty"`
	Next        string `json:"next,omitempty"`
	NeedsPerson bool   `json:"needs_person"`
}

// Text is the status on up to three lines.
func (s Status) Text() string {
	text := "phase: " + string(s.Phase)
	if !s.Since.IsZero() {
		text += " since " + wording.Time(s.Since)
	}
	if s.Why != "" {
		text += "\n  why: " + wording.Printable(s.Why)
	}
	if s.NeedsPerson {
		text += "\n  to do: " + wording.Printable(s.Next)
	} else if s.Next != "" {
		text += "\n  next: " + wording.Printable(s.Next)
	}
	return text + "\n"
}

// Line is the status for a log.
func (s Status) Line() string { return strings.ReplaceAll(strings.TrimSpace(s.Text()), "\n  ", "; ") }

// Pass is a pass that has come to rest.
type Pass struct {
	Rules         Rules
	Before, After State
	Evidence      Evidence
	View          View
	Wait          Wait
}

func (p Pass) machine() *machine { return &machine{p.Rules, p.After, p.Evidence, p.View} }

// Status says where the node is, why, and what comes next.
func (p Pass) Status() Status {
	s, d := Status{Phase: p.After.Phase, Since: p.After.Since.Truncate(time.Second)}, p.After.Drain
	switch {
	case s.Phase == Barred:
		s.Why = p.barText() + "; it was drained for " + d.Cause.String()
	case s.Phase != InService || d.Faults != nil:
		s.Why = d.Cause.String()
	case p.Evidence.Faults != nil:
		s.Why = p.Evidence.cause().String()
	default:
		return s
	}
	s.Next, s.NeedsPerson = p.next()
	if d.StopsFleet && !s.NeedsPerson {
		s.Next, s.NeedsPerson = p.stopFinding().Remedy, true
	}
	return s
}

func (p Pass) barText() string {
	switch d := p.After.Drain; d.Bar {
	case KeepsFailing:
		return "its GPU keeps failing"
	case NeedsRepair:
		return "no reboot cures its fault"
	default:
		return cmp.Or(d.Tests.Failure, string(d.Bar))
	}
}

func (p Pass) resumeCommand() string {
	name := "NODE"
	if p.View.Node != nil {
		name = p.View.Node.Name
	}
	return "`scontrol update nodename=" + name + " state=resume`"
}

func (p Pass) slurmState() string { return strings.Join(p.View.Node.State, "+") }

func (p Pass) next() (text string, needsPerson bool) {
	d, returns := p.After.Drain, p.Rules.returnsNodes()
	afterwards := "; gresgen then returns the node"
	if !returns {
		afterwards = "; then run " + p.resumeCommand()
	}
	switch p.Wait {
	case DrainIsOff:
		return "jobs still get the node, because drain = no: drain it, or set drain = yes", true
	case OtherOwner:
		return "the node is out of service for another reason, so gresgen leaves it alone", false
	case SiteLimit:
		return "jobs still get the node, because max_drained is reached: drain it, or repair other nodes", true
	case FleetStop:
		return p.stopFinding().Remedy, true
	case FaultEnd:
		return cmp.Or(p.remedy(), "repair the node") + afterwards, true
	case Proof:
		if notes := p.machine().unproven(); notes != nil {
			return notes[0].Message + "; " + notes[0].Remedy, true
		}
		return "the quiet period starts once a pass can read the node, and finds it clean", false
	case ResumeByHand:
		return "the fault has ended, and undrain = no: run " + p.resumeCommand(), true
	case RebootRefused:
		return "Slurm did not accept the request for a reboot: see `gresgen doctor`", true
	case RebootDone:
		return "Slurm reboots the node once its jobs have ended, and it stays drained until that is done", false
	case QuietPeriod:
		return "if the node stays clean until " + wording.Time(d.QuietSince.Add(p.Rules.QuietPeriod)) + ", gresgen " + p.testsText(), false
	case PowerChange:
		return "the node is " + p.slurmState() + ", and stays drained until that is done", false
	case Registration:
		return "the node is " + p.slurmState() + ", and stays drained until slurmd has registered it: see `gresgen doctor`", true
	case DownOtherwise:
		return "the node is healthy, but it is " + p.slurmState() + " for another reason, so gresgen will not resume it: run " +
			p.resumeCommand(), true
	case Jobs:
		return "the test waits for the node's jobs to end", false
	case Daemon:
		return "the daemon will run the test", false
	case TestResult:
		return string(d.Tests.Running) + " is running", false
	case Person:
		return p.barRemedy(), true
	case Controller:
		return "gresgen cannot read or change the node's state in Slurm, and will try again", false
	default:
		return "the next pass goes on from here", false
	}
}

func (p Pass) testsText() string {
	if p.Rules.Tests == nil {
		return "returns it"
	}
	return "tests it, and then returns it"
}

// remedy is that of the fault which leads the reason.
func (p Pass) remedy() string {
	isCause := func(f gres.Finding) bool { return asFault(f) == p.After.Drain.Cause.fault() }
	if i := slices.IndexFunc(p.Evidence.Faults, isCause); i >= 0 {
		return p.Evidence.Faults[i].Remedy
	}
	return ""
}

func (p Pass) barRemedy() string {
	switch p.After.Drain.Bar {
	case KeepsFailing:
		return "replace the GPU, or test it; then run `gresgen accept`"
	case NeedsRepair:
		return "replace the GPU, and then run `gresgen accept`"
	default:
		return "repair the node, and then run `gresgen accept`, after which the test runs again"
	}
}

func (p Pass) stopFinding() gres.Finding {
	nodes := "the nodes that `sinfo -R` lists"
	if stop := p.After.Stop; stop != nil && len(stop.Nodes) > 0 {
		nodes = slurmconf.Fold(stop.Nodes)
	}
	return gres.Finding{Severity: gres.Warning, Code: codes.FleetStopped,
		Message: "many nodes have failed within an hour, so gresgen has stopped its drains, reboots and returns in the whole cluster",
		Remedy: "find the common cause; then run `gresgen accept` on " + nodes +
			", or return them by hand, or drain them with a reason of your own"}
}

// Findings are the notes on why the node does not move on.
func (p Pass) Findings() []gres.Finding {
	var notes []gres.Finding
	note := func(severity gres.Severity, code, message, remedy string) {
		notes = append(notes, gres.Finding{Severity: severity, Code: code, Message: message, Remedy: remedy})
	}
	before, d := p.Before.Drain, p.After.Drain
	next, _ := p.next()
	switch p.Wait {
	case Proof:
		notes = p.machine().unproven()
	case Person:
		code := codes.UndrainWaits
		if d.Bar == FailedTest {
			code = codes.Recovery
		}
		note(gres.Warning, code, "the node stays out, because "+p.barText(), next)
	case RebootRefused:
		note(gres.Warning, codes.Recovery, "Slurm did not accept the request for a reboot: "+p.View.RebootErr.Error(),
			"see `gresgen doctor`")
	case DownOtherwise:
		note(gres.Warning, codes.UndrainWaits, next, "")
	case RebootDone, PowerChange, Registration, Jobs, Daemon, TestResult:
		note(gres.Info, codes.UndrainWaits, next, "")
	case QuietPeriod:
		if !before.QuietSince.IsZero() && p.Before.Boot == p.After.Boot && p.Rules.isGap(before.LastQuiet, p.Evidence.Time) {
			note(gres.Info, codes.UndrainWaits, fmt.Sprintf("the quiet period starts again, because the last pass was %s ago",
				p.Evidence.Time.Sub(before.LastQuiet).Round(time.Second)), "run a pass at least twice in each quiet_period")
		}
	default:
	}
	if p.Wait == FleetStop || d.StopsFleet {
		notes = append(notes, p.stopFinding())
	}
	return notes
}

// Outcome is what a pass did about the node. Its kinds are released.
type Outcome struct {
	Kind   string `json:"kind,omitempty"`
	Detail string `json:"detail,omitempty"`
}

// The kinds of outcome.
const (
	WouldDrain     = "would-drain"
	HasDrained     = "drained"
	AlreadyDrained = "held"
	LeftToOther    = "left"
	Capped         = "capped"
	HasReturned    = "undrained"
	HasFailed      = "failed"
)

// Outcome sums up the pass's actions.
func (p Pass) Outcome() Outcome {
	v, hasFaults := p.View, p.Evidence.Faults != nil
	isOut, wasOut := p.After.Phase != InService, p.Before.Phase != InService && p.Before.Phase != ""
	err := cmp.Or(v.Err, v.ReturnErr)
	switch {
	case p.Wait == DrainIsOff:
		return Outcome{WouldDrain, "would drain the node, but drain = no: " + p.reasonToGive()}
	case p.Wait == SiteLimit:
		return Outcome{Capped, fmt.Sprintf("not draining, as gresgen has already drained max_drained = %d nodes: %s",
			*p.Rules.MaxDrained, p.reasonToGive())}
	case p.Wait == FleetStop && !isOut:
		return Outcome{Capped, "not draining, as many nodes have failed within an hour: " + p.reasonToGive()}
	case p.Wait == OtherOwner:
		return Outcome{LeftToOther,
			"someone else has already set the node's reason, and gresgen keeps it: " + wording.Printable(v.Node.Reason)}
	case isOut && (v.hasDone(DrainNode) || v.hasDone(Reboot) || v.hasDone(Rewrite) && hasFaults):
		return Outcome{HasDrained, p.drainDetail()}
	case v.hasTried(Undrain, Resume) && v.Node != nil && !v.Node.Is("DRAIN", "DOWN"):
		return Outcome{HasReturned, "returned the node to service; it had been drained with " + wording.Printable(v.FirstReason)}
	case v.hasTried(Undrain, Resume) && err == nil:
		err = errors.New("the node is still " + p.slurmState())
	}
	switch {
	case err != nil && (hasFaults || isOut || !errors.Is(err, scontrol.ErrNoSlurm)):
		return Outcome{HasFailed, "cannot read or change the node's state in Slurm, and will try again: " + err.Error()}
	case v.Node == nil:
		return Outcome{}
	case isOut && hasFaults:
		return Outcome{AlreadyDrained, "the node is drained: " + v.Node.Reason}
	case wasOut && !isOut && v.Node.OutOfService():
		return Outcome{LeftToOther,
			"gresgen will not return the node, because someone else has changed its reason: " + wording.Printable(v.Node.Reason)}
	case wasOut && !isOut:
		return Outcome{LeftToOther, "the node is already back in service, so gresgen stops tracking its drain"}
	}
	return Outcome{}
}

func (p Pass) reasonToGive() string {
	if p.Evidence.Faults == nil {
		return p.Before.Drain.Cause.String()
	}
	var d Drain
	for _, f := range p.Evidence.Faults {
		d.addFaults(asFault(f))
	}
	return reason{cause: p.Evidence.cause(), faults: d.Faults}.text()
}

func (p Pass) drainDetail() string {
	v, reasons := p.View, p.After.Drain.Reasons
	text := reasons[len(reasons)-1]
	if v.hasDone(Reboot) {
		text += "; asked Slurm to reboot the node"
	}
	if v.hasDone(DrainNode) {
		return "drained the node: " + text
	}
	return "the node stays drained, now with the reason: " + text
}
