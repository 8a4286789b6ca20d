package jobs

import (
	"slices"

	"github.com/gresgen/gresgen/internal/hardware/process"
	"github.com/gresgen/gresgen/internal/slurm/jobenv"
)

// steps is what the node's processes have shown of a job.
type steps struct {
	// HasSteps and LacksSteps are what the last sample saw. Before the first, neither is set.
	HasSteps   bool `json:"has_steps,omitempty"`
	LacksSteps bool `json:"lacks_steps,omitempty"`
	HasBatch   bool `json:"has_batch,omitempty"`
	// BatchGoneAt is when the job's batch script was first seen to be gone, which ends a job.
	BatchGoneAt float64 `json:"batch_gone_at,omitempty"`
	// Stopped is set while all of its tasks are stopped, whether by Slurm or by its user.
	Stopped bool `json:"stopped,omitempty"`
}

// suspension adds up the time in which Slurm has suspended a job.
type suspension struct {
	// SuspendedSeconds is without the suspension that has lasted since SuspendedAt, if that is not 0.
	SuspendedSeconds float64 `json:"suspended_seconds,omitempty"`
	SuspendedAt      float64 `json:"suspended_at,omitempty"`
}

func (s suspension) suspendedUntil(uptime float64) float64 {
	if s.SuspendedAt == 0 {
		return s.SuspendedSeconds
	}
	return s.SuspendedSeconds + max(uptime-s.SuspendedAt, 0)
}

// epilogPatience is the seconds between a job's last step and the question whether it has ended. Its epilog usually comes first.
const epilogPatience = 2

// See takes the steps that run on the node, as they were at a moment.
func (r *Registry) See(all []jobenv.Step, now Moment) {
	for _, j := range r.Jobs {
		if j.HoldsGPUs() && now.Uptime > j.OpenedAt {
			j.see(slices.DeleteFunc(slices.Clone(all), func(s jobenv.Step) bool { return s.Job != j.ID }), now)
		}
	}
}

func (j *Job) see(own []jobenv.Step, now Moment) {
	hasBatch := slices.ContainsFunc(own, func(s jobenv.Step) bool { return s.Name == "batch" })
	switch {
	case hasBatch:
		j.BatchGoneAt = 0
	case j.HasBatch:
		j.BatchGoneAt = now.Uptime
	}
	switch {
	case len(own) > 0:
	case j.BatchGoneAt > 0 && j.HasSteps:
		j.askAt(now.Uptime + epilogPatience)
	case j.HasSteps:
		j.doubt(now.Uptime + epilogPatience)
	case j.LimitAt > 0 && now.Uptime > j.LimitAt:
		j.LimitAt = 0
		j.doubt(now.Uptime)
	}
	j.HasSteps, j.LacksSteps, j.HasBatch = len(own) > 0, len(own) == 0, hasBatch

	// Users can stop their own tasks, so the controller is asked which it is. Until it answers, they count as suspended.
	stopped := areStopped(own)
	switch {
	case stopped && !j.Stopped:
		j.suspend(now)
		j.doubt(now.Uptime)
	case !stopped && j.Stopped && j.Phase == Suspended:
		j.resume(now)
		j.doubt(now.Uptime)
	case !stopped && j.Phase == Suspended && j.HasSteps && now.Uptime > j.SuspendedAt+stopDelay: // Only the controller had told of it.
		j.resume(now)
	}
	j.Stopped = stopped
}

// stopDelay is more than the seconds that Slurm gives a job between its warning and the stop.
const stopDelay = 5

func (j *Job) suspend(now Moment) {
	if j.Phase == Running {
		j.Phase, j.SuspendedAt = Suspended, now.Uptime
	}
}

func (j *Job) resume(now Moment) {
	j.Phase, j.suspension = Running, suspension{SuspendedSeconds: j.suspendedUntil(now.Uptime)}
}

// areStopped leaves out the extern step, which only waits, unless there is no other.
func areStopped(steps []jobenv.Step) bool {
	var tasks, stopped int
	for _, s := range steps {
		if s.Name != "extern" || len(steps) == 1 {
			tasks, stopped = tasks+s.Tasks, stopped+s.Stopped
		}
	}
	return tasks > 0 && stopped == tasks
}

// Unannounced returns the jobs that have come back to the node without a prolog, as after a quick requeue on Slurm 22.05.
// Each is returned once. The caller learns its GPUs, and begins it.
func (r *Registry) Unannounced(all []jobenv.Step, now Moment) (found []PastRun) {
	for i, past := range r.Past {
		isNew := func(s jobenv.Step) bool {
			return s.Job == past.ID && float64(s.Started)/process.TicksPerSecond > past.EndedAt
		}
		if !past.Refused && r.IsLast(past) && slices.ContainsFunc(all, isNew) {
			r.Past[i].EndedAt = now.Uptime
			found = append(found, r.Past[i])
		}
	}
	return found
}

// IsLast reports whether the node has heard of no run of the job since a past one.
func (r *Registry) IsLast(past PastRun) bool {
	for _, other := range slices.Backward(r.Past) {
		if other.ID == past.ID {
			return other.EndedAt == past.EndedAt && r.find(func(j *Job) bool { return j.ID == past.ID }) == nil
		}
	}
	return false
}
