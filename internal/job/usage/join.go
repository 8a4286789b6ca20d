package usage

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/gresgen/gresgen/slurmconf"
)

// Join puts the nodes' records together into jobs, the latest first. An id that has returned gives a job for each run.
func Join(records []Record) []Job {
	slices.SortFunc(records, func(a, b Record) int { return cmp.Or(a.Start.Compare(b.Start), strings.Compare(a.Node, b.Node)) })
	type run struct {
		Record
		// others are its nodes but the first.
		others map[string]bool
	}
	runs := make([]run, 0, len(records))
	byID := map[string][]int{}
	for _, r := range records {
		i := slices.IndexFunc(byID[r.ID], func(i int) bool { return !runs[i].others[r.Node] && runs[i].SameRun(r) })
		if i < 0 {
			r.GPUs = slices.Clip(r.GPUs)
			runs, byID[r.ID] = append(runs, run{Record: r}), append(byID[r.ID], len(runs))
			continue
		}
		found := &runs[byID[r.ID][i]]
		if found.others == nil {
			found.others = map[string]bool{}
		}
		found.others[r.Node], found.SlurmStart = true, cmp.Or(found.SlurmStart, r.SlurmStart)
		found.add(r.Job)
	}
	jobs := make([]Job, len(runs))
	for i, run := range runs {
		jobs[i] = run.Job
		jobs[i].sumUp()
	}
	slices.SortStableFunc(jobs, func(a, b Job) int {
		return cmp.Or(b.Start.Compare(a.Start), compareNumbers(b.ID, a.ID),
			strings.Compare(a.Cluster, b.Cluster), cmp.Compare(a.UID, b.UID))
	})
	return jobs
}

// add takes in the part of a node that started no earlier.
func (j *Job) add(part Job) {
	j.Cluster, j.Alias, j.Name = cmp.Or(j.Cluster, part.Cluster), cmp.Or(j.Alias, part.Alias), cmp.Or(j.Name, part.Name)
	j.Account, j.Partition, j.Result = cmp.Or(j.Account, part.Account), cmp.Or(j.Partition, part.Partition), cmp.Or(j.Result, part.Result)
	j.Nodes, j.NodeList, j.Trouble = cmp.Or(j.Nodes, part.Nodes), cmp.Or(j.NodeList, part.NodeList), cmp.Or(j.Trouble, part.Trouble)
	j.IncompleteBecause = cmp.Or(j.IncompleteBecause, part.IncompleteBecause)
	j.SuspendedSeconds = max(j.SuspendedSeconds, part.SuspendedSeconds)
	j.State = j.State.with(part.State)
	if part.End.After(j.End) {
		j.End = part.End
	}
	j.GPUs = append(j.GPUs, part.GPUs...)
	j.Faults = append(j.Faults, part.Faults...)
	if part.Faults == nil && len(j.Faults) == 0 { // One unread log makes "no fault" unknown.
		j.Faults = nil
	}
}

// with returns the state of a job whose nodes have two states.
func (s State) with(other State) State {
	if s == Finished || other == Incomplete {
		return other
	}
	return s
}

// sumUp works out what follows from all of the job's GPUs.
func (j *Job) sumUp() {
	sortGPUs(j.GPUs)
	j.Total, j.IdleFor, j.SpinningFor = Sum(j.GPUs), 0, 0
	if j.LacksNodes() { // Nothing is known of the others.
		if len(j.Faults) == 0 {
			j.Faults = nil
		}
		return
	}
	stalled, spins := math.Inf(1), false
	for _, g := range j.GPUs {
		stalled, spins = min(stalled, max(g.IdleFor, g.SpinningFor)), spins || g.SpinningFor > g.IdleFor
	}
	if spins {
		j.SpinningFor = stalled
	} else if len(j.GPUs) > 0 {
		j.IdleFor = stalled
	}
}

// NodesWithRecords returns the nodes of the job's GPUs, which must be sorted.
func (j Job) NodesWithRecords() (nodes []string) {
	for _, g := range j.GPUs {
		if len(nodes) == 0 || nodes[len(nodes)-1] != g.Node {
			nodes = append(nodes, g.Node)
		}
	}
	return nodes
}

// LacksNodes reports whether some of Slurm's nodes for the job have not reported.
func (j Job) LacksNodes() bool { return len(j.NodesWithRecords()) < j.Nodes }

// NodesWithoutRecords returns those of Slurm's nodes for the job that have not reported, if their names are known.
func (j Job) NodesWithoutRecords() []string {
	list, _ := slurmconf.ParseHostList(j.NodeList) // A list that cannot be read names none.
	names, _ := list.Expand()
	has := map[string]bool{}
	for _, node := range j.NodesWithRecords() {
		has[node] = true
	}
	return slices.DeleteFunc(names, func(name string) bool { return has[name] })
}

// Split undoes Join, as far as it can be undone.
func (j Job) Split() (records []Record) {
	for _, node := range j.NodesWithRecords() {
		r := Record{Node: node, Opened: j.Start, SlurmStart: j.Start, Job: j}
		first := slices.IndexFunc(j.GPUs, func(g GPU) bool { return g.Node == node })
		last := first
		for last < len(j.GPUs) && j.GPUs[last].Node == node {
			last++
		}
		r.GPUs, j.GPUs = j.GPUs[first:last:last], j.GPUs[last:]
		r.Total = Sum(r.GPUs)
		r.Faults = slices.DeleteFunc(slices.Clone(j.Faults), func(f Fault) bool { return f.Node != node })
		records = append(records, r)
	}
	return records
}

// Label is the id by which users know the job.
func (j Job) Label() string { return cmp.Or(j.Alias, j.ID) }

// compareNumbers puts c9 before c10.
func compareNumbers(a, b string) int {
	return cmp.Or(cmp.Compare(len(a), len(b)), strings.Compare(a, b))
}

func sortGPUs(gpus []GPU) {
	slices.SortFunc(gpus, func(a, b GPU) int {
		return cmp.Or(compareNumbers(a.Node, b.Node), compareNumbers(a.PCI, b.PCI), compareNumbers(a.Device, b.Device))
	})
}
