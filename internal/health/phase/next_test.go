package phase

import (
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/gresgen/gresgen/internal/codes"
)

// events are what can happen to a node. A pass follows each.
var events = map[string]func(*node){
	"fault":    func(n *node) { n.fault = codes.Xid },
	"damage":   func(n *node) { n.fault = codes.RemapFailed },
	"leftover": func(n *node) { n.fault = codes.ProcessLeft },
	"repair":   func(n *node) { n.fault = "" },
	"unread":   func(n *node) { n.isUnread = true },
	"read":     func(n *node) { n.isUnread = false },
	"blind":    func(n *node) { n.isBlind = true },
	"sees":     func(n *node) { n.isBlind = false },
	"5m":       func(n *node) { n.now = n.now.Add(5 * time.Minute) },
	"10m":      func(n *node) { n.wait(10 * time.Minute) },
	"gap":      func(n *node) { n.now = n.now.Add(time.Hour) },
	"reboot":   (*node).reboot,

	"passes":  func(n *node) { n.test = Passed },
	"fails":   func(n *node) { n.test = Failed },
	"killed":  func(n *node) { n.test = Killed },
	"stopped": func(n *node) { n.test = Stopped },

	"accept":       (*node).accept,
	"resume":       (*node).resume,
	"admin-drains": func(n *node) { n.drain("fan") },
	"admin-reboot": func(n *node) { n.set("REBOOT_REQUESTED") },
	"cancel":       func(n *node) { n.unset("REBOOT_REQUESTED") },
	"job":          func(n *node) { n.set("MIXED") },
	"job-ends":     func(n *node) { n.unset("MIXED") },
	"invalid":      func(n *node) { n.set("INVALID_REG") },
	"valid":        func(n *node) { n.unset("INVALID_REG") },
	"outage":       func(n *node) { n.isDown = true },
	"late":         func(n *node) { n.isLate = true },
	"answers":      func(n *node) { n.isDown, n.isLate = false, false },

	"no-reboot":  func(n *node) { n.rules.Reboot = false },
	"no-undrain": func(n *node) { n.rules.Undrain = false },
	"no-drain":   func(n *node) { n.rules.Drain = false },
	"no-test":    func(n *node) { n.rules.Tests = nil },
	"gpu-test":   func(n *node) { n.rules.Tests = []Test{GPUTest} },
	"both-tests": func(n *node) { n.rules.Tests = []Test{GPUTest, SiteTest} },
}

// The events that bring a node into each phase.
const (
	toDrained   = "no-reboot fault"
	toRebooting = "fault"
	toQuiet     = "fault reboot"
	toTesting   = "fault reboot 10m"
	toBarred    = "fault reboot 10m fails"
	returnTwice = "no-test fault reboot 10m fault reboot 10m"
)

// transitions is the table of the machine. Each node has a return_test, and gresgen may drain, reboot and return it.
var transitions = []struct {
	given, when string
	// phases are those that the node passes, starting with the one that it is in.
	phases string
	wait   Wait
	// says is part of the status, or of the node's reason.
	says string
}{
	{"", "5m", "in-service", Nothing, ""},
	{"", "fault", "in-service drained rebooting", RebootDone, "reboot asked"},
	{"no-reboot", "fault", "in-service drained", FaultEnd, "repair the node; gresgen then returns"},
	{"", "leftover", "in-service drained", FaultEnd, ""},
	{"", "damage", "in-service drained barred", Person, "it needs repair"},
	{"no-drain", "fault", "in-service", DrainIsOff, "jobs still get the node"},
	{"admin-drains", "fault", "in-service", OtherOwner, "fan"},
	{"outage", "fault", "in-service", Controller, "will try again"},
	{"outage leftover unread", "answers", "in-service drained", Proof, "process-left"},
	{"outage leftover repair", "answers", "in-service", Nothing, ""},
	{"late fault repair", "answers", "quiet", QuietPeriod, ""},

	{toDrained, "repair", "drained quiet", QuietPeriod, "if the node stays clean until 2026-01-05 00:10 UTC"},
	{toDrained, "unread repair", "drained", Proof, "xid is not known to have ended"},
	{toDrained + " unread", "accept", "drained quiet", QuietPeriod, "; accepted"},
	{toDrained, "admin-reboot", "drained rebooting", RebootDone, ""},
	{toDrained, "resume", "drained in-service drained", FaultEnd, ""},
	{toDrained, "admin-drains", "drained in-service", OtherOwner, "fan"},
	{toDrained, "no-undrain repair", "drained", ResumeByHand, "nodename=c1 state=resume"},
	{toDrained + " no-undrain repair", "resume", "drained in-service", Nothing, ""},

	{toRebooting, "reboot", "rebooting drained quiet", QuietPeriod, ""},
	{toRebooting, "cancel", "rebooting drained", FaultEnd, ""},
	{toRebooting, "repair 10m", "rebooting", RebootDone, ""},
	{toRebooting, "damage", "rebooting barred", Person, ""},
	{toRebooting, "admin-drains", "rebooting in-service", OtherOwner, ""},

	{toQuiet, "5m", "quiet", QuietPeriod, ""},
	{toQuiet, "10m", "quiet testing", TestResult, "return_test is running"},
	{toQuiet, "no-test 10m", "quiet in-service", Nothing, ""},
	{toQuiet, "fault", "quiet drained", FaultEnd, ""},
	{toQuiet, "resume", "quiet in-service", Nothing, ""},
	{toQuiet, "job 10m", "quiet", Jobs, ""},
	{toQuiet, "no-test job 10m", "quiet in-service", Nothing, ""},
	{toQuiet, "invalid 10m", "quiet", Registration, ""},
	{toQuiet, "outage 10m", "quiet", Controller, ""},
	{toQuiet, "admin-reboot", "quiet drained rebooting", RebootDone, ""},
	// Each of these starts the quiet period again.
	{toQuiet + " 5m", "unread read 5m", "quiet drained quiet", QuietPeriod, ""},
	{toQuiet + " 5m", "blind sees 5m", "quiet drained quiet", QuietPeriod, ""},
	{toQuiet + " 5m", "reboot 5m", "quiet drained quiet", QuietPeriod, ""},
	{toQuiet + " 5m", "gap", "quiet drained quiet", QuietPeriod, ""},

	{toTesting, "passes", "testing in-service", Nothing, ""},
	{toTesting, "fails", "testing barred", Person, "return_test failed: bad memory"},
	{toTesting, "fault", "testing barred", Person, "a fault appeared while it ran"},
	{toTesting, "unread", "testing", TestResult, ""},
	{toTesting + " unread", "passes read 10m", "testing drained quiet in-service", Nothing, ""},
	{toTesting, "resume", "testing in-service", Nothing, ""},
	{toTesting, "no-undrain", "testing drained", ResumeByHand, ""},
	{toTesting, "reboot 10m", "testing drained quiet testing", TestResult, "unfinished tests: 2"},
	{toTesting + " reboot 10m", "reboot", "testing barred", Person, "the node went down while it ran"},
	{toTesting, "killed", "testing", TestResult, ""},
	{toTesting, "killed killed", "testing barred", Person, "use the daemon"},
	{toTesting, "stopped stopped stopped passes", "testing in-service", Nothing, ""},
	// A result outlives neither a new fault nor a reboot.
	{toTesting + " invalid passes", "fault repair valid 10m", "testing drained quiet testing", TestResult, ""},
	{toTesting + " invalid passes", "reboot valid 10m", "testing drained quiet testing", TestResult, ""},
	{"both-tests " + toTesting, "passes", "testing", TestResult, "return_test is running"},
	{"both-tests " + toTesting, "fails", "testing barred", Person, "the GPU test failed"},
	{"both-tests " + toTesting + " passes reboot 10m passes", "reboot", "testing barred", Person, ""},
	{"gpu-test " + toTesting, "killed killed", "testing in-service", Nothing, ""},

	{toBarred, "reboot 10m 10m", "barred", Person, "it failed its test"},
	{toBarred, "accept", "barred drained quiet testing", TestResult, ""},
	{toBarred, "resume", "barred in-service", Nothing, ""},
	{"damage", "reboot 10m", "barred", Person, "replace the GPU"},
	{"damage", "resume", "barred in-service drained barred", Person, ""},
	{"damage", "repair", "barred drained quiet", QuietPeriod, ""},
	{returnTwice, "fault", "in-service drained barred", Person, "it keeps failing"},
	{returnTwice + " fault reboot", "accept", "barred drained quiet", QuietPeriod, "a fault; accepted"},
}

func (n *node) live(story string) {
	for event := range strings.FieldsSeq(story) {
		events[event](n)
		n.pass()
	}
}

func newTestedNode() *node {
	r := allowAll()
	r.Tests = []Test{SiteTest}
	n := newCluster(1, r).nodes[0]
	n.pass()
	return n
}

func TestTransitions(t *testing.T) {
	seen := map[string]bool{}
	for _, c := range transitions {
		n := newTestedNode()
		n.live(c.given)
		phases := string(n.stored.Phase)
		n.changes = nil
		n.live(c.when)
		for _, change := range n.changes {
			_, to, _ := strings.Cut(change, " > ")
			phases, seen[change] = phases+" "+to, true
		}
		says := n.last.Status().Text() + n.slurm.Reason
		if phases != c.phases || n.last.Wait != c.wait || !strings.Contains(says, c.says) {
			t.Errorf("after %q, on %q:\ngot  %s, waiting for %q: %s\nwant %s, waiting for %q: %s",
				c.given, c.when, phases, n.last.Wait, says, c.phases, c.wait, c.says)
		}
	}
	if diff := cmp.Diff(slices.Sorted(maps.Keys(seen)), diagram(t)); diff != "" {
		t.Errorf("-table +diagram:\n%s", diff)
	}
}

// diagram returns the arrows of the manual's diagram.
func diagram(t *testing.T) (arrows []string) {
	page, err := os.ReadFile("../../../docs/recovery.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, m := range regexp.MustCompile(`(?m)^  (.+) -\.?->\|.*\| (\S+)$`).FindAllStringSubmatch(string(page), -1) {
		for from := range strings.SplitSeq(m[1], " & ") {
			arrows = append(arrows, from+" > "+m[2])
		}
	}
	slices.Sort(arrows)
	return slices.Compact(arrows)
}

func TestAStatelessNodeEndsWhereAnotherDoes(t *testing.T) {
	for _, story := range []string{
		toTesting + " passes", toTesting + " reboot 10m reboot 10m", toBarred + " reboot 10m", toBarred + " accept reboot 10m passes",
		"damage reboot 10m", "no-undrain fault reboot", "fault reboot fault reboot fault", returnTwice + " fault reboot 10m",
	} {
		var ends []string
		for _, isStateless := range []bool{false, true} {
			n := newTestedNode()
			n.isStateless = isStateless
			n.live(story)
			ends = append(ends, fmt.Sprint(n.stored.Phase, n.last.Wait, n.reboots, n.tests, n.restored))
		}
		if ends[0] != ends[1] {
			t.Errorf("%s: %q with a state, and %q without", story, ends[0], ends[1])
		}
	}
}

func TestOutcomes(t *testing.T) {
	for story, want := range map[string]string{
		"5m": "", "fault": HasDrained, "fault 5m": AlreadyDrained, "no-drain fault": WouldDrain, "admin-drains fault": LeftToOther,
		"outage fault": HasFailed, toQuiet: "", toQuiet + " resume": LeftToOther, toTesting + " passes": HasReturned,
		toTesting + " late passes": HasReturned,
	} {
		n := newTestedNode()
		n.live(story)
		if got := n.last.Outcome(); got.Kind != want {
			t.Errorf("%s: %v, want %q", story, got, want)
		}
	}
}
