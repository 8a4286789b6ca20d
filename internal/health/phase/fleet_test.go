package phase

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gresgen/gresgen/internal/codes"
)

// round lets time go by, reboots the nodes that have asked, and runs a pass on each node that has anything to do.
// Up to together passes run at once, their steps in random order.
func (c *cluster) round(d time.Duration, together int, rng *rand.Rand) {
	c.now = c.now.Add(d)
	var waiting []*node
	for _, n := range c.nodes {
		if n.slurm.Is("REBOOT_REQUESTED") {
			n.reboot()
		}
		if n.fault != "" || n.isOut() || n.stored.Phase != InService && n.stored.Phase != "" {
			waiting = append(waiting, n)
		}
	}
	rng.Shuffle(len(waiting), func(i, j int) { waiting[i], waiting[j] = waiting[j], waiting[i] })
	for group := range slices.Chunk(waiting, together) {
		var passes []*running
		for _, n := range group {
			passes = append(passes, n.begin())
		}
		for len(passes) > 0 {
			if i := rng.IntN(len(passes)); !passes[i].step() {
				passes = slices.Delete(passes, i, i+1)
			}
		}
	}
}

func (c *cluster) count(matches func(*node) bool) (count int) {
	for _, n := range c.nodes {
		if matches(n) {
			count++
		}
	}
	return count
}

func (n *node) isHit() bool { return n.isOut() || n.reboots > 0 || n.restored > 0 }

func TestOneBadDriverUpdate(t *testing.T) {
	for name, c := range map[string]struct {
		// perRound nodes get the update every five minutes.
		perRound, together int
		rounds             int
		isStateless        bool
	}{
		"all at once":                        {2000, 1, 8, false},
		"many in the same instant":           {2000, 300, 8, false},
		"in the same instant, without state": {2000, 50, 8, true},
		"so slowly that each node returns":   {1, 1, 30, false},
	} {
		t.Run(name, func(t *testing.T) {
			fleet, rng := newCluster(2000, allowAll()), rand.New(rand.NewPCG(1, 2))
			updated := 0
			for round := range c.rounds {
				for end := min(updated+c.perRound, len(fleet.nodes)); updated < end; updated++ {
					fleet.nodes[updated].fault, fleet.nodes[updated].isStateless = codes.Xid, c.isStateless
				}
				if round == c.rounds-3 {
					fleet.now, fleet.listings = fleet.now.Add(3*24*time.Hour), 0
				}
				fleet.round(5*time.Minute, c.together, rng)
			}
			if hit := fleet.count((*node).isHit); hit == 0 || hit > leastBurst {
				t.Errorf("%d nodes are out or were rebooted", hit)
			}
			refused := fleet.nodes[slices.IndexFunc(fleet.nodes, func(n *node) bool { return !n.isHit() })].last
			if refused.Outcome().Kind != Capped || !strings.Contains(fmt.Sprint(refused.Findings()), codes.FleetStopped) {
				t.Errorf("a node that is not drained says %v, %v", refused.Outcome(), refused.Findings())
			}
			if fleet.listings > 20 {
				t.Errorf("the stopped fleet has listed all nodes %d times", fleet.listings)
			}
		})
	}
}

// stopped is a fleet of 30 whose first ten nodes have stopped it a day ago. Their faults have ended, and the next node has one.
func stopped(rng *rand.Rand) *cluster {
	c := newCluster(30, allowAll())
	for _, n := range c.nodes[:leastBurst+1] {
		n.fault = codes.Xid
		n.pass()
	}
	for _, n := range c.nodes[:leastBurst] {
		n.fault = ""
	}
	for range 4 {
		c.round(5*time.Minute, 1, rng)
	}
	c.now = c.now.Add(24 * time.Hour)
	return c
}

func TestAPersonEndsTheStop(t *testing.T) {
	for name, c := range map[string]struct {
		act   func(*node)
		nodes int
		ends  bool
	}{
		"nobody acts":              {(*node).resume, 0, false},
		"a look at one node":       {(*node).resume, 1, false},
		"a reboot of all":          {events["admin-reboot"], 10, false},
		"resume":                   {(*node).resume, 10, true},
		"resume of all but two":    {(*node).resume, 8, true},
		"accept":                   {(*node).accept, 10, true},
		"a reason of their own":    {events["admin-drains"], 10, true},
		"a note in gresgen's text": {func(n *node) { n.drain(n.slurm.Reason + " RMA") }, 10, true},
	} {
		rng := rand.New(rand.NewPCG(1, 2))
		fleet := stopped(rng)
		for _, n := range fleet.nodes[:c.nodes] {
			c.act(n)
		}
		for range 8 {
			fleet.round(5*time.Minute, 1, rng)
		}
		last, next := fleet.nodes[leastBurst-1], fleet.nodes[leastBurst]
		if (next.reboots == 1) != c.ends || (last.stored.Phase == InService) != c.ends || last.last.Status().NeedsPerson == c.ends {
			t.Errorf("%s: the next node had %d reboots, and the tenth is %+v", name, next.reboots, last.last.Status())
		}
	}
}

func TestAGPUThatIsGoneDrainsDuringAStop(t *testing.T) {
	n := stopped(rand.New(rand.NewPCG(1, 2))).nodes[20]
	n.fault = codes.GPULost
	n.pass()
	if !n.isOut() || n.reboots > 0 || n.last.Wait != FleetStop {
		t.Errorf("%v with %d reboots, waiting for %s", n.slurm, n.reboots, n.last.Wait)
	}
}

func TestWhichDrainsCount(t *testing.T) {
	const weeks = 21 * 24 * time.Hour
	ours := func(n *node) {
		n.fault = codes.GPULost
		n.rules.Reboot = false
		n.rules.MaxDrained = new(int)
		n.pass()
	}
	ofRelease03 := func(n *node) { n.drain("gresgen: xid: a fault") }
	rebooted := func(n *node) { n.set("REBOOT_REQUESTED"); n.reboot() }
	none, twelve, thirteen := 0, 12, 13
	for name, c := range map[string]struct {
		drain      func(*node)
		age        time.Duration
		since      func(*node)
		nodes      int
		maxDrained *int
		want       string
	}{
		"new ones":                      {drain: ours, want: Capped},
		"old ones":                      {drain: ours, age: weeks, want: HasDrained},
		"old ones, just rebooted":       {drain: ours, age: weeks, since: rebooted, want: HasDrained},
		"0.3's new ones":                {drain: ofRelease03, want: Capped},
		"0.3's old ones":                {drain: ofRelease03, age: weeks, want: HasDrained},
		"0.3's old ones, just rebooted": {drain: ofRelease03, age: weeks, since: rebooted, want: HasDrained},
		"an admin's":                    {drain: events["admin-drains"], want: HasDrained},
		"reasons that Slurm has kept":   {drain: ours, since: func(n *node) { n.unset("DRAIN") }, want: HasDrained},
		"in a large cluster":            {drain: ours, nodes: 2600, want: HasDrained},
		"old ones, at max_drained":      {drain: ours, age: weeks, maxDrained: &twelve, want: Capped},
		"new ones, below max_drained":   {drain: ours, maxDrained: &thirteen, want: HasDrained},
		"without a limit":               {drain: ours, maxDrained: &none, want: HasDrained},
	} {
		fleet := newCluster(max(c.nodes, 20), allowAll())
		for _, n := range fleet.nodes[:12] {
			c.drain(n)
		}
		fleet.now = fleet.now.Add(c.age)
		for _, n := range fleet.nodes[:12] {
			if c.since != nil {
				c.since(n)
			}
		}
		n := fleet.nodes[12]
		n.fault, n.rules.MaxDrained = codes.Xid, c.maxDrained
		n.pass()
		if n.last.Outcome().Kind != c.want {
			t.Errorf("%s: %v, want %s", name, n.last.Outcome(), c.want)
		}
	}
}

func TestNodesThatFailInOneInstantKeepToTheLimit(t *testing.T) {
	three := 3
	for seed := range uint64(60) {
		r, limit := allowAll(), leastBurst
		if seed%2 == 0 {
			r.MaxDrained, r.Undrain, limit = &three, false, three
		}
		fleet, rng := newCluster(40, r), rand.New(rand.NewPCG(seed, 0))
		for _, n := range fleet.nodes {
			n.fault = codes.Xid
		}
		for range 30 {
			fleet.round(time.Minute, 1+rng.IntN(40), rng)
		}
		if hit := fleet.count((*node).isHit); hit > limit || hit == 0 {
			t.Fatalf("seed %d: %d nodes are out or were rebooted, and the limit is %d", seed, hit, limit)
		}
		// The stop must outlast the hour, even where so many have withdrawn that fewer than the limit are out.
		out := fleet.count((*node).isOut)
		for range 3 {
			fleet.round(burstWindow, 1, rng)
		}
		if later := fleet.count((*node).isOut); r.MaxDrained == nil && later != out {
			t.Fatalf("seed %d: %d nodes were out, and hours later %d", seed, out, later)
		}
	}
}

func TestASitesCommentStays(t *testing.T) {
	for comment, want := range map[string]string{"": returnComment + "2026-01-05T00:00:00Z", "rack 7": "rack 7"} {
		n := newTestedNode()
		n.slurm.Comment = comment
		n.live(toTesting + " passes")
		if n.slurm.Comment != want {
			t.Errorf("%q has become %q", comment, n.slurm.Comment)
		}
	}
}

// Eight faults a day is about what has been published for a cluster of this size. One in ten takes three weeks to repair.
func TestAYearOfSingleFaults(t *testing.T) {
	const step, repair = 5 * time.Minute, 21 * 24 * time.Hour
	fleet, rng := newCluster(2000, allowAll()), rand.New(rand.NewPCG(1, 2))
	var active []*node
	repairs, faults, mostOut := map[*node]time.Time{}, 0, 0
	for end := fleet.now.AddDate(1, 0, 0); fleet.now.Before(end); fleet.now = fleet.now.Add(step) {
		n := fleet.nodes[rng.IntN(len(fleet.nodes))]
		if fleet.now.Sub(n.stored.Since) > 24*time.Hour { // Old comments only make the listings slow.
			n.slurm.Comment = ""
		}
		if rng.Float64() < 8*step.Hours()/24 && !n.isOut() {
			n.fault, active = codes.Xid, append(active, n)
			faults++
			if rng.IntN(10) == 0 {
				n.fault = codes.RemapFailed
			}
		}
		for n, due := range repairs {
			if fleet.now.After(due) {
				n.fault, active = "", append(active, n)
				n.accept()
				delete(repairs, n)
			}
		}
		active = slices.DeleteFunc(active, func(n *node) bool {
			if n.slurm.Is("REBOOT_REQUESTED") {
				n.reboot()
			}
			n.pass()
			if n.stored.Stop != nil {
				t.Fatalf("the fleet has stopped on %s", fleet.now)
			}
			if n.stored.Phase == Barred {
				repairs[n] = fleet.now.Add(repair)
			}
			return n.stored.Phase == Barred || n.stored.Phase == InService
		})
		mostOut = max(mostOut, len(repairs))
	}
	if faults < 2500 || mostOut <= leastBurst {
		t.Errorf("%d faults, and at most %d nodes that wait for repair, test too little", faults, mostOut)
	}
}
