package phase

import (
	"slices"

	"github.com/gresgen/gresgen/internal/slurm/scontrol"
)

// Action is the one thing to do next.
type Action struct {
	Do Verb
	// Reason is for DrainNode and Rewrite. Comment is for Undrain and Resume, and may be "".
	Reason, Comment string
	// Nodes is for ReadStop, Test for StartTest, and For for Rest.
	Nodes []string
	Test  Test
	For   Wait
}

// Verb is a kind of action.
type Verb string

// The verbs.
const (
	// Proceed follows a change of phase, and asks for nothing. Rest ends the pass.
	Proceed Verb = "proceed"
	Rest    Verb = "rest"

	ReadNode Verb = "read the node"
	// ReadFleet lists every node. ReadStop lists only those of a stop, which costs the controller far less.
	ReadFleet Verb = "read the fleet"
	ReadStop  Verb = "read the stop's nodes"

	DrainNode Verb = "drain"
	Rewrite   Verb = "rewrite the reason"
	Reboot    Verb = "reboot"
	StartTest Verb = "start a test"
	// Undrain and Resume return the node. Withdraw takes back a drain that has passed the fleet's limit.
	Undrain  Verb = "undrain"
	Resume   Verb = "resume"
	Withdraw Verb = "withdraw"
)

// Changes reports whether the action changes anything. The state must be stored first, since the process may not survive it.
func (a Action) Changes() bool {
	return !slices.Contains([]Verb{Proceed, Rest, ReadNode, ReadFleet, ReadStop}, a.Do)
}

// Wait is why a pass has ended where it has.
type Wait string

// What a node waits for.
const (
	Nothing       Wait = ""
	DrainIsOff    Wait = "drain = yes"
	OtherOwner    Wait = "the end of another's drain"
	Controller    Wait = "the controller"
	SiteLimit     Wait = "a place under max_drained"
	FleetStop     Wait = "the end of the fleet's stop"
	SecondCount   Wait = "a second count of the drains"
	FaultEnd      Wait = "the end of its faults"
	Proof         Wait = "evidence"
	ResumeByHand  Wait = "a resume by hand"
	RebootRefused Wait = "Slurm to accept the reboot"
	RebootDone    Wait = "its reboot"
	QuietPeriod   Wait = "the end of the quiet period"
	PowerChange   Wait = "a change of power"
	Registration  Wait = "slurmd"
	DownOtherwise Wait = "a resume of a node that is down"
	Jobs          Wait = "the end of its jobs"
	Daemon        Wait = "the daemon"
	TestResult    Wait = "a test"
	Person        Wait = "a person"
	NextPass      Wait = "the next pass"
)

// View is what Slurm has said in this pass, and what has been done. Each pass starts with the zero value.
type View struct {
	// Node, Fleet and StopNodes are nil until they have been read.
	Node             *scontrol.Node
	Fleet, StopNodes *Fleet
	// Err is a failure after which the pass leaves the controller alone. RebootErr and ReturnErr are not.
	Err, RebootErr, ReturnErr error

	// FirstReason is the node's reason as this pass found it.
	FirstReason string
	tried       []Verb
	done        []Action
}

// Answer is what came of an action.
type Answer struct {
	Node    scontrol.Node
	Listing scontrol.Listing
	Err     error
}

// After returns the view once an action has been carried out.
func (v View) After(a Action, answer Answer) View {
	v.tried = append(slices.Clip(v.tried), a.Do)
	if answer.Err == nil {
		v.done = append(slices.Clip(v.done), a)
	}
	switch {
	case a.Do == Undrain || a.Do == Resume || a.Do == Withdraw:
		// The node is read back, since scontrol may report an error for a change that it has made.
		v.Node, v.ReturnErr = nil, answer.Err
	case a.Do == Reboot && answer.Err != nil:
		v.RebootErr = answer.Err
	case a.Do == ReadStop && answer.Err != nil: // A node may have been deleted, and the whole listing does not mind that.
		v.StopNodes = &Fleet{isUnknown: true}
	case answer.Err != nil:
		v.Err = answer.Err
	case a.Do == ReadNode:
		v.Node = &answer.Node
		if v.FirstReason == "" {
			v.FirstReason = answer.Node.Reason
		}
	case a.Do == ReadFleet:
		// Listing a large cluster can take seconds, in which an admin may have drained this node.
		v.Fleet, v.Node = fleetOf(answer.Listing), nil
	case a.Do == ReadStop:
		v.StopNodes = fleetOf(answer.Listing)
	case a.Do == DrainNode:
		v.Node, v.Fleet, v.StopNodes = withState(*v.Node, "DRAIN", a.Reason), nil, nil
	case a.Do == Rewrite:
		v.Node = withState(*v.Node, "DRAIN", a.Reason)
	case a.Do == Reboot:
		v.Node = withState(*v.Node, "REBOOT_REQUESTED", v.Node.Reason)
	}
	return v
}

func withState(node scontrol.Node, state, reason string) *scontrol.Node {
	if !node.Is(state) {
		node.State = append(slices.Clip(node.State), state)
	}
	node.Reason = reason
	return &node
}

func (v View) hasTried(verbs ...Verb) bool {
	return slices.ContainsFunc(v.tried, func(verb Verb) bool { return slices.Contains(verbs, verb) })
}

func (v View) hasDone(verb Verb) bool {
	return slices.ContainsFunc(v.done, func(a Action) bool { return a.Do == verb })
}

// canAct reports whether the node has been read, and nothing has failed since.
func (v View) canAct() bool { return v.Node != nil && v.Err == nil }

// Slurm implements some of these states with the DRAIN flag, so the drain must stay while one lasts.
var (
	rebootStates = []string{"REBOOT_REQUESTED", "REBOOT_ISSUED"}
	powerStates  = []string{"POWER_DOWN", "POWER_DRAIN", "POWERING_DOWN", "POWERED_DOWN", "POWERING_UP"}
)

func (v View) awaitsReboot() bool { return v.Node != nil && v.Node.Is(rebootStates...) }
