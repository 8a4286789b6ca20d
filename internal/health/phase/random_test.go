package phase

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/ranges"
)

// sequence is one node's random life, and the truth about it.
type sequence struct {
	*node
	t     *testing.T
	rng   *rand.Rand
	story []string

	// cleanSince is the first of the passes in this boot that have all seen a well GPU. It is zero after any other.
	cleanSince time.Time
	// passed holds the tests that have passed since the last fault and boot.
	passed   []Test
	lastTest Test
	// These count since the last drain, or the last command of an admin's.
	rebootsAsked, crashes int
}

func (s *sequence) fatal(format string, args ...any) {
	s.t.Fatalf("%s\nafter: %s\n%+v\n%+v", fmt.Sprintf(format, args...), strings.Join(s.story, " "), s.stored, s.slurm)
}

// judge holds an action against the truth. It allows for an admin's command that falls between a read and a change.
func (s *sequence) judge(p *running, a Action) {
	s.story = append(s.story, "("+string(a.Do)+")")
	if seen := p.View.Node; seen.OutOfService() && !strings.HasPrefix(seen.Reason, ReasonPrefix) {
		s.fatal("touched the reason %q", seen.Reason)
	}
	switch a.Do {
	case DrainNode:
		s.rebootsAsked, s.crashes = 0, 0
	case Reboot:
		if !s.isDown {
			s.rebootsAsked++
		}
		if s.rebootsAsked > 1 {
			s.fatal("a second reboot in one drain")
		}
	case StartTest:
		s.lastTest = a.Test
		if s.crashes >= maxUnfinished || p.View.Node.Busy() {
			s.fatal("a test beside a job, or after %d that took the node down", s.crashes)
		}
	case Undrain, Resume:
		if s.cleanSince.IsZero() || s.now.Sub(s.cleanSince) < s.rules.QuietPeriod {
			s.fatal("returned without a quiet period")
		}
		if slices.Contains(s.rules.Tests, SiteTest) && !slices.Contains(s.passed, SiteTest) {
			s.fatal("returned without the site's test")
		}
	default:
	}
}

// interrupt lets something happen, and reports whether a pass under way survives it.
func (s *sequence) interrupt() bool {
	names := []string{"fault", "repair", "repair", "leftover", "unread", "read", "read", "read", "reboot", "kill", "kill",
		"accept", "resume", "admin-drains", "admin-reboot", "job", "job-ends", "job-ends", "outage", "late",
		"answers", "answers", "answers", "damage"}
	return s.happen(names[s.rng.IntN(len(names))])
}

func (s *sequence) happen(name string) bool {
	s.story = append(s.story, name)
	isTesting := s.stored.Drain.Tests.Running != "" && s.test == StillRuns
	switch name {
	case "kill":
		if isTesting {
			s.test = Killed
		}
		return false
	case "reboot":
		if isTesting && s.lastTest == SiteTest {
			s.crashes++
		}
		s.reboot()
		s.cleanSince, s.passed = time.Time{}, nil
		return false
	case "accept": // It waits for the state's lock, so it cannot fall into a pass that lives on.
		s.fault, s.isUnread, s.rebootsAsked, s.crashes = "", false, 0, 0
		s.before = nil
		s.accept()
		return false
	case "resume", "admin-drains":
		s.rebootsAsked, s.crashes = 0, 0
	}
	events[name](s.node)
	return true
}

// pass runs one pass, with an interruption between any two of its steps at a rate.
func (s *sequence) pass(rate float64) {
	s.now = s.now.Add(2 * time.Minute)
	if s.stored.Drain.Tests.Running != "" && s.test == StillRuns && s.rng.IntN(2) == 0 {
		s.test = []TestNews{Passed, Passed, Passed, Passed, Failed}[s.rng.IntN(5)]
		if s.test == Passed {
			s.passed = append(s.passed, s.lastTest)
		}
	}
	p := s.begin()
	s.story = append(s.story, "pass")
	s.before = func(_ *node, a Action) { s.judge(p, a) }
	for p.step() {
		if s.rng.Float64() < rate && !s.interrupt() {
			return
		}
		s.before = func(_ *node, a Action) { s.judge(p, a) }
	}
	if status := p.Status(); status.Phase != InService && (status.Why == "" || status.Next == "" || p.Wait == Nothing) {
		s.fatal("the node stays out without saying why: %+v", status)
	}
	p.Outcome()
	p.Findings()
}

// note keeps the truth about what the stored state can know, which is what the passes that have stored it saw.
func (s *sequence) note(e Evidence, isUnread bool) {
	switch {
	case e.Faults != nil:
		s.cleanSince, s.passed = time.Time{}, nil
	case isUnread && s.stored.Drain.Faults != nil:
		s.cleanSince = time.Time{}
	case s.cleanSince.IsZero():
		s.cleanSince = e.Time
	}
}

// drift is what happens between two passes. Things get mended more often than they break, so that returns come about.
func (s *sequence) drift() {
	switch roll := s.rng.IntN(20); {
	case roll == 0:
		s.interrupt()
	case roll < 4 && !s.isOut():
		s.fault, s.story = codes.Xid, append(s.story, "fault")
	case roll < 10 && s.slurm.Is("REBOOT_REQUESTED"):
		s.happen("reboot")
	case roll < 10 && s.isOut():
		s.happen([]string{"repair", "repair", "read", "answers", "job-ends"}[s.rng.IntN(5)])
	case roll == 10 && s.stored.Phase == Barred:
		s.happen("accept")
	case roll == 11 && s.slurm.Reason == "fan":
		s.happen("resume")
	}
}

// settle leaves a well node alone. It must come back, or say that it needs a person, and then do nothing more.
func (s *sequence) settle() {
	s.story = append(s.story, "settle")
	s.isDown, s.isLate, s.isUnread, s.fault = false, false, false, ""
	s.unset("MIXED")
	for range 60 {
		if s.slurm.Is("REBOOT_REQUESTED") {
			s.happen("reboot")
		}
		s.pass(0)
	}
	if isOurs := s.isOut() && strings.HasPrefix(s.slurm.Reason, ReasonPrefix); isOurs != s.last.Status().NeedsPerson {
		s.fatal("the node has come to rest with %+v", s.last.Status())
	}
	before := len(s.story)
	s.pass(0)
	if len(s.story) != before+1 {
		s.fatal("the node does not come to rest")
	}
}

func TestRandomSequences(t *testing.T) {
	seeds, err := ranges.Parse(cmp.Or(os.Getenv("SEQUENCES"), "0-299"))
	if err != nil {
		t.Fatal(err)
	}
	arrows, returns := diagram(t), 0
	for _, seed := range seeds {
		r := allowAll()
		r.Reboot, r.Undrain, r.Tests = seed%2 == 0, seed%7 != 0, [][]Test{nil, {SiteTest}, {GPUTest, SiteTest}}[seed%3]
		s := &sequence{node: newCluster(1, r).nodes[0], t: t, rng: rand.New(rand.NewPCG(uint64(seed), 0)),
			story: []string{fmt.Sprint("seed ", seed)}}
		s.isStateless, s.fault, s.onStore = seed%5 == 0, codes.Xid, s.note
		for range 200 {
			s.drift()
			s.pass(0.02)
		}
		s.settle()
		for _, change := range s.changes {
			if !slices.Contains(arrows, change) && !strings.HasPrefix(change, " > ") {
				s.fatal("the diagram lacks %s", change)
			}
		}
		returns += s.restored
	}
	t.Logf("%d returns", returns)
	if returns < len(seeds) {
		t.Error("the sequences test too little")
	}
}
