// Package jobs is the registry of the jobs that hold this node's GPUs. It alone decides when one begins, is suspended and ends.
//
// The prolog, the epilog, the daemon's look at the processes and the controller's answers are its events. All else only reads.
package jobs

import (
	"fmt"
	"slices"
	"time"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/node/render"
)

// Phase is where a job is in its life on this node.
type Phase string

// The phases.
const (
	Running   Phase = "running"
	Suspended Phase = "suspended"
	// Leaving is a job that is over, and whose epilog has not come yet.
	Leaving Phase = "leaving"
	Ended   Phase = "ended"
)

// Job is one run of a job on this node. Its times in seconds are uptimes, which unlike the clock are never set back.
type Job struct {
	Cluster string `json:"cluster,omitempty"`
	ID      string `json:"id"`
	SLUID   string `json:"sluid,omitempty"`
	Node    string `json:"node"`
	// UID is -1 if Slurm has not told it.
	UID  int    `json:"uid"`
	User string `json:"user,omitempty"`
	// Opened is when this node learnt of the run. With the id it names the run, also while the controller cannot be asked.
	Opened   time.Time `json:"opened"`
	OpenedAt float64   `json:"opened_at"`

	GPUs []gres.GPU `json:"gpus"`
	// MayHaveMore is set if the prolog could not learn all of them.
	MayHaveMore bool `json:"may_have_more,omitempty"`
	// Shared is set if other jobs may have its GPUs too.
	Shared bool `json:"shared,omitempty"`
	// UnownedBefore holds, by address, the bytes that were in use before the job and belonged to no process.
	UnownedBefore map[string]int `json:"unowned_before,omitempty"`

	Phase Phase `json:"phase"`
	// EndedAt is the node's best evidence of the job's end, or 0 if it has none.
	EndedAt float64 `json:"ended_at,omitempty"`
	// IncompleteBecause is set if the job has ended, and the epilog has not seen that.
	IncompleteBecause string `json:"incomplete_because,omitempty"`
	// CheckUntil is set while the epilog checks the job's GPUs, and is when to stop waiting for it.
	CheckUntil float64 `json:"check_until,omitempty"`
	// NoProlog is set if the epilog was the first to see the job.
	NoProlog bool `json:"no_prolog,omitempty"`

	Facts
	steps
	suspension
	questions
}

// Facts are what the controller knows of a run.
type Facts struct {
	// Alias is the id that users see, such as 7_2 for a task of an array or 7+1 for a part of a heterogeneous job.
	Alias     string `json:"alias,omitempty"`
	Name      string `json:"name,omitempty"`
	Account   string `json:"account,omitempty"`
	Partition string `json:"partition,omitempty"`
	Nodes     int    `json:"nodes,omitempty"`
	NodeList  string `json:"node_list,omitempty"`
	// SlurmStart is the same on all of the run's nodes, and new after a requeue.
	SlurmStart time.Time `json:"slurm_start,omitzero"`
	SlurmEnd   time.Time `json:"slurm_end,omitzero"`
	Preempted  bool      `json:"preempted,omitempty"`
	// Result is how the run ended, in Slurm's word.
	Result string `json:"result,omitempty"`
}

// Key names the run among this node's.
func (j Job) Key() string { return Key(j.ID, j.Opened) }

// Key is that of the run with an id that was opened at a time.
func Key(id string, opened time.Time) string { return fmt.Sprintf("%s@%d", id, opened.UnixMilli()) }

// HoldsGPUs reports whether the job has its GPUs now. A suspended job keeps them.
func (j Job) HoldsGPUs() bool { return j.Phase == Running || j.Phase == Suspended }

// Has reports whether a GPU is one of the job's.
func (j Job) Has(g gres.GPU) bool {
	return slices.ContainsFunc(j.GPUs, func(own gres.GPU) bool { return render.FileName(own) == render.FileName(g) })
}

// IsSettled reports whether the job has ended, and nothing more will be learnt of it.
func (j Job) IsSettled(now Moment) bool {
	return j.Phase == Ended && j.NextQuestion == 0 && now.Uptime >= j.CheckUntil
}

// Span is the time for which a run has had its GPUs.
type Span struct {
	Start, End time.Time
	// From is Start as an uptime.
	From             float64
	SuspendedSeconds float64
}

// Span returns the run's time. lastSeen is the uptime of its last reading.
//
// A prolog or an epilog can come long after the job's start or end, so the node's times are moved into the seconds that Slurm has.
func (j Job) Span(lastSeen float64) Span {
	if j.EndedAt > 0 {
		lastSeen = j.EndedAt
	}
	start, end := j.Opened, j.Opened.Add(seconds(lastSeen-j.OpenedAt))
	var clockError time.Duration
	if j.SlurmStart.After(start) { // No prolog comes before its job, so this node's clock is behind.
		clockError = j.SlurmStart.Sub(start)
	}
	start, end = intoSecond(start, j.SlurmStart), intoSecond(end.Add(clockError), j.SlurmEnd)
	if end.Before(start) {
		end = start
	}
	span := Span{Start: start.Truncate(time.Millisecond), End: end.Truncate(time.Millisecond)}
	span.From = j.OpenedAt + (start.Sub(j.Opened) - clockError).Seconds()
	span.SuspendedSeconds = min(j.suspendedUntil(lastSeen), span.End.Sub(span.Start).Seconds())
	return span
}

// intoSecond returns the time nearest to t within the second that starts at second, if that is known.
func intoSecond(t, second time.Time) time.Time {
	last := second.Add(time.Second - time.Millisecond)
	switch {
	case second.IsZero():
		return t
	case t.Before(second):
		return second
	case t.After(last):
		return last
	}
	return t
}

func seconds(count float64) time.Duration { return time.Duration(count * float64(time.Second)) }
