// Package usage works out how much jobs use their GPUs. The packages below it record, store and show the figures.
package usage

import (
	"math"
	"slices"
	"time"
)

// Job is what one run of a job has used. A figure that is unknown is nil.
type Job struct {
	ID string `json:"id"`
	// Alias is the id that users see, such as 7_2 for a task of an array or 7+1 for a part of a heterogeneous job.
	Alias   string `json:"alias,omitempty"`
	Step    string `json:"step,omitempty"`
	UID     int    `json:"uid"`
	User    string `json:"user"`
	Account string `json:"account,omitempty"`
	Name    string `json:"name,omitempty"`
	// Nodes is the number that Slurm gave the job, or 0 if unknown.
	Nodes             int    `json:"nodes,omitempty"`
	State             State  `json:"state"`
	IncompleteBecause string `json:"incomplete_because,omitempty"`
	// Trouble is the last reason why a GPU could not be read.
	Trouble string `json:"trouble,omitempty"`
	// End is the time of the last reading.
	Start time.Time `json:"start"`
	End   time.Time `json:"end"`
	Total Total     `json:"total"`
	// GPUs must follow Total: a sum over many stored jobs stops reading each of them here.
	GPUs []GPU `json:"gpus"`
	// Faults is nil if the kernel's log could not be read.
	Faults []Fault `json:"faults"`
}

// State says whether a job's figures are final.
type State string

// The states.
const (
	Running    State = "running"
	Finished   State = "finished"
	Incomplete State = "incomplete"
)

// GPU is what a job has used of one GPU, partition or MIG instance.
type GPU struct {
	Node   string `json:"node"`
	PCI    string `json:"pci"`
	Device string `json:"device"`
	Type   string `json:"type"`
	// Busy is the mean over MeasuredSeconds, from 0 to 1.
	Busy        *float64 `json:"busy"`
	MemoryPeak  *int     `json:"memory_peak_bytes"`
	MemoryBytes *int     `json:"memory_bytes"`
	Joules      *float64 `json:"energy_joules"`
	// Seconds is the time for which the job held the GPU. Jobs that share a GPU divide its time.
	Seconds         float64 `json:"seconds"`
	MeasuredSeconds float64 `json:"measured_seconds"`
	Covers          []Cover `json:"covers,omitempty"`
}

// Cover says how a GPU's figures differ from "this job, this GPU, all of the time".
type Cover string

// The covers. Package report has the meaning of each in words.
const (
	Shared       Cover = "shared"
	Partition    Cover = "partition"
	MIG          Cover = "mig"
	BothDies     Cover = "both-dies"
	OtherDie     Cover = "other-die"
	ChipOnly     Cover = "chip-only"
	TimeAwake    Cover = "time-awake"
	NoSample     Cover = "no-sample"
	PartOfUse    Cover = "part-of-use"
	PartOfEnergy Cover = "part-of-energy"
	NotOwnEnergy Cover = "not-own-energy"
)

// Has reports whether one of the covers applies to g.
func (g GPU) Has(covers ...Cover) bool {
	return slices.ContainsFunc(covers, func(c Cover) bool { return slices.Contains(g.Covers, c) })
}

// Fault is a kind of event that the kernel logged during the job, about one of its GPUs or about the whole node.
type Fault struct {
	Node    string `json:"node"`
	PCI     string `json:"pci,omitempty"`
	Event   string `json:"event"`
	Meaning string `json:"meaning"`
	Cause   Cause  `json:"cause"`
}

// Cause is what a fault usually comes from.
type Cause string

// The causes.
const (
	Hardware Cause = "hardware"
	Program  Cause = "program"
	Either   Cause = "either"
)

// Total sums up GPUs or jobs.
type Total struct {
	GPUSeconds      float64 `json:"gpu_seconds"`
	MeasuredSeconds float64 `json:"measured_seconds"`
	// Busy is the mean over MeasuredSeconds.
	Busy   *float64 `json:"busy"`
	Joules *float64 `json:"energy_joules"`
}

// Add adds a share of another total, from 0 to 1.
func (t *Total) Add(other Total, share float64) {
	t.GPUSeconds += other.GPUSeconds * share
	if measured := other.MeasuredSeconds * share; other.Busy != nil && measured > 0 {
		busySeconds := valueOf(t.Busy)*t.MeasuredSeconds + *other.Busy*measured
		t.MeasuredSeconds += measured
		t.Busy = pointer(busySeconds / t.MeasuredSeconds)
	}
	if other.Joules != nil {
		t.Joules = pointer(valueOf(t.Joules) + *other.Joules*share)
	}
}

// IdleSeconds is the measured time in which the GPUs were not busy.
func (t Total) IdleSeconds() *float64 {
	if t.Busy == nil {
		return nil
	}
	return pointer((1 - *t.Busy) * t.MeasuredSeconds)
}

func (t Total) rounded() Total {
	return Total{round(t.GPUSeconds, 3), round(t.MeasuredSeconds, 3), roundKnown(t.Busy, 4), roundKnown(t.Joules, 3)}
}

// Sum adds up some GPUs.
func Sum(gpus []GPU) Total {
	var t Total
	for _, g := range gpus {
		t.Add(Total{g.Seconds, g.MeasuredSeconds, g.Busy, g.Joules}, 1)
	}
	return t.rounded()
}

func pointer[T int | uint64 | float64](value T) *T { return &value }

func valueOf(known *float64) float64 {
	if known == nil {
		return 0
	}
	return *known
}

func round(value float64, places int) float64 {
	return math.Round(value*math.Pow10(places)) / math.Pow10(places)
}

func roundKnown(known *float64, places int) *float64 {
	if known == nil {
		return nil
	}
	return pointer(round(*known, places))
}
