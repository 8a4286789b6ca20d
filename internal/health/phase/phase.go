// Package phase is a node's way out of service and back, as a state machine.
// [Next] decides, and touches nothing: its caller reads the hardware, talks to Slurm and runs the tests.
package phase

import (
	"slices"
	"time"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/health/signal"
)

// Phase is where a node is in its life.
type Phase string

// The phases.
const (
	// InService is a node that gresgen does not keep out. Someone else may.
	InService Phase = "in-service"
	Drained   Phase = "drained"
	Rebooting Phase = "rebooting"
	// Quiet is a node whose faults have ended, and that has to stay clean for a while.
	Quiet   Phase = "quiet"
	Testing Phase = "testing"
	// Barred is a node that only a person brings back.
	Barred Phase = "barred"
)

// All lists the phases in the order in which a node passes them.
var All = []Phase{InService, Drained, Rebooting, Quiet, Testing, Barred}

// Rules are what the site allows.
type Rules struct {
	Drain, Undrain, Reboot bool
	QuietPeriod            time.Duration
	// MaxDrained is the site's own limit on drained nodes, where 0 is none. Nil stops the fleet after many drains in a short time.
	MaxDrained *int
	// MaxReturns is how often within ReturnWindow the node may be returned to service after faults of one GPU. 0 is no limit.
	MaxReturns   int
	ReturnWindow time.Duration
	// Tests have to pass, in this order, before a return.
	Tests []Test
	// Interval is the time between a daemon's passes, or 0 outside the daemon.
	Interval time.Duration
}

func (r Rules) returnsNodes() bool { return r.Drain && r.Undrain }

// Test names a test of a drained node.
type Test string

// The tests.
const (
	GPUTest  Test = "the GPU test"
	SiteTest Test = "return_test"
)

// State is all that the machine remembers. It is stored.
type State struct {
	Phase Phase     `json:"phase"`
	Since time.Time `json:"since,omitzero"`
	Boot  string    `json:"boot"`
	// HasAsked is set once the controller has been asked in this boot. A stateless node learns of its drain only so.
	HasAsked bool `json:"has_asked,omitempty"`
	// Drain is the one that lasts or, in service, one that is still to be sent.
	Drain Drain `json:"drain,omitzero"`
	// Returns and KeepFailing reach back to the last `accept`.
	Returns     []Return `json:"returns,omitempty"`
	KeepFailing []GPU    `json:"keep_failing,omitempty"`
	// Stop is the stop of the fleet that this node waits for.
	Stop *Stop `json:"stop,omitempty"`
}

// Drain is one stay out of service.
type Drain struct {
	// Reasons are those that were sent, or tried. A call that timed out may still take effect.
	Reasons []string `json:"reasons,omitempty"`
	Cause   Cause    `json:"cause,omitzero"`
	// Faults are those for which the node is drained. Each has to be seen to have ended.
	Faults []signal.Fault `json:"faults,omitempty"`
	// At is when the drain was sent, and Boot in which boot, if that is known.
	At   time.Time `json:"at,omitzero"`
	Boot string    `json:"boot,omitempty"`

	Claim  Claim      `json:"claim,omitzero"`
	Reboot RebootStep `json:"reboot,omitempty"`
	// QuietSince and LastQuiet are the first and the latest of the current run of clean passes.
	QuietSince time.Time `json:"quiet_since,omitzero"`
	LastQuiet  time.Time `json:"last_quiet,omitzero"`
	Tests      Tests     `json:"tests,omitzero"`
	Bar        Bar       `json:"bar,omitempty"`

	// ReturnCounted is set once a return has been tried, since a call that times out may still take effect.
	ReturnCounted bool `json:"return_counted,omitempty"`
	// Accepted is set once a person has vouched for the node, which then has no part in a stop of the fleet.
	Accepted bool `json:"accepted,omitempty"`
	// StopsFleet is set while the node's reason tells the other nodes of a stop.
	StopsFleet bool `json:"stops_fleet,omitempty"`
}

// Cause is the fault that leads a reason.
type Cause struct {
	Code    string `json:"code"`
	Device  string `json:"device,omitempty"`
	Message string `json:"message"`
}

// RebootStep is the state of a drain's one reboot.
type RebootStep string

// The steps. The zero value is a drain that has had no use for a reboot.
const (
	RebootDue  RebootStep = "due"
	RebootUsed RebootStep = "used"
)

// Tests is how far a drain has come with its tests.
type Tests struct {
	Running Test   `json:"running,omitempty"`
	Passed  []Test `json:"passed,omitempty"`
	// Unfinished counts the tests that were started and gave no result, one that runs included.
	Unfinished int    `json:"unfinished,omitempty"`
	Failure    string `json:"failure,omitempty"`
}

// maxUnfinished is how often a test may take the node down, or be killed.
const maxUnfinished = 2

// Bar is why only a person brings a node back, in the words of its reason.
type Bar string

// The bars.
const (
	KeepsFailing Bar = "it keeps failing"
	NeedsRepair  Bar = "it needs repair"
	FailedTest   Bar = "it failed its test"
)

// GPU names a GPU by its address and, if it has one, its unique id. The zero value is the node as a whole.
type GPU struct {
	PCI string `json:"pci"`
	ID  string `json:"id,omitempty"`
}

// Is reports whether two are the same GPU, which may have moved to another slot.
func (g GPU) Is(other GPU) bool {
	if g.ID != "" && other.ID != "" {
		return g.ID == other.ID
	}
	return g.PCI == other.PCI
}

// Return is a time at which the node was returned after a fault of a GPU.
type Return struct {
	GPU
	Time time.Time `json:"time"`
}

// Judge is what a pass can say of any fault.
type Judge interface {
	// WhyNotOver says why a fault that the pass did not find may still be there, or returns "".
	WhyNotOver(signal.Fault) string
	NatureOf(signal.Fault) signal.Nature
}

// Evidence is what one pass has found on the node.
type Evidence struct {
	Time time.Time
	Boot string
	// Faults are the confirmed ones.
	Faults []gres.Finding
	// Unsure is set if a fault awaits another sighting, or the hardware could not be read.
	Unsure bool
	Judge
	HasLibrary bool
	// IDs holds the GPUs' unique ids, by address.
	IDs map[string]string

	// Test is the news of the test that was running, and TestFailure the cause if it has failed.
	Test        TestNews
	TestFailure string
	// DaemonTests is set if a daemon runs beside this process, and so will run the tests without a time limit.
	DaemonTests bool
	// OnlyDrains is set around a job, and for `accept`. Such a pass takes no step towards a return.
	OnlyDrains bool
}

// TestNews is what has become of a test.
type TestNews int

// The news.
const (
	StillRuns TestNews = iota
	Passed
	Failed
	// Killed is a test whose process has ended without a result. Stopped is one that the daemon has stopped as it exited.
	Killed
	Stopped
)

func (e Evidence) gpu(pci string) GPU { return GPU{pci, e.IDs[pci]} }

// MayBeOut is false for a node that is known to be in service, with no drain under way.
func (s State) MayBeOut() bool { return s.hasDrain() || !s.HasAsked }

func (s State) hasDrain() bool {
	return s.Phase != InService || s.Drain.Faults != nil || s.Drain.Reasons != nil
}

// Accept returns the state after `gresgen accept`, by which a person vouches for the node. The next pass changes the phase.
func (s State) Accept() State {
	d := s.Drain
	s.Returns, s.KeepFailing, s.Stop = nil, nil, nil
	s.Drain = Drain{Reasons: d.Reasons, Cause: d.Cause, At: d.At, Boot: d.Boot, QuietSince: d.QuietSince, LastQuiet: d.LastQuiet,
		Accepted: s.Phase != InService}
	return s
}

func (d *Drain) addFaults(faults ...signal.Fault) {
	d.Faults = slices.Clone(d.Faults)
	for _, f := range faults {
		if i := slices.IndexFunc(d.Faults, f.Same); i >= 0 {
			d.Faults[i].Library = d.Faults[i].Library || f.Library
			d.Faults[i].Lasting = d.Faults[i].Lasting || f.Lasting
		} else {
			d.Faults = append(d.Faults, f)
		}
	}
}

func (d *Drain) rememberReason(text string) {
	const kept = 8
	if !slices.Contains(d.Reasons, text) {
		d.Reasons = slices.Concat(d.Reasons[max(len(d.Reasons)-kept, 0):], []string{text})
	}
}
