package jobs

import (
	"cmp"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/gresgen/gresgen/internal/slurm/scontrol"
)

// questions says when to ask the controller about a job. Their number is bounded, however long the job runs:
// its start and its end each bring one, and doubts a few. Each is repeated a few times if it does not get the answer.
type questions struct {
	// NextQuestion is an uptime, or 0 if there is nothing to ask.
	NextQuestion float64 `json:"next_question,omitempty"`
	Repeats      int     `json:"repeats,omitempty"`
	Doubts       int     `json:"doubts,omitempty"`
	// LimitAt is when the job's time limit is over, with a margin. It is the only sign of the end of an allocation without steps.
	LimitAt float64 `json:"limit_at,omitempty"`
}

const mostDoubts = 6

// pauses are the seconds before each repeat. Slurm forgets a job 300 s after its end, by default.
var pauses = []float64{0.2, 0.6, 2, 6, 20, 60, 180}

// IsDue reports whether the controller should be asked now.
func (q questions) IsDue(now Moment) bool { return q.NextQuestion > 0 && now.Uptime >= q.NextQuestion }

func (q *questions) askAt(uptime float64) { q.NextQuestion, q.Repeats = uptime, 0 }

func (q *questions) doubt(uptime float64) {
	if q.Doubts < mostDoubts && q.NextQuestion == 0 {
		q.Doubts++
		q.askAt(uptime)
	}
}

// repeat plans to ask again, and reports whether that is still allowed.
func (q *questions) repeat(now Moment) bool {
	q.NextQuestion = 0
	if q.Repeats < len(pauses) {
		q.NextQuestion = now.Uptime + pauses[q.Repeats]
		q.Repeats++
	}
	return q.NextQuestion > 0
}

// Answer is what came of a question about a run.
type Answer struct {
	// Asked is the run as it was when the question was put.
	Asked Job
	Job   scontrol.Job
	Err   error
	// HasSteps is whether the job had a step on this node after the answer.
	HasSteps bool
}

// Learn takes an answer of the controller.
func (r *Registry) Learn(a Answer, now Moment) {
	j := r.Run(a.Asked.Key())
	if j == nil {
		return
	}
	if a.Err == nil {
		j.describe(a.Job)
	}
	if j.NextQuestion != a.Asked.NextQuestion { // Something has happened since, and has a question of its own.
		return
	}
	j.NextQuestion = 0
	switch {
	case a.Err == nil:
		j.follow(a, now)
	case errors.Is(a.Err, scontrol.ErrUnknownJob):
		if !j.SlurmStart.IsZero() || j.Phase == Leaving { // Otherwise the controller has never known it, as in a trial by hand.
			j.hasLeft(a)
		}
	case (errors.Is(a.Err, scontrol.ErrNoSlurm) || !j.repeat(now)) && j.Phase == Leaving:
		j.lose(NoEpilog)
	}
	if j.NoProlog && !r.isNewRun(j, now) && (j.NextQuestion == 0 || !j.SlurmStart.IsZero()) {
		r.Forget(j.Key(), now)
	}
}

// describe takes what holds for every run of a job.
func (j *Job) describe(said scontrol.Job) {
	if j.Name == "" || j.IsRun(said) {
		j.Alias, j.Name, j.Account = said.Alias, said.Name, cmp.Or(j.Account, said.Account)
	}
	j.Cluster = cmp.Or(j.Cluster, said.Cluster)
	if !j.IsRun(said) {
		return
	}
	j.SlurmStart, j.Partition = said.Start, said.Partition
	if said.State != scontrol.Completing && j.NodeList == "" {
		j.Nodes, j.NodeList = said.Nodes, said.NodeList
	}
}

// clockSkew is how far the controller's clock can be from the node's, before munge refuses their messages.
const clockSkew = 5 * time.Minute

// IsRun reports whether the controller speaks of this run. After a requeue it speaks of the next one.
func (j Job) IsRun(said scontrol.Job) bool {
	switch {
	case said.Waits() || said.Start.IsZero():
		return false
	case said.State == scontrol.Completing && (said.End.IsZero() || said.RunTime == 0 && said.End.Sub(said.Start) >= time.Minute):
		return false // It has been requeued, and these are the times at which it may run again.
	case !j.SlurmStart.IsZero():
		return said.Start.Equal(j.SlurmStart)
	case !j.HoldsGPUs() && said.State != scontrol.Completing:
		return !said.Start.After(j.Opened)
	}
	return said.Start.Before(j.Opened.Add(clockSkew))
}

// follow moves the job to where the controller has it.
func (j *Job) follow(a Answer, now Moment) {
	said := a.Job
	isRun, isOver := j.IsRun(said), said.HasEnded() || said.State == scontrol.Completing
	if isRun && isOver {
		j.SlurmEnd = said.End
		j.suspension = suspension{SuspendedSeconds: max(said.End.Sub(said.Start)-said.RunTime, 0).Seconds()}
	}
	switch {
	case said.State == scontrol.Completing: // Slurm tells the result only once all epilogs have ended.
		j.Preempted = said.Preempted
		// Until a sample has seen its end, the next reading of the counters still has work of this job.
		if j.HoldsGPUs() && !a.HasSteps && j.LacksSteps {
			j.Phase = Leaving
			j.endBy(j.BatchGoneAt)
		}
		j.repeat(now)
	case isRun && isOver:
		j.Result = said.State
		j.hasLeft(a)
	case !isRun && j.Preempted:
		j.Result = "PREEMPTED"
		j.hasLeft(a)
	case !isRun:
		j.Result = "REQUEUED"
		j.hasLeft(a)
	case j.Phase != Ended:
		j.goesOn(said, now)
	}
}

// hasLeft takes the controller's word that the run is over, unless the node shows otherwise.
func (j *Job) hasLeft(a Answer) {
	if j.Phase != Ended && !a.HasSteps {
		j.lose(NoEpilog)
	} else if j.Phase != Ended {
		j.Result = ""
	}
}

// goesOn takes the controller's word that the job runs, or is suspended.
func (j *Job) goesOn(said scontrol.Job, now Moment) {
	const killMargin = 120 // seconds
	if !said.End.IsZero() {
		j.LimitAt = now.Uptime + max(said.End.Sub(now.Time).Seconds(), 0) + killMargin
	}
	// Slurm counts in whole seconds, so a job that was never suspended can seem to have been for one.
	suspended := math.Floor((now.Time.Sub(said.Start) - said.RunTime).Seconds())
	if suspended < 2 && said.State != scontrol.Suspended {
		suspended = 0
	}
	j.Phase, j.EndedAt, j.suspension = Running, 0, suspension{SuspendedSeconds: max(suspended, 0)}
	if said.State == scontrol.Suspended {
		j.suspend(now)
	}
}

// isNewRun reports whether a job that only the epilog has seen is known to be a run that has no record yet.
func (r *Registry) isNewRun(j *Job, now Moment) bool {
	boot := now.Time.Add(-seconds(now.Uptime))
	isTwin := func(other *Job) bool { return other != j && other.ID == j.ID && other.mayHaveStarted(j.SlurmStart) }
	wasTwin := func(p PastRun) bool {
		mayHaveBeen := p.SlurmStart.IsZero() && j.SlurmStart.Before(boot.Add(seconds(p.EndedAt)))
		return p.ID == j.ID && !p.Refused && (p.SlurmStart.Equal(j.SlurmStart) || mayHaveBeen)
	}
	return j.SlurmStart.After(boot) && r.find(isTwin) == nil && !slices.ContainsFunc(r.Past, wasTwin)
}

// mayHaveStarted reports whether a start in Slurm may be that of this run.
func (j Job) mayHaveStarted(start time.Time) bool {
	return j.SlurmStart.Equal(start) || j.SlurmStart.IsZero() && !j.NoProlog && !start.After(j.Opened)
}
