package phase

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/health/signal"
	"github.com/gresgen/gresgen/internal/slurm/scontrol"
)

// The nodes share nothing but the controller, so all that they know of each other is in its records:
//
//   - A drain's reason has the time of the drain. Slurm's own time changes with each word that it adds.
//   - A return clears the reason, so the node's Comment keeps that time, unless the site uses the Comment.
//   - A node that is one of many drains says so in its reason. That outlasts the hour, and so holds the stop until a person acts.

// The fleet stops once it has had this many drains within burstWindow: ten, or one GPU node in 200 if that is more.
const (
	burstWindow       = time.Hour
	leastBurst        = 10
	nodesForEachDrain = 200
)

const returnComment = ReasonPrefix + " returned after its drain of "

// Fleet is the nodes that gresgen has drained, the earliest drain first.
type Fleet struct {
	gpuNodes  int
	drains    []fleetDrain
	isUnknown bool
}

type fleetDrain struct {
	node string
	// at is zero if it is unknown.
	at time.Time
	// isOut is false for a node that has returned. isHandled is set if a person has accepted the node, or edited its reason.
	isOut, isHandled, stopsFleet bool
}

func fleetOf(listing scontrol.Listing) *Fleet {
	f := &Fleet{gpuNodes: listing.GPUNodes}
	for _, node := range listing.Nodes {
		if node.Is("DRAIN") && strings.HasPrefix(node.Reason, ReasonPrefix) {
			f.drains = append(f.drains, drainOf(node))
		} else if at, err := time.Parse(time.RFC3339, strings.TrimPrefix(node.Comment, returnComment)); err == nil {
			f.drains = append(f.drains, fleetDrain{node: node.Name, at: at})
		}
	}
	slices.SortFunc(f.drains, func(a, b fleetDrain) int { return cmp.Or(a.at.Compare(b.at), strings.Compare(a.node, b.node)) })
	return f
}

func drainOf(node scontrol.Node) fleetDrain {
	text, added := node.GivenReason()
	r, isOurs := parseReason(text)
	d := fleetDrain{node: node.Name, at: r.since, isOut: true, stopsFleet: r.stopsFleet}
	d.isHandled = r.accepted || !isOurs && strings.Contains(text, since)
	// The reasons of earlier releases have no time.
	if d.at.IsZero() && added == nil || !node.ReasonTime.IsZero() && node.ReasonTime.Before(d.at) {
		d.at = node.ReasonTime
	}
	return d
}

func (f *Fleet) where(matches func(fleetDrain) bool) (names []string) {
	for _, d := range f.drains {
		if matches(d) {
			names = append(names, d.node)
		}
	}
	return names
}

func isRecent(at, now time.Time) bool { return now.Sub(at).Abs() < burstWindow }

// counted returns the drains that count towards the limit, and that limit.
func (m *machine) counted() (names []string, limit int) {
	f := m.view.Fleet
	if m.rules.MaxDrained != nil {
		return f.where(func(d fleetDrain) bool { return d.isOut }), *m.rules.MaxDrained
	}
	recent := f.where(func(d fleetDrain) bool { return isRecent(d.at, m.now()) && !d.isHandled })
	return recent, max(leastBurst, f.gpuNodes/nodesForEachDrain)
}

func (m *machine) hasLostGPU() bool {
	return slices.ContainsFunc(m.Drain.Faults, func(f signal.Fault) bool { return f.Code == codes.GPULost })
}

// checkPlaceForDrain refuses a drain at the fleet's limit, unless a GPU is gone. It also "refuses" until it has read enough.
func (m *machine) checkPlaceForDrain() (action Action, isRefused bool) {
	switch most := m.rules.MaxDrained; {
	case m.hasLostGPU(), most != nil && *most == 0:
		return Action{}, false
	case most == nil:
		if read, isDue := m.updateStop(); isDue {
			return read, true
		} else if m.Stop != nil {
			return m.dropDrain(FleetStop), true
		}
	case m.view.Fleet == nil:
		return Action{Do: ReadFleet}, true
	default:
		if names, limit := m.counted(); len(names) >= limit {
			return m.dropDrain(SiteLimit), true
		}
	}
	return Action{}, false
}

// Claim is a drain that has yet to be counted again. Nodes that fail in one instant all find a free place, and only then see each other.
type Claim struct {
	IsOpen bool `json:"is_open,omitempty"`
	// Contested is the time of the pass that first counted too many.
	Contested time.Time `json:"contested,omitzero"`
}

func (m *machine) newClaim() Claim {
	most := m.rules.MaxDrained
	return Claim{IsOpen: most == nil || *most > 0 && !m.hasLostGPU()}
}

// keepToFleetLimit is what a node that is out owes the fleet, in any phase.
func (m *machine) keepToFleetLimit() (action Action, isDue bool) {
	d := &m.Drain
	if m.rules.MaxDrained != nil {
		m.Stop, d.StopsFleet = nil, false
	}
	if !m.view.canAct() || !m.rules.Drain {
		return Action{}, false
	}
	if d.Claim.IsOpen {
		if action, isDue := m.settleClaim(); isDue {
			return action, true
		}
	} else if !d.StopsFleet {
		return Action{}, false
	}
	if m.rules.MaxDrained != nil {
		return Action{}, false
	}
	return m.updateStop()
}

// settleClaim keeps a drain only if a count that includes it is within the limit. Each node that stays is seen by all that count later,
// so no more than the limit stay. Of too many, the earliest get a second count, by when the others have withdrawn.
func (m *machine) settleClaim() (action Action, isDue bool) {
	claim, node := &m.Drain.Claim, m.view.Node
	if m.view.Fleet == nil {
		return Action{Do: ReadFleet}, true
	}
	names, limit := m.counted()
	place := slices.Index(names, node.Name)
	mustStay := m.hasLostGPU() || node.Is("DOWN", "FAIL") || node.Is(rebootStates...) || node.Is(powerStates...)
	switch {
	case len(names) <= limit || limit == 0 || place < 0 || mustStay:
		*claim = Claim{}
		return Action{}, false
	case m.view.hasTried(Withdraw):
		return m.rest(Controller), true
	case place >= limit || !claim.Contested.IsZero() && !claim.Contested.Equal(m.now()):
		return Action{Do: Withdraw}, true
	}
	claim.Contested = m.now()
	return m.rest(SecondCount), true
}

// Stop is a stop of the fleet, as one node has learnt of it. The node then watches only these few nodes.
type Stop struct {
	Nodes []string `json:"nodes"`
	// Counted is set if this node has counted too many drains itself, and has not just read of the stop in others' reasons.
	Counted bool `json:"counted,omitempty"`
}

// checkStop holds back a reboot, a test or a return while the fleet is stopped, and until it has read enough to know.
func (m *machine) checkStop() (action Action, isStopped bool) {
	if m.rules.MaxDrained != nil || m.Drain.Accepted {
		return Action{}, false
	}
	if read, isDue := m.updateStop(); isDue {
		return read, true
	}
	if m.Stop == nil {
		return Action{}, false
	}
	return m.rest(FleetStop), true
}

// updateStop sets or clears Stop, or returns what has to be read first.
func (m *machine) updateStop() (read Action, isDue bool) {
	d := &m.Drain
	if m.Stop != nil && len(m.Stop.Nodes) > 0 {
		known := cmp.Or(m.view.Fleet, m.view.StopNodes)
		switch {
		case known == nil:
			return Action{Do: ReadStop, Nodes: m.Stop.Nodes}, true
		case known.isUnknown:
			return Action{Do: ReadFleet}, true
		case m.stopHolds(known):
			return Action{}, false
		}
		m.Stop, d.StopsFleet = nil, false
	}
	f := m.view.Fleet
	if f == nil {
		return Action{Do: ReadFleet}, true
	}
	self := m.view.Node.Name
	recent, limit := m.counted()
	first := func(names []string) []string { return names[:min(len(names), limit)] }
	marked := f.where(func(other fleetDrain) bool { return other.stopsFleet && (other.node != self || d.StopsFleet) })
	switch {
	case len(recent) >= limit:
		out := f.where(func(other fleetDrain) bool { return other.isOut && !other.isHandled && isRecent(other.at, m.now()) })
		m.Stop, d.StopsFleet = &Stop{first(out), true}, slices.Contains(out, self)
	case marked != nil:
		m.Stop = &Stop{Nodes: first(marked)}
	default:
		m.Stop, d.StopsFleet = nil, false
	}
	return Action{}, false
}

// stopHolds reports whether a person has yet to act. During a stop no node returns by itself, so each that has left is a person's work.
func (m *machine) stopHolds(f *Fleet) bool {
	isWaiting := func(d fleetDrain) bool { return d.isOut && !d.isHandled && slices.Contains(m.Stop.Nodes, d.node) }
	waiting := len(f.where(isWaiting))
	if m.Drain.StopsFleet { // A few of the nodes may have faults of their own, and wait weeks for repair.
		return 2*waiting > len(m.Stop.Nodes)
	}
	marked := f.where(func(d fleetDrain) bool { return isWaiting(d) && d.stopsFleet })
	return marked != nil || m.Stop.Counted && waiting == len(m.Stop.Nodes)
}

// commentOnReturn lets a drain count after its reason has gone. It is "" if there is no need, or the site has a Comment of its own.
func (m *machine) commentOnReturn() string {
	d, comment := m.Drain, m.view.Node.Comment
	if m.rules.MaxDrained != nil || d.Accepted || !isRecent(d.At, m.now()) || comment != "" && !strings.HasPrefix(comment, returnComment) {
		return ""
	}
	return returnComment + d.At.UTC().Format(time.RFC3339)
}
