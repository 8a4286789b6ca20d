package jobs

import (
	"slices"
	"time"

	"github.com/gresgen/gresgen/gres"
)

// Why a job's end was not seen.
const (
	NoEpilog = "the job's end was not seen, since gresgen's epilog did not run"
	Rebooted = "the node lost track of the job, as it does in a reboot"
)

// Registry holds each job from its start until its record is safe.
type Registry struct {
	Jobs []*Job `json:"jobs"`
	// Past holds the runs that have just left. Slurm may start such an id again without a prolog, or repeat its epilog.
	Past []PastRun `json:"past,omitempty"`
}

// PastRun is what is kept of a run for some minutes.
type PastRun struct {
	ID         string    `json:"id"`
	SlurmStart time.Time `json:"slurm_start,omitzero"`
	EndedAt    float64   `json:"ended_at"`
	// Refused is set if the prolog has turned the job away, until its epilog has come.
	Refused bool `json:"refused,omitempty"`
}

// Open returns the run of a job whose epilog has not come yet, or nil.
func (r *Registry) Open(id string) *Job {
	return r.find(func(j *Job) bool { return j.ID == id && j.Phase != Ended })
}

// Run returns the run with a key, or nil.
func (r *Registry) Run(key string) *Job { return r.find(func(j *Job) bool { return j.Key() == key }) }

func (r *Registry) find(matches func(*Job) bool) *Job {
	if i := slices.IndexFunc(r.Jobs, matches); i >= 0 {
		return r.Jobs[i]
	}
	return nil
}

// Holding returns the jobs that hold GPUs now.
func (r *Registry) Holding() (holding []Job) {
	for _, j := range r.Jobs {
		if j.HoldsGPUs() {
			holding = append(holding, *j)
		}
	}
	return holding
}

// IsTaken reports whether a job that starts has a GPU that another still holds.
func (r *Registry) IsTaken(job Job) bool {
	return r.find(func(old *Job) bool { return old.isInTheWayOf(job) }) != nil
}

func (j *Job) isInTheWayOf(next Job) bool {
	return j.HoldsGPUs() && !next.Shared && slices.ContainsFunc(next.GPUs, j.Has)
}

// Begin adds a job that starts. If its GPUs are taken, withSteps must be the ids of the jobs that have a step on the node.
func (r *Registry) Begin(job Job, now Moment, withSteps []string) *Job {
	for _, old := range r.Jobs {
		switch {
		case old.Phase == Ended:
		case old.ID == job.ID: // Slurm starts no job again before its epilog has ended.
			old.lose(NoEpilog)
		case old.isInTheWayOf(job) && !slices.Contains(withSteps, old.ID):
			old.leave(now) // Its epilog may only be slow.
		}
	}
	r.Past = slices.DeleteFunc(r.Past, func(p PastRun) bool { return p.ID == job.ID && p.Refused })
	return r.add(job, now)
}

func (r *Registry) add(job Job, now Moment) *Job {
	job.Opened, job.OpenedAt, job.Phase = now.Time.Truncate(time.Millisecond), now.Uptime, Running
	job.GPUs = essentials(job.GPUs)
	job.askAt(now.Uptime)
	r.Jobs = append(r.Jobs, &job)
	return &job
}

// essentials keeps what names and describes a GPU, since the registry is read at each sample.
func essentials(gpus []gres.GPU) []gres.GPU {
	kept := make([]gres.GPU, len(gpus))
	for i, g := range gpus {
		if g.Type == "" {
			g.Type = g.DefaultType()
		}
		kept[i] = gres.GPU{Vendor: g.Vendor, PCI: g.PCI, Model: g.Model, Type: g.Type, Files: g.Files, MemoryMiB: g.MemoryMiB,
			Partition: g.Partition, MIG: g.MIG}
	}
	return kept
}

// Refuse notes that the prolog has turned a job away, so that its epilog does not take it for a run.
func (r *Registry) Refuse(id string, now Moment) {
	r.remember(PastRun{ID: id, EndedAt: now.Uptime, Refused: true}, now)
}

// longestCheck is more than the packaged script lets an epilog take.
const longestCheck = 60

// End is the epilog's event. seen is the job as the epilog knows it, and scriptStart the uptime at which slurmd started the epilog.
// It returns the run, or nil if there was none.
func (r *Registry) End(seen Job, now Moment, scriptStart float64) *Job {
	job := r.Open(seen.ID)
	if job == nil {
		refused := slices.IndexFunc(r.Past, func(p PastRun) bool { return p.ID == seen.ID && p.Refused })
		if refused >= 0 {
			r.Past = slices.Delete(r.Past, refused, refused+1)
		}
		if refused >= 0 || len(seen.GPUs) == 0 {
			return nil
		}
		seen.NoProlog = true
		job = r.add(seen, now)
	}
	if job.UID < 0 { // gresgen 0.2 noted only the names of its GPUs.
		job.Node, job.UID, job.User, job.GPUs = seen.Node, seen.UID, seen.User, essentials(seen.GPUs)
	}
	if job.MayHaveMore && len(seen.GPUs) > len(job.GPUs) {
		job.GPUs = essentials(seen.GPUs)
	}
	job.endBy(scriptStart)
	job.endBy(job.BatchGoneAt)
	job.Phase, job.CheckUntil = Ended, now.Uptime+longestCheck
	job.askAt(now.Uptime)
	return job
}

// Checked notes that the epilog has finished with a job.
func (j *Job) Checked() { j.CheckUntil = 0 }

// endBy takes evidence that the job had ended by some uptime. 0 is no evidence.
func (j *Job) endBy(uptime float64) {
	if uptime > 0 && (j.EndedAt == 0 || uptime < j.EndedAt) {
		j.EndedAt = uptime
	}
}

// leave stops crediting a job that is over. The controller will tell whether its epilog is still to come.
func (j *Job) leave(now Moment) {
	j.Phase = Leaving
	j.endBy(j.BatchGoneAt)
	j.askAt(now.Uptime)
}

// lose ends a job without its epilog.
func (j *Job) lose(because string) {
	j.endBy(j.BatchGoneAt)
	j.Phase, j.IncompleteBecause, j.NextQuestion = Ended, because, 0
}

// Forget removes a run whose record is safe, or that has proved to be no run.
func (r *Registry) Forget(key string, now Moment) {
	if j := r.Run(key); j != nil {
		r.Jobs = slices.DeleteFunc(r.Jobs, func(other *Job) bool { return other == j })
		r.remember(PastRun{ID: j.ID, SlurmStart: j.SlurmStart, EndedAt: max(j.EndedAt, j.OpenedAt)}, now)
	}
}

// keptSeconds is for how long a past run is kept. Slurm remembers a job's credential for two minutes by default.
const keptSeconds = 600

// IsAtRest reports whether there is no job, and none can come back without a prolog.
func (r *Registry) IsAtRest(now Moment) bool {
	return len(r.Jobs) == 0 && !slices.ContainsFunc(r.Past, func(p PastRun) bool { return now.Uptime-p.EndedAt <= keptSeconds })
}

func (r *Registry) remember(run PastRun, now Moment) {
	const mostKept = 128
	r.Past = slices.DeleteFunc(r.Past, func(p PastRun) bool { return now.Uptime-p.EndedAt > keptSeconds })
	r.Past = append(r.Past[max(len(r.Past)+1-mostKept, 0):], run)
}
