package report

import (
	"fmt"
	"slices"
	"time"

	"github.com/gresgen/gresgen/internal/job/usage"
	"github.com/gresgen/gresgen/internal/wording"
)

const (
	// A stretch at the start or the end is worth a sentence from notableShare of the job's time, or from notableSeconds.
	notableShare, notableSeconds = 0.15, 1800
	// quietBelow is the use below which a part of the timeline is no work.
	quietBelow = 0.03
	// starvedBelow is the use, while the job works, below which its GPUs wait. sliceBelow leaves a margin to half a GPU.
	starvedBelow, sliceBelow = 0.6, 0.4
	// memoryBoundFrom is the use of the memory's interface, while the GPU is busy, that few programs can pass.
	memoryBoundFrom = 0.7
)

// causes names why the GPUs that worked did not work more. It says nothing unless each was measured, and was this job's alone.
func causes(j usage.Job) []string {
	working := where(j.GPUs, func(g usage.GPU) bool { return !g.IsIdle() && !g.Has(usage.NoProlog) })
	isUnclear := func(g usage.GPU) bool {
		return g.Busy == nil || g.MeasuredSeconds < g.Seconds/2 || g.Has(usage.Shared, usage.UseOfWhole)
	}
	if len(working) == 0 || slices.ContainsFunc(working, isUnclear) {
		return nil
	}
	seconds := j.End.Sub(j.Start).Seconds()
	isNotable := func(stretch float64) bool {
		return stretch > 0 && (stretch >= notableShare*seconds || stretch >= notableSeconds)
	}
	if isNotable(j.SpinningFor) {
		return []string{fmt.Sprintf("The job has probably hung since %s: for the last %s its GPUs were busy "+
			"at little more than idle power, with no memory traffic. Ranks that wait for each other for ever look so.",
			clock(j.End.Add(-duration(j.SpinningFor)), j), length(j.SpinningFor))}
	}
	var sentences []string
	before, after := quietEdges(meanTimeline(working))
	if j.SuspendedSeconds > 0 { // The timeline cannot tell a suspension from the job's own idleness.
		before, after = 0, 0
	}
	if isNotable(before * seconds) {
		sentences = append(sentences, "The job started late: its GPUs were idle for about the first "+rough(before*seconds)+
			". Prepare the data in a job without GPUs.")
	}
	if isNotable(after*seconds) && j.State == usage.Running {
		sentences = append(sentences, "Its GPUs have been idle for about the last "+rough(after*seconds)+".")
	} else if isNotable(after * seconds) {
		sentences = append(sentences, "The job ended idle: its GPUs did nothing for about the last "+rough(after*seconds)+
			". End the job with its work.")
	}
	return append(sentences, whileWorking(working, 1-before-after, j.SuspendedSeconds > 0)...)
}

// quietEdges returns the shares of a timeline before its first work, and after its last.
func quietEdges(timeline usage.Timeline) (before, after float64) {
	const fewestParts = 10
	isQuiet := func(part *float64) bool { return part != nil && *part < quietBelow }
	first, last := 0, len(timeline)
	for first < last && isQuiet(timeline[first]) {
		first++
	}
	for last > first && isQuiet(timeline[last-1]) {
		last--
	}
	if len(timeline) < fewestParts || first == last {
		return 0, 0
	}
	parts := float64(len(timeline))
	return float64(first) / parts, 1 - float64(last)/parts
}

// whileWorking judges the share of the job's time between its first work and its last.
func whileWorking(working []usage.GPU, share float64, wasSuspended bool) []string {
	busy := spreadOf(working, busyOf)
	use := min(busy.highest/share, 1)
	spinning, bandwidth, tensor := spreadOf(working, spinningOf), spreadOf(working, bandwidthOf), spreadOf(working, tensorOf)
	switch {
	case spinning.isKnown && spinning.median >= notableShare:
		return []string{"For " + percent(spinning.median) + " of the time the GPUs were busy at little more than idle power, " +
			"as they are while ranks wait for each other."}
	case use < starvedBelow && wasSuspended && busy.highest >= sliceBelow: // Slurm stops and resumes a job slowly.
		return nil
	case use < starvedBelow:
		return append([]string{"The GPUs waited for " + percent(1-use) + " of the time in which the job worked, so they are probably " +
			"starved of input. Look at how the program reads its data, and whether it has enough cores."}, slice(working, use)...)
	case bandwidth.isKnown && bandwidth.median >= memoryBoundFrom*busy.median && tensor.median < bandwidth.median/2:
		return []string{"The job is bound by memory: the memory's interface was " + percent(min(bandwidth.median/busy.median, 1)) +
			" in use while the GPUs were busy. Larger batches, fused kernels or a lower precision help more than faster GPUs."}
	}
	return nil
}

func slice(working []usage.GPU, use float64) []string {
	var peak int
	for _, g := range working {
		if use >= sliceBelow || g.Has(usage.Partition, usage.MIG) || g.MemoryPeak == nil || g.MemoryBytes == nil ||
			float64(*g.MemoryPeak) >= sliceBelow*float64(*g.MemoryBytes) {
			return nil
		}
		peak = max(peak, *g.MemoryPeak)
	}
	return []string{fmt.Sprintf("A slice of a GPU (a partition, MIG instance or shard) would have done: at most %s use and %s.",
		percent(use), wording.Size(peak))}
}

// heldBack names the GPUs that were slower or hotter than their peers.
func heldBack(j usage.Job) []string {
	const site = " That is the site's trouble and not your program's; tell the admins."
	peers := where(j.GPUs, func(g usage.GPU) bool { return g.Busy != nil && !g.IsIdle() })
	isOdd := oddGPUs(peers)
	if hot := where(peers, func(g usage.GPU) bool { return valueOf(g.HeatLimited) >= usage.HotFrom }); hot != nil {
		others := ", and not the other GPUs"
		if len(hot) == len(peers) {
			others = ""
		}
		return []string{fmt.Sprintf("Heat slowed %s for up to %s of the time%s.%s", names(j, hot), percent(spreadOf(hot, heatOf).highest),
			others, site)}
	}
	if slow := where(peers, isOdd.isSlower); slow != nil {
		return []string{fmt.Sprintf("The power limit slowed %s for up to %s of the time, at less power than the other GPUs drew.%s",
			names(j, slow), percent(spreadOf(slow, powerOf).highest), site)}
	}
	if warm := where(peers, isOdd.isHotter); warm != nil {
		return []string{fmt.Sprintf("For the same work, %s ran hotter than the other GPUs: %.0f °C against %.0f °C.%s",
			names(j, warm), spreadOf(warm, celsiusOf).highest, isOdd.celsius.lowerMedian, site)}
	}
	return nil
}

// peers is what is usual among a job's GPUs.
type peers struct{ busy, power, celsius, joules spread }

func oddGPUs(gpus []usage.GPU) peers {
	if slices.ContainsFunc(gpus, func(g usage.GPU) bool { return g.Type != gpus[0].Type }) {
		return peers{}
	}
	return peers{spreadOf(gpus, busyOf), spreadOf(gpus, powerOf), spreadOf(gpus, celsiusOf), spreadOf(gpus, joulesOf)}
}

// isSlower leaves out a GPU that is at its limit because it has more to do, and so draws more.
func (p peers) isSlower(g usage.GPU) bool {
	const more = 0.3
	return p.power.isKnown && valueOf(g.PowerLimited) >= p.power.lowerMedian+more && g.Joules != nil &&
		*g.Joules <= p.joules.lowerMedian*1.02
}

func (p peers) isHotter(g usage.GPU) bool {
	const degrees = 15
	return p.celsius.isKnown && valueOf(g.Celsius) >= p.celsius.lowerMedian+degrees && valueOf(g.Busy) <= p.busy.lowerMedian+0.1 &&
		valueOf(g.Joules) <= p.joules.lowerMedian*1.15
}

func duration(seconds float64) time.Duration { return time.Duration(seconds * float64(time.Second)) }

// clock leaves out the day if it is that of the job's start.
func clock(t time.Time, j usage.Job) string {
	if t.Local().Format(time.DateOnly) == j.Start.Local().Format(time.DateOnly) {
		return t.Local().Format("15:04")
	}
	return t.Local().Format(minute)
}
