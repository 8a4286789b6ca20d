package jobs

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/hardware/process"
	"github.com/gresgen/gresgen/internal/slurm/jobenv"
	"github.com/gresgen/gresgen/internal/slurm/scontrol"
)

var noon = time.Date(2026, 3, 14, 12, 0, 0, 0, time.UTC)

const uptimeAtNoon = 1000

func at(second float64) time.Time { return noon.Add(seconds(second)) }

// node plays a node whose daemon looks once a second. Its times are in seconds after noon.
type node struct {
	Registry
	now   float64
	steps []jobenv.Step
	// says is the controller's answer about job 7, unless it fails with err.
	says      scontrol.Job
	err       error
	questions int
}

func (n *node) moment() Moment { return Moment{at(n.now), uptimeAtNoon + n.now} }

func job(id string, gpus ...string) Job {
	j := Job{ID: id}
	for _, name := range gpus {
		j.GPUs = append(j.GPUs, gres.GPU{Files: []string{name}})
	}
	return j
}

func (n *node) prolog(j Job) {
	var ids []string
	for _, s := range n.steps {
		ids = append(ids, s.Job)
	}
	n.Begin(j, n.moment(), ids)
}

func (n *node) epilog(scriptStart float64) {
	if j := n.End(job("7", "a"), n.moment(), uptimeAtNoon+scriptStart); j != nil {
		j.Checked()
	}
}

func (n *node) until(second float64) {
	for ; n.now < second; n.now++ {
		n.See(n.steps, n.moment())
		for _, j := range n.Jobs {
			if j.ID == "7" && j.IsDue(n.moment()) {
				n.questions++
				said := n.says
				if said.State == "RUNNING" {
					said.RunTime += at(n.now).Sub(said.Start)
				}
				n.Learn(Answer{Asked: *j, Job: said, Err: n.err, HasSteps: n.steps != nil}, n.moment())
				break
			}
		}
	}
}

// runs is the answer for a job that has been suspended for some seconds.
func runs(start, suspended float64) scontrol.Job {
	return scontrol.Job{ID: "7", Name: "train", State: "RUNNING", Start: at(start), RunTime: -seconds(suspended)}
}

func over(state string, start, end, ran float64) scontrol.Job {
	return scontrol.Job{ID: "7", Name: "train", State: state, Start: at(start), End: at(end), RunTime: seconds(ran)}
}

func step(name string, stopped int) []jobenv.Step {
	return []jobenv.Step{{Job: "7", Name: name, Tasks: 1, Stopped: stopped}}
}

func (n *node) String() string {
	var runs []string
	for _, j := range n.Jobs {
		if j.ID != "7" {
			continue
		}
		span := j.Span(uptimeAtNoon + n.now)
		text := fmt.Sprintf("%s %.0f-%.0f", j.Phase, span.Start.Truncate(time.Second).Sub(noon).Seconds(),
			span.End.Truncate(time.Second).Sub(noon).Seconds())
		if span.SuspendedSeconds > 0 {
			text += fmt.Sprintf(" less %.0f", span.SuspendedSeconds)
		}
		if j.IncompleteBecause != "" {
			text += " incomplete"
		}
		runs = append(runs, strings.TrimSpace(text+" "+j.Result))
	}
	return fmt.Sprintf("%s; %d questions", strings.Join(runs, ", "), n.questions)
}

func TestLives(t *testing.T) {
	requeued := scontrol.Job{ID: "7", State: "COMPLETING", Start: at(20)}
	// Each life starts with job 7, which has run its batch script from 0 to 20.
	for _, c := range []struct {
		name string
		then func(n *node)
		want string
	}{
		{"it runs for a day", func(n *node) { n.until(86400) }, "running 0-86400; 1 questions"},
		{"it fails", func(n *node) {
			n.steps, n.says = nil, over("COMPLETING", 0, 20, 20)
			n.epilog(20)
			n.until(21)
			n.says.State = "FAILED"
			n.until(900)
		}, "ended 0-20 FAILED; 3 questions"},
		{"the site's epilog is slow", func(n *node) {
			n.steps, n.says = nil, over("COMPLETING", 0, 20, 20)
			n.until(2000)
			n.epilog(2000)
			n.says.State = "COMPLETED"
			n.until(2010)
		}, "ended 0-20 COMPLETED; 10 questions"},
		{"the next job's prolog comes before its epilog", func(n *node) {
			n.steps, n.says = nil, over("COMPLETING", 0, 20, 20)
			n.prolog(job("8", "a"))
			n.until(22)
			n.epilog(20)
		}, "ended 0-20; 3 questions"},
		{"no epilog runs", func(n *node) {
			n.steps, n.says = nil, over("COMPLETED", 0, 20, 20)
			n.until(900)
		}, "ended 0-20 incomplete COMPLETED; 2 questions"},
		{"no epilog runs, and the controller has forgotten it", func(n *node) {
			n.steps, n.err = nil, scontrol.ErrUnknownJob
			n.until(900)
		}, "ended 0-20 incomplete; 2 questions"},
		{"the controller is down", func(n *node) {
			n.steps, n.err = nil, errors.New("no answer")
			n.epilog(20)
			n.until(900)
		}, "ended 0-20; 9 questions"},
		{"another job gets its GPU while it has a step", func(n *node) {
			n.prolog(job("8", "a"))
			n.until(30)
		}, "running 0-30; 1 questions"},
		{"the controller denies a job that has a step", func(n *node) {
			n.steps, n.err = step("batch", 1), scontrol.ErrUnknownJob
			n.until(30)
		}, "suspended 0-30 less 10; 2 questions"},
		{"it is suspended, with Slurm's warning of two seconds", func(n *node) {
			n.says = over("SUSPENDED", 0, 0, 20)
			n.until(22)
			n.steps = step("batch", 1)
			n.until(50)
			n.steps, n.says = step("batch", 0), runs(0, 30)
			n.until(60)
		}, "running 0-60 less 30; 3 questions"},
		{"it takes turns with another job all day", func(n *node) {
			for turn := 0.0; turn < 1000; turn++ {
				n.steps, n.says = step("batch", 1), over("SUSPENDED", 0, 0, 20+30*turn)
				n.until(50 + 60*turn)
				n.steps, n.says = step("batch", 0), runs(0, 30*turn+30)
				n.until(80 + 60*turn)
			}
		}, "running 0-60020 less 30000; 7 questions"},
		{"its user stops it", func(n *node) {
			n.steps = step("batch", 1)
			n.until(50)
		}, "running 0-50; 2 questions"},
		{"it was suspended while no daemon ran", func(n *node) {
			n.now, n.steps, n.says = 100, nil, over("COMPLETED", 0, 100, 40)
			n.epilog(100)
			n.until(101)
		}, "ended 0-100 less 60 COMPLETED; 2 questions"},
		{"it is preempted, and its epilog is slow", func(n *node) {
			n.steps, n.says = nil, requeued
			n.says.Preempted = true
			n.now = 24
			n.epilog(20)
			n.until(25)
			n.says = scontrol.Job{ID: "7", State: "PENDING"}
			n.until(30)
		}, "ended 0-20 PREEMPTED; 3 questions"},
		{"it is requeued, and runs here again", func(n *node) {
			n.steps, n.says = nil, requeued
			n.epilog(20)
			n.until(21)
			n.steps, n.says = step("batch", 0), runs(21, 0)
			n.prolog(job("7", "a"))
			n.until(30)
		}, "ended 0-20 REQUEUED, running 21-30; 4 questions"},
		{"it comes back without a prolog or a daemon", func(n *node) {
			n.steps, n.says = nil, scontrol.Job{ID: "7", State: "PENDING"}
			n.epilog(20)
			n.until(21)
			n.now, n.says = 40, over("COMPLETED", 22, 40, 18)
			n.epilog(40)
			n.until(41)
		}, "ended 0-20 REQUEUED, ended 22-40 COMPLETED; 3 questions"},
		{"Slurm repeats its epilog", func(n *node) {
			n.steps, n.says = nil, over("COMPLETED", 0, 20, 20)
			n.epilog(20)
			n.until(21)
			n.Forget(n.Jobs[0].Key(), n.moment())
			n.epilog(21)
			n.until(30)
		}, "; 3 questions"},
	} {
		n := &node{steps: step("batch", 0), says: runs(0, 0)}
		n.prolog(job("7", "a"))
		n.until(20)
		c.then(n)
		if got := n.String(); got != c.want {
			t.Errorf("%s:\n got %s\nwant %s", c.name, got, c.want)
		}
	}
}

func TestAJobIsCreditedUntilASampleHasSeenItsEnd(t *testing.T) {
	for name, c := range map[string]struct {
		samples [][]jobenv.Step
		holds   bool
	}{
		"no sample":                   {nil, true},
		"the last sample saw it run":  {[][]jobenv.Step{nil, step("batch", 0)}, true},
		"the last sample saw it gone": {[][]jobenv.Step{step("batch", 0), nil}, false},
	} {
		n := &node{}
		n.prolog(job("7", "a"))
		for _, steps := range c.samples {
			n.now++
			n.See(steps, n.moment())
		}
		n.Learn(Answer{Asked: *n.Jobs[0], Job: over("COMPLETING", 0, 2, 2)}, n.moment())
		if n.Jobs[0].HoldsGPUs() != c.holds {
			t.Errorf("%s: it is %s", name, n.Jobs[0].Phase)
		}
	}
}

func TestLivesWithoutABatchScript(t *testing.T) {
	for _, c := range []struct {
		name string
		play func(n *node)
		want string
	}{
		{"an allocation that never has a step", func(n *node) {
			n.prolog(job("7", "a"))
			n.until(86400)
		}, "running 0-86400; 1 questions"},
		{"an allocation with a thousand steps", func(n *node) {
			n.prolog(job("7", "a"))
			for range 1000 {
				n.steps = step("0", 0)
				n.until(n.now + 5)
				n.steps = nil
				n.until(n.now + 5)
			}
		}, "running 0-10000; 7 questions"},
		{"it passes its time limit, and no epilog runs", func(n *node) {
			n.says.End = at(600)
			n.prolog(job("7", "a"))
			n.until(600)
			n.says = over("TIMEOUT", 0, 600, 600)
			n.until(900)
		}, "ended 0-600 incomplete TIMEOUT; 2 questions"},
		{"its first step here comes late", func(n *node) {
			n.now = 300
			n.prolog(job("7", "a"))
			n.until(400)
		}, "running 0-400; 1 questions"},
		{"this node's clock is a minute behind", func(n *node) {
			n.says = runs(60, -60)
			n.prolog(job("7", "a"))
			n.until(10)
		}, "running 60-70; 1 questions"},
		{"the prolog has turned it away", func(n *node) {
			n.Refuse("7", n.moment())
			n.epilog(0)
		}, "; 0 questions"},
		{"its epilog comes after a reboot", func(n *node) {
			n.says = over("NODE_FAIL", -5000, -2000, 3000)
			n.epilog(0)
			n.until(5)
		}, "; 1 questions"},
	} {
		n := &node{says: runs(0, 0)}
		c.play(n)
		if got := n.String(); got != c.want {
			t.Errorf("%s:\n got %s\nwant %s", c.name, got, c.want)
		}
	}
}

func TestWhichJobsANewOneEnds(t *testing.T) {
	shared := job("8", "b")
	shared.Shared = true
	for name, c := range map[string]struct {
		next Job
		want Phase
	}{
		"on another GPU": {job("8", "c"), Running}, "on the same GPU": {job("8", "b", "c"), Leaving},
		"on a shared GPU": {shared, Running}, "with the same id": {job("7", "c"), Ended},
	} {
		var n node
		n.prolog(job("7", "a", "b"))
		n.prolog(c.next)
		if got := n.Jobs[0].Phase; got != c.want {
			t.Errorf("%s: the first job is %s, want %s", name, got, c.want)
		}
	}
}

func TestOnlyANewStepAnnouncesAJob(t *testing.T) {
	var n node
	n.prolog(job("7", "a"))
	n.now = 20
	n.epilog(20)
	n.Forget(n.Jobs[0].Key(), n.moment())
	n.now = 30
	found := func(id string, started uint64) int {
		return len(n.Unannounced([]jobenv.Step{{Job: id, Started: (uptimeAtNoon + started) * process.TicksPerSecond}}, n.moment()))
	}
	if got := fmt.Sprint(found("7", 5), found("8", 25), found("7", 25), found("7", 25)); got != "0 0 1 0" {
		t.Errorf("a step that is stuck, another job's, a new one, and that again: %s", got)
	}
	past := n.Past[0]
	before := n.IsLast(past)
	n.now = 40
	n.prolog(job("7", "a"))
	during := n.IsLast(past)
	n.epilog(40)
	n.Forget(n.Jobs[0].Key(), n.moment())
	if after := n.IsLast(past); !before || during || after {
		t.Errorf("a late prolog: the earlier run is the last before it: %v; during its run: %v; after that: %v", before, during, after)
	}
}
