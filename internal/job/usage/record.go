package usage

import (
	"time"

	"github.com/gresgen/gresgen/slurmconf"
)

// Record is one node's part of a job.
type Record struct {
	Node string `json:"node"`
	// Opened is when the node learnt of the run. It never changes, so it tells two copies of one record from two records.
	Opened time.Time `json:"opened,omitzero"`
	// SlurmStart is the job's start as the controller has it, or zero. It is the same on all nodes, and new after a requeue.
	SlurmStart time.Time `json:"began,omitzero"`
	// StaleAfter is the time by which the node will have written the record again, if it is running and sampled.
	StaleAfter time.Time `json:"due,omitzero"`
	// Provisional is set until the node has learnt all that it will of the run: its faults, and how it ended.
	Provisional bool `json:"provisional,omitempty"`
	Job
}

// SameRun reports whether two records of different nodes belong to one run of a job.
func (r Record) SameRun(other Record) bool {
	const skew = 5 * time.Second
	reaches := func(a, b Record) bool { return a.State == Running || !b.Start.After(a.End.Add(skew)) }
	switch {
	case r.Cluster != other.Cluster && r.Cluster != "" && other.Cluster != "":
		return false
	case r.ID != other.ID || r.UID != other.UID || r.Step != other.Step || r.Node == other.Node:
		return false
	case !r.SlurmStart.IsZero() && !other.SlurmStart.IsZero():
		return r.SlurmStart.Equal(other.SlurmStart)
	}
	return reaches(r, other) && reaches(other, r) && !r.ranWithout(other.Node) && !other.ranWithout(r.Node)
}

// ranWithout reports whether a node is known not to be one of the run's.
func (r Record) ranWithout(node string) bool {
	nodes, err := slurmconf.ParseHostList(r.NodeList)
	return r.Nodes == 1 || err == nil && nodes.Contains(r.Node) && !nodes.Contains(node)
}
