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
	Alias     string `json:"alias,omitempty"`
	Step      string `json:"step,omitempty"`
	UID       int    `json:"uid"`
	User      string `json:"user"`
	Account   string `json:"account,omitempty"`
	Name      string `json:"name,omitempty"`
	Cluster   string `json:"cluster,omitempty"`
	Partition string `json:"partition,omitempty"`
	// Nodes and NodeList are what Slurm gave the job, if that is known.
	NodeList          string `json:"node_list,omitempty"`
	Nodes             int    `json:"nodes,omitempty"`
	State             State  `json:"state"`
	IncompleteBecause string `json:"incomplete_because,omitempty"`
	// Result is how the run ended, in Slurm's word, such as FAILED.
	Result string `json:"result,omitempty"`
	// Trouble is the last reason why a GPU could not be read.
	Trouble string `json:"trouble,omitempty"`
	// End is the time of the last reading.
	Start time.Time `json:"start"`
	End   time.Time `json:"end"`
	// SuspendedSeconds is the part of that time in which Slurm had suspended the job. No other figure includes it.
	SuspendedSeconds float64 `json:"suspended_seconds,omitempty"`
	// IdleFor and SpinningFor are the seconds, up to End, for which none of its GPUs has worked. It spins if any of them does.
	IdleFor     float64 `json:"idle_for_seconds,omitempty"`
	SpinningFor float64 `json:"spinning_for_seconds,omitempty"`
	Total       Total   `json:"total"`
	GPUs        []GPU   `json:"gpus"`
	// Faults is nil if the kernel's log could not be read, or a node has no record.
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
	// Index is the number by which the job knew the GPU on its node.
	Index *int `json:"index"`
	// Busy is the mean over MeasuredSeconds, from 0 to 1.
	Busy        *float64 `json:"busy"`
	MemoryPeak  *int     `json:"memory_peak_bytes"`
	MemoryBytes *int     `json:"memory_bytes"`
	Joules      *float64 `json:"energy_joules"`
	// These are shares from 0 to 1, too: the mean use of the memory's interface and of the matrix units, the time in which a limit
	// held the clock down, and the time in which it was busy at little more than idle power, with no memory traffic.
	MemoryBandwidth *float64 `json:"memory_bandwidth"`
	Tensor          *float64 `json:"tensor"`
	PowerLimited    *float64 `json:"power_limited"`
	HeatLimited     *float64 `json:"heat_limited"`
	Spinning        *float64 `json:"spinning"`
	// Celsius is the mean temperature.
	Celsius *float64 `json:"celsius"`
	// IdleFor and SpinningFor are the seconds for which it had been so at the end.
	IdleFor     float64 `json:"idle_for_seconds,omitempty"`
	SpinningFor float64 `json:"spinning_for_seconds,omitempty"`
	// Seconds is the time for which the job held the GPU. Jobs that share a GPU divide its time.
	Seconds         float64  `json:"seconds"`
	MeasuredSeconds float64  `json:"measured_seconds"`
	Caveats         []Caveat `json:"covers,omitempty"`
	Timeline        Timeline `json:"timeline"`
}

// Timeline is the use in equal parts of the time from a job's start to its end. A part that was not measured is nil.
type Timeline []*float64

const (
	// IdleBelow leaves room for a program that only opens a GPU.
	IdleBelow = 0.01
	// HotFrom is the share of the time at the heat limit from which a GPU counts as held back.
	HotFrom = 0.1
)

// IsIdle needs half of the job's time: a GPU may have worked while it was not watched.
func (g GPU) IsIdle() bool {
	return g.Busy != nil && *g.Busy < IdleBelow && g.MeasuredSeconds >= g.Seconds/2
}

// IsMemoryFull reports whether so little memory was left at the peak that a program may have failed to get more.
func (g GPU) IsMemoryFull() bool {
	return g.MemoryPeak != nil && g.MemoryBytes != nil && float64(*g.MemoryPeak) > 0.92*float64(*g.MemoryBytes)
}

func (g GPU) total() Total { return Total{g.Seconds, g.MeasuredSeconds, g.Busy, g.Joules} }

// Caveat says how a GPU's figures differ from "this job, this GPU, all of the time".
type Caveat string

// The caveats. Package report has the meaning of each in words.
const (
	Shared       Caveat = "shared"
	Partition    Caveat = "partition"
	MIG          Caveat = "mig"
	BothDies     Caveat = "both-dies"
	OtherDie     Caveat = "other-die"
	ChipOnly     Caveat = "chip-only"
	TimeAwake    Caveat = "time-awake"
	NoSample     Caveat = "no-sample"
	NoProlog     Caveat = "no-prolog"
	UseOfWhole   Caveat = "use-of-whole"
	PartOfUse    Caveat = "part-of-use"
	PartOfEnergy Caveat = "part-of-energy"
	NotOwnEnergy Caveat = "not-own-energy"
)

// Has reports whether one of the caveats applies to g.
func (g GPU) Has(caveats ...Caveat) bool {
	return slices.ContainsFunc(caveats, func(c Caveat) bool { return slices.Contains(g.Caveats, c) })
}

// Fault is a kind of event that the kernel logged or health found during the job, about one of its GPUs or about the whole node.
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
		t.Add(g.total(), 1)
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
