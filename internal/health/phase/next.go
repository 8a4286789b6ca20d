package phase

import (
	"cmp"
	"slices"
	"time"

	"github.com/gresgen/gresgen/internal/slurm/scontrol"
)

// Next returns the next state, with at most one change of phase, and what to do.
// A pass calls it with the same evidence, and the view [View.After] each action, until the action is Rest.
func Next(r Rules, s State, e Evidence, v View) (State, Action) {
	m := &machine{r, s, e, v}
	m.takeEvidence()
	action := m.step()
	return m.State, action
}

// machine is one call of Next. It copies a slice of the state before it changes that.
type machine struct {
	rules Rules
	State
	evidence Evidence
	view     View
}

func (m *machine) enter(phase Phase) Action {
	m.Phase, m.Since = phase, m.now()
	return Action{Do: Proceed}
}

func (m *machine) now() time.Time { return m.evidence.Time.UTC() }

func (m *machine) step() Action {
	if m.needsNode() && m.view.Node == nil && m.view.Err == nil {
		return Action{Do: ReadNode}
	}
	if m.view.Node != nil {
		m.HasAsked = true
		switch isOurs := m.adoptDrain(*m.view.Node); {
		case isOurs && m.Phase == InService:
			m.Phase, m.Since = Drained, cmp.Or(m.Drain.At, m.now())
			return Action{Do: Proceed}
		case !isOurs && m.Phase != InService: // gresgen has returned the node, or a person has, or has taken its drain over.
			m.Drain, m.Stop = Drain{}, nil
			return m.enter(InService)
		}
	}
	if m.Phase == InService {
		return m.inService()
	}
	if action, isDue := m.keepToFleetLimit(); isDue {
		return action
	}
	switch m.Phase {
	case Rebooting:
		return m.rebooting()
	case Quiet:
		return m.quiet()
	case Testing:
		return m.testing()
	case Barred:
		return m.barred()
	default:
		return m.drained()
	}
}

// needsNode is false while all is well, so that a thousand nodes leave the controller alone.
func (m *machine) needsNode() bool {
	return m.hasDrain() || m.rules.Drain && !m.HasAsked && !m.evidence.OnlyDrains
}

// lateDrain is how long after a call has timed out its drain is still expected.
const lateDrain = 5 * time.Minute

func (m *machine) inService() Action {
	d := &m.Drain
	isOwed := m.evidence.Faults != nil || m.unproven() != nil
	switch {
	case isOwed && !m.rules.Drain:
		m.Drain = Drain{}
		return Action{Do: Rest, For: DrainIsOff}
	case m.view.Err != nil:
		return Action{Do: Rest, For: Controller}
	case !isOwed && m.evidence.Unsure:
		return Action{Do: Rest}
	case !isOwed:
		m.Stop = nil
		return m.dropDrain(Nothing)
	case m.view.Node.OutOfService():
		return m.dropDrain(OtherOwner)
	case m.view.hasTried(Withdraw) && m.rules.MaxDrained != nil:
		return m.dropDrain(SiteLimit)
	case m.view.hasTried(Withdraw):
		return m.dropDrain(FleetStop)
	}
	if action, isRefused := m.checkPlaceForDrain(); isRefused {
		return action
	}
	d.At, d.Boot = m.now().Truncate(time.Second), m.Boot
	d.Claim = m.newClaim()
	return m.send(DrainNode, m.reason())
}

// dropDrain forgets a drain that is not to be sent, apart from what it takes to recognise one that was sent and is late.
func (m *machine) dropDrain(wait Wait) Action {
	d := m.Drain
	m.Drain = Drain{}
	if d.Reasons != nil && m.now().Sub(d.At).Abs() < lateDrain {
		m.Drain = Drain{Reasons: d.Reasons, Cause: d.Cause, At: d.At, Boot: d.Boot, Claim: d.Claim}
	}
	return Action{Do: Rest, For: wait}
}

func (m *machine) drained() Action {
	d := &m.Drain
	isClean := !d.QuietSince.IsZero()
	switch {
	case d.Bar != "":
		return m.enter(Barred)
	case m.view.awaitsReboot():
		d.Reboot = RebootUsed
		return m.enter(Rebooting)
	case isClean && m.rules.returnsNodes():
		return m.enter(Quiet)
	case isClean:
		return m.rest(ResumeByHand)
	case d.Reboot == RebootDue && m.rules.Reboot && m.rules.returnsNodes():
		return m.askForReboot()
	case m.evidence.Faults != nil:
		return m.rest(FaultEnd)
	}
	return m.rest(Proof)
}

func (m *machine) askForReboot() Action {
	switch {
	case !m.view.canAct():
		return m.rest(Controller)
	case m.view.Node.Is(powerStates...): // That does all that a reboot would.
		m.Drain.Reboot = RebootUsed
		return m.rest(PowerChange)
	case m.view.RebootErr != nil:
		return m.rest(RebootRefused)
	}
	if action, isStopped := m.checkStop(); isStopped {
		return action
	}
	// The reason tells of the reboot first, so that a stateless node does not ask for another.
	announced := m.reason()
	announced.rebootAsked = true
	if said, canRewrite := m.saidReason(); !said.rebootAsked && canRewrite {
		return m.send(Rewrite, announced)
	}
	return Action{Do: Reboot}
}

func (m *machine) rebooting() Action {
	switch {
	case m.Drain.Bar != "":
		return m.enter(Barred)
	case m.view.Node != nil && !m.view.awaitsReboot():
		return m.enter(Drained)
	}
	return m.rest(RebootDone)
}

func (m *machine) quiet() Action {
	d := m.Drain
	switch {
	case d.Bar != "", d.QuietSince.IsZero(), d.QuietSince.After(m.Since), m.view.awaitsReboot(), !m.rules.returnsNodes():
		return m.enter(Drained)
	case !m.hasBeenQuiet():
		return m.rest(QuietPeriod)
	}
	return m.testAndReturn()
}

func (m *machine) hasBeenQuiet() bool {
	return !m.Drain.QuietSince.IsZero() && m.now().Sub(m.Drain.QuietSince) >= m.rules.QuietPeriod
}

func (m *machine) testing() Action {
	d := m.Drain
	switch {
	case d.Bar != "":
		return m.enter(Barred)
	case d.Tests.Running != "": // A test loads the GPUs, so a pass that cannot read them does not end it.
		return m.rest(TestResult)
	case !m.hasBeenQuiet(), m.view.awaitsReboot(), !m.rules.returnsNodes():
		return m.enter(Drained)
	}
	return m.testAndReturn()
}

func (m *machine) barred() Action {
	if m.Drain.Bar == "" {
		return m.enter(Drained)
	}
	return m.rest(Person)
}

// testAndReturn takes a node that has been quiet for long enough through its tests, and back into service.
func (m *machine) testAndReturn() Action {
	if wait := m.obstacle(); wait != Nothing {
		return m.rest(wait)
	}
	due := slices.IndexFunc(m.rules.Tests, func(t Test) bool { return !slices.Contains(m.Drain.Tests.Passed, t) })
	switch {
	case due >= 0 && m.view.Node.Busy():
		return m.rest(Jobs)
	case due >= 0 && m.evidence.DaemonTests:
		return m.rest(Daemon)
	}
	if action, isStopped := m.checkStop(); isStopped {
		return action
	}
	if due >= 0 {
		return m.startTest(m.rules.Tests[due])
	}
	m.countReturn()
	if m.view.Node.Is("DOWN") {
		return Action{Do: Resume, Comment: m.commentOnReturn()}
	}
	return Action{Do: Undrain, Comment: m.commentOnReturn()}
}

// obstacle is what keeps a healthy node out of service, beside our drain.
func (m *machine) obstacle() Wait {
	switch {
	case m.evidence.OnlyDrains:
		return NextPass
	case !m.view.canAct(), m.view.hasTried(Undrain, Resume):
		return Controller
	}
	node := m.view.Node
	_, added := node.GivenReason()
	switch {
	case node.Is(powerStates...):
		return PowerChange
	case node.Is("INVALID_REG", "NOT_RESPONDING"):
		return Registration
	case node.Is("FAIL"), node.Is("DOWN") && (m.Drain.Boot == m.Boot || slices.Contains(added, scontrol.RebootComplete)):
		return DownOtherwise
	}
	return Nothing
}

func (m *machine) startTest(test Test) Action {
	// The reason tells of the test first, so that a stateless node knows if it has taken the node down.
	announced := m.reason()
	announced.unfinishedTests++
	if said, canRewrite := m.saidReason(); said.unfinishedTests != announced.unfinishedTests && canRewrite {
		return m.send(Rewrite, announced)
	}
	m.Drain.Tests.Running, m.Drain.Tests.Unfinished = test, announced.unfinishedTests
	if m.Phase != Testing {
		m.enter(Testing)
	}
	return Action{Do: StartTest, Test: test}
}

// rest ends the pass of a node that is out, once its reason is up to date.
func (m *machine) rest(wait Wait) Action {
	if m.view.canAct() && m.rules.Drain && !m.view.hasTried(Undrain, Resume, Withdraw) {
		if said, canRewrite := m.saidReason(); canRewrite && m.isOutdated(said) {
			return m.send(Rewrite, m.reason())
		}
	}
	return Action{Do: Rest, For: wait}
}

func (m *machine) send(verb Verb, r reason) Action {
	text := r.text()
	m.Drain.rememberReason(text)
	return Action{Do: verb, Reason: text}
}
