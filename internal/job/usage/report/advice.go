package report

import (
	"fmt"
	"slices"

	"github.com/gresgen/gresgen/internal/job/usage"
	"github.com/gresgen/gresgen/internal/wording"
)

const (
	// idleBelow leaves room for a program that only opens a GPU.
	idleBelow = 0.01
	// lowBelow leaves a margin to half a GPU.
	lowBelow = 0.4
)

// isIdle needs half of the job's time: a GPU may have worked while it was not watched.
func isIdle(g usage.GPU) bool {
	return g.Busy != nil && *g.Busy < idleBelow && g.MeasuredSeconds >= g.Seconds/2
}

func where(gpus []usage.GPU, matches func(usage.GPU) bool) []usage.GPU {
	return slices.DeleteFunc(slices.Clone(gpus), func(g usage.GPU) bool { return !matches(g) })
}

func nodeCount(j usage.Job) int {
	nodes := map[string]bool{}
	for _, g := range j.GPUs {
		nodes[g.Node] = true
	}
	return len(nodes)
}

func names(j usage.Job, gpus []usage.GPU) string {
	list, severalNodes := make([]string, len(gpus)), nodeCount(j) > 1
	for i, g := range gpus {
		list[i] = g.Device
		if severalNodes {
			list[i] = g.Node + ":" + g.Device
		}
	}
	return wording.List(list)
}

// advice says what to do differently, and whose fault a crash was.
func advice(j usage.Job) []string {
	return slices.Concat(idleGPUs(j), lowUse(where(j.GPUs, func(g usage.GPU) bool { return !isIdle(g) })), faults(j))
}

func idleGPUs(j usage.Job) []string {
	idle, verb := where(j.GPUs, isIdle), "were idle"
	if len(idle) == 1 {
		verb = "was idle"
	}
	if j.State != usage.Finished {
		verb += " so far"
	}
	switch {
	case len(idle) == 0:
		return nil
	case len(j.GPUs) == 1:
		return []string{"The GPU " + verb + ". Check that the program is built to use it, or ask for none."}
	case len(idle) == len(j.GPUs):
		return []string{"All the GPUs " + verb + ". Check that the program is built to use them, or ask for none."}
	}
	needed := fmt.Sprint("--gpus=", len(j.GPUs)-len(idle))
	if nodeCount(j) < j.Nodes { // Nothing is known of the other nodes.
		needed = fmt.Sprintf("--gpus-per-node=%d", (len(j.GPUs)-len(idle)+nodeCount(j)-1)/nodeCount(j))
	}
	return []string{fmt.Sprintf("%d of %d GPUs %s: %s.", len(idle), len(j.GPUs), verb, names(j, idle)),
		"Next time ask for " + needed + ", or give each rank its own GPU with `gresgen exec`."}
}

// lowUse advises on GPUs that all had little to do.
func lowUse(working []usage.GPU) []string {
	var mostBusy float64
	var peak int
	fitsSlice := true
	for _, g := range working {
		if g.Busy == nil || *g.Busy >= lowBelow || g.Has(usage.Shared, usage.Partition) || g.MeasuredSeconds < g.Seconds/2 {
			return nil
		}
		mostBusy = max(mostBusy, *g.Busy)
		if g.MemoryPeak == nil || g.MemoryBytes == nil || float64(*g.MemoryPeak) >= lowBelow*float64(*g.MemoryBytes) {
			fitsSlice = false
		} else {
			peak = max(peak, *g.MemoryPeak)
		}
	}
	switch {
	case len(working) == 0:
		return nil
	case fitsSlice:
		return []string{fmt.Sprintf("A slice of a GPU (a partition, MIG instance or shard) would have done: at most %s use and %s.",
			percent(mostBusy), wording.Size(peak))}
	}
	return []string{"The GPUs waited for most of the time. Look at how the program reads its data, and whether it has enough cores."}
}

var causes = map[usage.Cause]string{
	usage.Hardware: "That is a fault of the hardware or the driver, and not of your program; tell the admins.",
	usage.Program:  "That is no sign of failed hardware; if the program crashed, look for the error in it.",
	usage.Either:   "A program can cause that, and so can the hardware; tell the admins if it happens only on this node.",
}

func faults(j usage.Job) (sentences []string) {
	for _, f := range j.Faults {
		place := f.Node
		if f.PCI != "" {
			place = f.PCI + " on " + f.Node
		}
		sentences = append(sentences, fmt.Sprintf("The kernel logged for %s: %s. %s", place, f.Meaning, causes[f.Cause]))
	}
	if j.Faults != nil && len(j.Faults) == 0 && j.State == usage.Finished {
		return []string{"The kernel logged no GPU fault during the job."}
	}
	return sentences
}

var meanings = []struct {
	cover usage.Cover
	words string
}{
	{usage.Shared, "shared with other jobs, whose use and memory are in the figures; the jobs divide its time and energy"},
	{usage.Partition, "a partition; use is the mean of the whole GPU, whose energy is divided among the partitions that jobs hold"},
	{usage.MIG, "a MIG instance; NVML does not tell its use, and the GPU's energy is divided among the instances that jobs hold"},
	{usage.NotOwnEnergy, "only the node's own record can divide the energy of a GPU that other jobs may use too"},
	{usage.BothDies, "the energy is that of both dies of the card"},
	{usage.OtherDie, "the card's first die reports this one's energy too"},
	{usage.ChipOnly, "the energy is the chip's, without the card's memory and fans"},
	{usage.TimeAwake, "use is the time in which the GPU was awake, so the true use may be lower"},
	{usage.NoSample, "no sample was taken, because the job was too short or the node's gresgen daemon was not running"},
	{usage.PartOfUse, "use and memory were measured for only part of the time"},
	{usage.PartOfEnergy, "the energy was measured for only part of the time, so the true figure is higher"},
}

// notes say what the figures cover, and what they lack.
func notes(j usage.Job) (sentences []string) {
	if j.State == usage.Incomplete {
		sentences = append(sentences, "Note: the record is incomplete: "+j.IncompleteBecause+".")
	}
	if have := nodeCount(j); have < j.Nodes {
		sentences = append(sentences, fmt.Sprintf("Note: the figures are for %d of the job's %d nodes.", have, j.Nodes))
	}
	if j.Trouble != "" {
		sentences = append(sentences, "Note: a reading failed: "+j.Trouble+".")
	}
	for _, m := range meanings {
		gpus := where(j.GPUs, func(g usage.GPU) bool { return g.Has(m.cover) })
		switch {
		case len(gpus) == 0:
		case len(gpus) == len(j.GPUs):
			sentences = append(sentences, "Note: "+m.words+".")
		default:
			sentences = append(sentences, "Note on "+names(j, gpus)+": "+m.words+".")
		}
	}
	return sentences
}
