package phase

import (
	"cmp"
	"slices"

	"github.com/gresgen/gresgen/internal/health/signal"
	"github.com/gresgen/gresgen/internal/slurm/scontrol"
)

// adoptDrain reports whether gresgen has drained the node. If the state lacks the drain, it is rebuilt from the node's reason.
func (m *machine) adoptDrain(node scontrol.Node) bool {
	d := &m.Drain
	text, added := node.GivenReason()
	if !node.Is("DRAIN") {
		return false
	}
	if !slices.Contains(d.Reasons, text) {
		r, isOurs := parseReason(text)
		if !isOurs {
			return false
		}
		d.rememberReason(text)
		m.takeReason(r)
	}
	d.At = cmp.Or(d.At, node.ReasonTime.UTC())
	if slices.Contains(added, "reboot issued") && !d.Accepted {
		d.Reboot = RebootUsed
	}
	return true
}

func (m *machine) takeReason(r reason) {
	d := &m.Drain
	d.addFaults(r.faults...)
	d.Cause, d.At, d.Bar = cmp.Or(d.Cause, r.cause), r.since, cmp.Or(r.bar, d.Bar)
	d.Accepted, d.StopsFleet, d.Tests.Unfinished = r.accepted, r.stopsFleet, r.unfinishedTests
	if r.faults[0].Lasting {
		d.Bar = cmp.Or(d.Bar, NeedsRepair)
	}
	if r.rebootAsked {
		d.Reboot = RebootUsed
	}
	if r.unfinishedTests >= maxUnfinished && d.Bar == "" {
		m.failTest("a test did not finish twice, and the node went down while it ran")
	}
	for _, past := range r.returns {
		if !slices.ContainsFunc(m.Returns, func(known Return) bool { return known.PCI == past.PCI && known.Time.Equal(past.Time) }) {
			m.Returns = append(slices.Clip(m.Returns), Return{m.evidence.gpu(past.PCI), past.Time})
		}
	}
	if r.bar == KeepsFailing {
		// The reason does not say which GPU it is, but has the returns of each.
		hasReturned := func(f signal.Fault) bool {
			return slices.ContainsFunc(r.returns, func(past Return) bool { return past.PCI == f.Device })
		}
		m.noteKeepsFailing(m.evidence.gpu(r.faults[max(slices.IndexFunc(r.faults, hasReturned), 0)].Device))
	}
}

// reason is what the node's reason should say now.
func (m *machine) reason() reason {
	d := m.Drain
	r := reason{cause: d.Cause, faults: d.Faults, bar: d.Bar, rebootAsked: d.Reboot == RebootUsed, unfinishedTests: d.Tests.Unfinished,
		accepted: d.Accepted, stopsFleet: d.StopsFleet, since: d.At}
	for _, past := range m.recentReturns() {
		// The reason names only addresses, so a replaced GPU's returns would count against the new one.
		if m.rules.MaxReturns > 0 && past.Is(m.evidence.gpu(past.PCI)) {
			r.returns = append(r.returns, past)
		}
	}
	return r
}

// saidReason is what the node's reason does say. A new one would hide that an admin wants the node down after its reboot.
func (m *machine) saidReason() (said reason, canRewrite bool) {
	text, added := m.view.Node.GivenReason()
	said, _ = parseReason(text)
	return said, !slices.Contains(added, scontrol.RebootComplete)
}

// isOutdated ignores a change of message, such as a count that rises.
func (m *machine) isOutdated(said reason) bool {
	for _, f := range m.evidence.Faults {
		if !slices.ContainsFunc(said.faults, func(named signal.Fault) bool { return named.Code == "" || named.Same(asFault(f)) }) {
			return true
		}
	}
	d := m.Drain
	return said.bar != d.Bar || said.unfinishedTests != d.Tests.Unfinished || said.accepted != d.Accepted || said.stopsFleet != d.StopsFleet
}

// DrainOfReasons works out a drain from nothing but the reasons that an earlier release has stored.
func DrainOfReasons(reasons []string) Drain {
	d := Drain{Reasons: reasons}
	for _, text := range reasons {
		r, isOurs := parseReason(text)
		if !isOurs {
			r.faults = []signal.Fault{{}}
		}
		d.addFaults(r.faults...)
		d.Cause = r.cause
		if r.faults[0].Lasting {
			d.Bar = NeedsRepair
		}
	}
	return d
}
