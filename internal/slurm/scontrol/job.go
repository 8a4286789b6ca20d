package scontrol

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"
)

// ErrUnknownJob means that the job ended some time ago, or never existed.
var ErrUnknownJob = errors.New("the controller does not know the job")

// Job is a record of `scontrol show job`. A field that the controller does not report is empty.
type Job struct {
	ID, SLUID, Name, Account, State string
	// Alias is the id that users see, such as 7_2 for a task of an array or 7+1 for a part of a heterogeneous job.
	Alias   string
	Started time.Time
	Nodes   int
}

// HasEnded reports whether the job has left its nodes, for good or for the queue. While its epilogs run, it is COMPLETING.
func (j Job) HasEnded() bool {
	return slices.Contains([]string{"COMPLETED", "CANCELLED", "FAILED", "TIMEOUT", "NODE_FAIL", "PREEMPTED", "BOOT_FAIL", "DEADLINE",
		"OUT_OF_MEMORY", "PENDING", "REQUEUED", "REQUEUE_HOLD", "SPECIAL_EXIT"}, j.State)
}

// Job returns the controller's record of one job.
func (c Client) Job(ctx context.Context, id string) (Job, error) {
	var found, current Job
	err := c.run(ctx, func(line string) {
		if strings.HasPrefix(line, "JobId=") { // An array's own id lists all of its tasks.
			current = Job{}
		}
		current.parseLine(line)
		if current.ID == id {
			found = current
		}
	}, "show", "job", id)
	if err == nil && found.ID == "" || err != nil && strings.Contains(err.Error(), "Invalid job id") {
		return found, ErrUnknownJob
	}
	return found, err
}

// parseLine takes the first value of each key, so that a name or a comment cannot pose as one.
func (j *Job) parseLine(line string) {
	line, name, hasName := strings.Cut(line, " JobName=")
	if hasName && j.ID == "" {
		j.Name = name
	}
	values := map[string]string{}
	for word := range strings.FieldsSeq(line) {
		key, value, _ := strings.Cut(word, "=")
		values[key] = strings.TrimPrefix(value, "(null)")
	}
	if j.ID == "" && values["ArrayTaskId"] != "" {
		j.Alias = values["ArrayJobId"] + "_" + values["ArrayTaskId"]
	} else if j.ID == "" && values["HetJobOffset"] != "" {
		j.Alias = values["HetJobId"] + "+" + values["HetJobOffset"]
	}
	if j.Nodes == 0 && strings.HasPrefix(strings.TrimSpace(line), "NumNodes=") {
		j.Nodes, _ = strconv.Atoi(values["NumNodes"]) // A job that waits has a range.
	}
	if !j.Started.IsZero() { // The other keys come before the start, and free text after it.
		return
	}
	for key, field := range map[string]*string{"JobId": &j.ID, "SLUID": &j.SLUID, "Account": &j.Account, "JobState": &j.State} {
		if *field == "" {
			*field = values[key]
		}
	}
	j.Started, _ = time.ParseInLocation("2006-01-02T15:04:05", values["StartTime"], time.Local) // "Unknown" stays zero.
}

// Requeue sends a batch job back to the queue, without a hold. It fails for any other job, and for one with --no-requeue.
func (c Client) Requeue(ctx context.Context, id string) error {
	return c.run(ctx, func(string) {}, "requeue", id)
}

// Tell shows a message to a job's user: in srun's or salloc's output, and in the job's record.
func (c Client) Tell(ctx context.Context, id, message string) error {
	return errors.Join(c.run(ctx, func(string) {}, "notify", id, message),
		c.run(ctx, func(string) {}, "update", "jobid="+id, "comment="+message))
}
