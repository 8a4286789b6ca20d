package health

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gresgen/gresgen/internal/slurm/scontrol"
)

// controller stands in for Slurm, with the quirks that the real one has shown. ../../tests use the real one.
type controller struct {
	node scontrol.Node
	// late makes a change take effect and still time out. deaf makes a return succeed and change nothing.
	late, deaf bool
	// keepsReason is Slurm 24.11, which leaves the reason on a node that has been returned.
	keepsReason bool
	noReboots   bool
	// others is the number of other nodes that gresgen has drained. whileCounting happens during the listing.
	others        int
	othersSince   time.Time
	whileCounting func()
	// nodeErr and countErr make those calls fail.
	nodeErr, countErr error
	// before, if set, hears of each change before it is made: drain, undrain, resume or reboot.
	before func(change, reason string)
	after  func()

	job            scontrol.Job
	calls, reboots int
}

var errLate = errors.New("timed out")

func (c *controller) set(states ...string) {
	c.unset(states...)
	c.node.State = append(c.node.State, states...)
}

func (c *controller) unset(states ...string) {
	c.node.State = slices.DeleteFunc(slices.Clone(c.node.State), func(s string) bool { return slices.Contains(states, s) })
}

// note adds to the reason as the controller does.
func (c *controller) note(text string) {
	if c.node.Reason == "" {
		c.node.Reason = text
	} else if !strings.Contains(c.node.Reason, " : "+text) {
		c.node.Reason += " : " + text
	}
}

func (c *controller) change(name, reason string, apply func()) error {
	if c.before != nil {
		c.before(name, reason)
	}
	apply()
	if c.after != nil {
		c.after()
	}
	if c.late {
		return errLate
	}
	return nil
}

func (c *controller) Node(context.Context, string) (scontrol.Node, error) {
	c.calls++
	if c.nodeErr != nil {
		return scontrol.Node{}, c.nodeErr
	}
	return c.node, nil
}

func (c *controller) List(context.Context, string, []string) (scontrol.Listing, error) {
	if c.whileCounting != nil {
		c.whileCounting()
	}
	listing := scontrol.Listing{Nodes: []scontrol.Node{c.node}}
	for i := range c.others {
		other := scontrol.Node{Name: fmt.Sprint("other", i), State: []string{"DRAIN"}, Reason: "gresgen: too", ReasonTime: c.othersSince}
		listing.Nodes = append(listing.Nodes, other)
	}
	return listing, c.countErr
}

func (c *controller) Drain(_ context.Context, _, reason string) error {
	return c.change("drain", reason, func() {
		c.set("DRAIN")
		c.node.Reason = reason
	})
}

func (c *controller) Undrain(context.Context, string, string) error {
	return c.change("undrain", "", func() { c.putBack("DRAIN") })
}

func (c *controller) Resume(context.Context, string, string) error {
	return c.change("resume", "", func() { c.putBack("DRAIN", "DOWN") })
}

func (c *controller) putBack(states ...string) {
	if c.deaf {
		return
	}
	c.unset(states...)
	if !c.keepsReason && !c.node.Is("DOWN") {
		c.node.Reason = ""
	}
}

func (c *controller) Reboot(context.Context, string) error {
	if c.noReboots {
		return errors.New("RebootProgram isn't defined")
	}
	return c.change("reboot", "", func() {
		c.reboots++
		c.set("REBOOT_REQUESTED")
	})
}

// reboot is what the controller makes of a reboot. A slow one that it did not ask for leaves the node DOWN.
func (c *controller) reboot(slow bool) {
	switch {
	case c.node.Is("REBOOT_REQUESTED"):
		c.note("reboot issued")
		c.unset("REBOOT_REQUESTED")
		if !c.node.Is("DRAIN", "DOWN") {
			c.node.Reason = ""
		}
	case slow && c.node.Is("DRAIN"):
		c.note("Not responding")
		c.set("DOWN")
	}
}

func (c *controller) Job(context.Context, string) (scontrol.Job, error) {
	if c.job.ID == "" {
		return c.job, scontrol.ErrUnknownJob
	}
	return c.job, nil
}
