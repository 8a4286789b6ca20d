package usage

import (
	"cmp"
	"slices"
	"strings"
	"time"
)

// Record is one node's part of a job.
type Record struct {
	Node string `json:"node"`
	// Began is the job's start as the controller has it, or zero. It is the same on all nodes, and new after a requeue.
	Began time.Time `json:"began,omitzero"`
	// Due is the time by which the node will have written the record again, if it is running and sampled.
	Due time.Time `json:"due,omitzero"`
	Job
}

// SameRun reports whether two records of different nodes belong to one run of a job.
func (r Record) SameRun(other Record) bool {
	const skew = 5 * time.Second
	reaches := func(a, b Record) bool { return a.State == Running || !b.Start.After(a.End.Add(skew)) }
	switch {
	case r.ID != other.ID || r.UID != other.UID || r.Step != other.Step || r.Node == other.Node:
		return false
	case !r.Began.IsZero() && !other.Began.IsZero():
		return r.Began.Equal(other.Began)
	}
	return reaches(r, other) && reaches(other, r)
}

// Join puts the nodes' records together into jobs, the latest first. An id that has returned gives a job for each run.
func Join(records []Record) []Job {
	slices.SortStableFunc(records, func(a, b Record) int { return a.Start.Compare(b.Start) })
	type run struct {
		Record
		nodes map[string]bool
	}
	var runs []*run
	byID := map[string][]*run{}
	for _, r := range records {
		i := slices.IndexFunc(byID[r.ID], func(run *run) bool { return !run.nodes[r.Node] && run.SameRun(r) })
		if i < 0 {
			runs = append(runs, &run{r, map[string]bool{r.Node: true}})
			byID[r.ID] = append(byID[r.ID], runs[len(runs)-1])
			continue
		}
		found := byID[r.ID][i]
		found.nodes[r.Node], found.Began = true, cmp.Or(found.Began, r.Began)
		found.add(r.Job)
	}
	jobs := make([]Job, 0, len(runs))
	for _, run := range slices.Backward(runs) {
		sortGPUs(run.GPUs)
		run.Total = Sum(run.GPUs)
		jobs = append(jobs, run.Job)
	}
	return jobs
}

// add takes in the part of a node that started no earlier.
func (j *Job) add(part Job) {
	j.Alias, j.Name, j.Account = cmp.Or(j.Alias, part.Alias), cmp.Or(j.Name, part.Name), cmp.Or(j.Account, part.Account)
	j.Nodes, j.Trouble = cmp.Or(j.Nodes, part.Nodes), cmp.Or(j.Trouble, part.Trouble)
	j.IncompleteBecause = cmp.Or(j.IncompleteBecause, part.IncompleteBecause)
	if j.State == Finished || part.State == Incomplete {
		j.State = part.State
	}
	if part.End.After(j.End) {
		j.End = part.End
	}
	j.GPUs = append(j.GPUs, part.GPUs...)
	j.Faults = append(j.Faults, part.Faults...)
	if part.Faults == nil && len(j.Faults) == 0 { // One unread log makes "no fault" unknown.
		j.Faults = nil
	}
}

func sortGPUs(gpus []GPU) {
	byNumber := func(a, b string) int { return cmp.Or(cmp.Compare(len(a), len(b)), strings.Compare(a, b)) } // c9 before c10
	slices.SortFunc(gpus, func(a, b GPU) int {
		return cmp.Or(byNumber(a.Node, b.Node), byNumber(a.PCI, b.PCI), byNumber(a.Device, b.Device))
	})
}

// Matches reports whether an id names the job. That of an array or a heterogeneous job names all its parts.
func (j Job) Matches(id string) bool {
	return id == j.ID || id == j.Alias || strings.HasPrefix(j.Alias, id+"_") || strings.HasPrefix(j.Alias, id+"+")
}
