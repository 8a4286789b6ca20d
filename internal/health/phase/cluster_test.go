package phase

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/health/signal"
	"github.com/gresgen/gresgen/internal/slurm/scontrol"
)

// cluster stands in for the controller and the clock. ../../../tests has the real controller.
type cluster struct {
	now   time.Time
	nodes []*node
	// isDown fails every call. isLate lets a change take effect, and still fails it.
	isDown, isLate bool
	listings       int
	// before, if set, hears of each change before it is made.
	before func(*node, Action)
}

// node is a simulated node with one GPU, and gresgen on it.
type node struct {
	*cluster
	slurm scontrol.Node
	rules Rules
	// stored is the state on disk. A stateless node loses it at each boot.
	stored      State
	isStateless bool
	boots       int

	// fault is the code of the GPU's fault, or "". isUnread keeps a pass from seeing it, or its end.
	fault    string
	isUnread bool
	// isBlind makes a pass fail as a whole.
	isBlind bool
	// test is the news of the last test that was started.
	test                     TestNews
	reboots, tests, restored int
	// changes lists the changes of phase.
	changes []string
	last    Pass
	// onStore, if set, hears of each pass that stores the state.
	onStore func(e Evidence, wasUnread bool)
}

const address = "0000:14:00.0"

var errTimeout = errors.New("timed out")

func allowAll() Rules {
	return Rules{Drain: true, Undrain: true, Reboot: true, QuietPeriod: 10 * time.Minute, MaxReturns: 2, ReturnWindow: 7 * 24 * time.Hour}
}

func newCluster(size int, r Rules) *cluster {
	c := &cluster{now: time.Date(2026, 1, 5, 0, 0, 0, 0, time.UTC)}
	for i := range size {
		c.nodes = append(c.nodes, &node{cluster: c, rules: r, slurm: scontrol.Node{Name: fmt.Sprint("c", i+1), State: []string{"IDLE"}}})
	}
	return c
}

func (j judge) WhyNotOver(f signal.Fault) string {
	if j.isUnread || f.Lasting {
		return "it cannot be seen"
	}
	return ""
}

func (judge) NatureOf(f signal.Fault) signal.Nature {
	switch f.Code {
	case codes.RemapFailed:
		return signal.Nature{Hardware: true, NeedsRepair: true}
	case codes.ProcessLeft:
		return signal.Nature{}
	}
	return signal.Nature{Hardware: true, RebootCures: true}
}

func (n *node) set(states ...string) {
	n.unset(states...)
	n.slurm.State = append(n.slurm.State, states...)
}

func (n *node) unset(states ...string) {
	n.slurm.State = slices.DeleteFunc(slices.Clone(n.slurm.State), func(s string) bool { return slices.Contains(states, s) })
}

func (n *node) isOut() bool { return n.slurm.Is("DRAIN") }

func (n *node) drain(reason string) {
	n.set("DRAIN")
	n.slurm.Reason, n.slurm.ReasonTime = reason, n.now.Truncate(time.Second)
}

func (n *node) resume() {
	n.unset("DRAIN", "DOWN")
	n.slurm.Reason, n.slurm.ReasonTime = "", time.Time{}
}

// reboot ends any fault but damage.
func (n *node) reboot() {
	if n.slurm.Is("REBOOT_REQUESTED") && n.isOut() && !strings.HasSuffix(n.slurm.Reason, " : reboot issued") {
		n.drain(n.slurm.Reason + " : reboot issued")
	}
	n.unset("REBOOT_REQUESTED")
	n.boots++
	if n.fault != codes.RemapFailed {
		n.fault = ""
	}
	if n.isStateless {
		n.stored = State{}
	}
}

func (n *node) accept() {
	n.stored = n.stored.Accept()
	p := n.begin()
	p.Evidence.OnlyDrains, p.Evidence.Faults, p.Evidence.Unsure = true, nil, n.fault != ""
	p.finish()
}

func (n *node) carryOut(a Action) (answer Answer) {
	if a.Changes() && n.before != nil {
		n.before(n, a)
	}
	switch {
	case a.Do == Proceed:
		return answer
	case a.Do == StartTest:
		n.test, n.tests = StillRuns, n.tests+1
		return answer
	case n.isDown:
		return Answer{Err: errTimeout}
	case n.isLate && a.Changes():
		answer.Err = errTimeout
	}
	switch a.Do {
	case ReadNode:
		answer.Node = n.slurm
	case ReadFleet, ReadStop:
		answer.Listing = n.list(a.Nodes)
	case DrainNode, Rewrite:
		n.drain(a.Reason)
	case Reboot:
		n.set("REBOOT_REQUESTED")
		n.reboots++
	default:
		n.resume()
		if a.Comment != "" {
			n.slurm.Comment = a.Comment
		}
		if a.Do != Withdraw {
			n.restored++
		}
	}
	return answer
}

func (c *cluster) list(names []string) scontrol.Listing {
	listing := scontrol.Listing{GPUNodes: len(c.nodes)}
	if names == nil {
		c.listings++
	}
	for _, n := range c.nodes {
		if (n.slurm.Reason != "" || n.slurm.Comment != "") && (names == nil || slices.Contains(names, n.slurm.Name)) {
			listing.Nodes = append(listing.Nodes, n.slurm)
		}
	}
	return listing
}

// running is a pass under way. One that is not stepped to its end has been killed.
type running struct {
	*node
	Pass
	steps     int
	wasUnread bool
}

// judge is a pass's view of the faults, which does not change while the pass lasts.
type judge struct{ isUnread bool }

func (n *node) begin() *running {
	e := Evidence{Time: n.now, Boot: fmt.Sprint(n.boots), Judge: judge{n.isUnread}, Unsure: n.isBlind,
		Test: n.test, TestFailure: "bad memory"}
	if n.fault != "" && !n.isUnread {
		e.Faults = []gres.Finding{{Severity: gres.Error, Code: n.fault, Device: address, Message: "a fault"}}
	}
	return &running{node: n, wasUnread: n.isUnread, Pass: Pass{Rules: n.rules, Before: n.stored, After: n.stored, Evidence: e}}
}

// step takes one action, and reports whether the pass goes on.
func (p *running) step() bool {
	p.steps++
	if p.steps > 30 {
		panic(fmt.Sprintf("a pass does not end: %v", p.View.tried))
	}
	next, action := Next(p.Rules, p.After, p.Evidence, p.View)
	if was := p.After.Phase; next.Phase != was && (was != "" || next.Phase != InService) {
		p.changes = append(p.changes, fmt.Sprint(was, " > ", next.Phase))
	}
	p.After = next
	if action.Changes() || action.Do == Rest {
		p.stored = next
		if p.onStore != nil {
			p.onStore(p.Evidence, p.wasUnread)
		}
	}
	if action.Do == Rest {
		p.Wait = action.For
		p.last = p.Pass
		return false
	}
	p.View = p.View.After(action, p.carryOut(action))
	return true
}

func (p *running) finish() {
	for p.step() {
	}
}

func (n *node) pass() { n.begin().finish() }

// wait runs a pass every five minutes.
func (n *node) wait(d time.Duration) {
	for end := n.now.Add(d); n.now.Before(end); {
		n.now = n.now.Add(5 * time.Minute)
		n.pass()
	}
}
