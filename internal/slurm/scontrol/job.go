package scontrol

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gresgen/gresgen/internal/wording"
)

var (
	// ErrUnknownJob means that the job ended some time ago, or never existed.
	ErrUnknownJob = errors.New("the controller does not know the job")
	// ErrNotRequeueable is for a job that is no batch job, or has --no-requeue.
	ErrNotRequeueable = errors.New("the job cannot be requeued")
)

// Job is what the controller says of a job. What it does not say is empty.
type Job struct {
	Cluster, ID string
	// Alias is the id that users see, such as 7_2 for a task of an array or 7+1 for a part of a heterogeneous job.
	Alias string
	State string
	UID   int
	User  string
	// Start and End are only plans while the job waits, also while a requeued one is still COMPLETING. A running job's End is its limit.
	Start, End time.Time
	// RunTime is without the time in which the job was suspended.
	RunTime   time.Duration
	Preempted bool
	// Nodes and NodeList shrink while the job is COMPLETING.
	Nodes               int
	NodeList, Partition string
	// Account and Name are the user's own text, made printable.
	Account, Name string
}

// The states that gresgen tells apart.
const (
	Suspended  = "SUSPENDED"
	Completing = "COMPLETING"
)

// Waits reports whether the job is in the queue.
func (j Job) Waits() bool {
	return slices.Contains([]string{"PENDING", "REQUEUED", "REQUEUE_HOLD", "REQUEUE_FED", "SPECIAL_EXIT", "EXPEDITING", "RESV_DEL_HOLD"},
		j.State)
}

// HasEnded reports whether the job has ended for good, and its epilogs too.
func (j Job) HasEnded() bool {
	return slices.Contains([]string{"COMPLETED", "CANCELLED", "FAILED", "TIMEOUT", "NODE_FAIL", "PREEMPTED", "BOOT_FAIL", "DEADLINE",
		"OUT_OF_MEMORY"}, j.State)
}

// Target is the name by which a command acts on this job alone, and on all parts of a heterogeneous one, which Slurm cannot divide.
// The plain id will not do: that of an array's last task stands for the whole array.
func (j Job) Target() string {
	if leader, _, isPart := strings.Cut(j.Alias, "+"); isPart {
		return leader
	} else if j.Alias != "" {
		return j.Alias
	}
	return j.ID
}

// sibling returns a client for another of Slurm's commands, which is beside scontrol or on the PATH.
func (c Client) sibling(name string, variables ...string) Client {
	beside := filepath.Join(filepath.Dir(c.Program), name)
	if _, err := exec.LookPath(beside); err != nil {
		beside = name
	}
	c.Program, c.variables = beside, variables
	return c
}

// newMark returns a word that no user can guess, and so put into a job's name.
// It goes to Slurm in the environment, which users cannot read.
func newMark() string { return rand.Text()[:16] }

var jobFields = strings.Fields("JobID Cluster JobArrayID State StartTime EndTime TimeUsed PreemptTime NumNodes NodeList " +
	"Partition UserID UserName Account Name")

// Job asks the controller about one job.
func (c Client) Job(ctx context.Context, id string) (Job, error) {
	mark := newMark()
	format := strings.Join(jobFields, ":|"+mark+",") + ":|" + mark
	c = c.sibling("squeue", "SQUEUE_FORMAT2="+format, "SLURM_TIME_FORMAT=%s")
	var found Job
	var text string
	err := c.run(ctx, func(line string) { // An array's own id lists all of its tasks, and a job's name can have several lines.
		text += line
		if fields := strings.Split(text, "|"+mark); len(fields) > len(jobFields) {
			text = ""
			if fields[0] == id {
				found = parseJob(fields)
			}
		} else {
			text += " "
		}
	}, "--noheader", "--states=all", "--jobs="+id)
	if err == nil && found.ID == "" || err != nil && strings.Contains(err.Error(), "Invalid job id") {
		return found, ErrUnknownJob
	}
	return found, err
}

func parseJob(fields []string) Job {
	field := func(name string) string {
		if text := fields[slices.Index(jobFields, name)]; text != "(null)" {
			return text
		}
		return ""
	}
	j := Job{
		Cluster: field("Cluster"), ID: field("JobID"), State: field("State"),
		Start: parseTime(field("StartTime")), End: parseTime(field("EndTime")), RunTime: parseRunTime(field("TimeUsed")),
		Preempted: !parseTime(field("PreemptTime")).IsZero(), NodeList: field("NodeList"), Partition: field("Partition"),
		Account: UsersText(field("Account")), Name: UsersText(field("Name")),
	}
	if alias := field("JobArrayID"); alias != j.ID {
		j.Alias = alias
	}
	j.User = field("UserName")
	j.UID, _ = strconv.Atoi(field("UserID"))     // It is always a number.
	j.Nodes, _ = strconv.Atoi(field("NumNodes")) // A job that waits may have a range.
	return j
}

// UsersText makes a job's name or account one printable line of a bounded length.
func UsersText(text string) string { return fmt.Sprintf("%.200s", wording.Printable(text)) }

// parseTime reads seconds since 1970. A word such as N/A gives the zero time.
func parseTime(text string) time.Time {
	seconds, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		return time.Time{}
	}
	return time.Unix(seconds, 0).UTC()
}

// parseRunTime reads [[DAYS-]HOURS:]MINUTES:SECONDS. Anything else gives 0.
func parseRunTime(text string) time.Duration {
	units := []time.Duration{24 * time.Hour, time.Hour, time.Minute, time.Second}
	parts := strings.Split(strings.Replace(text, "-", ":", 1), ":")
	var total time.Duration
	for i, part := range parts {
		count, err := strconv.Atoi(part)
		if err != nil || len(parts) > len(units) {
			return 0
		}
		total += time.Duration(count) * units[len(units)-len(parts)+i]
	}
	return total
}

// Requeue sends a batch job back to the queue, without a hold.
func (c Client) Requeue(ctx context.Context, job Job) error {
	err := c.run(ctx, func(string) {}, "requeue", job.Target())
	switch said := fmt.Sprint(err); {
	case strings.Contains(said, "Only batch jobs"), strings.Contains(said, "presently disabled"):
		return ErrNotRequeueable
	case strings.Contains(said, "pending execution"): // Another of the job's nodes has been quicker.
		return nil
	}
	return err
}

// Cancel ends a job.
func (c Client) Cancel(ctx context.Context, job Job) error {
	return c.sibling("scancel").run(ctx, func(string) {}, job.Target())
}

// Tell shows a message to a job's user: in srun's or salloc's output, and in the job's record.
func (c Client) Tell(ctx context.Context, job Job, message string) error {
	return errors.Join(c.run(ctx, func(string) {}, "notify", job.ID, message),
		c.run(ctx, func(string) {}, "update", "jobid="+job.Target(), "comment="+message))
}
