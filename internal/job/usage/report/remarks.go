package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gresgen/gresgen/internal/job/usage"
	"github.com/gresgen/gresgen/internal/wording"
	"github.com/gresgen/gresgen/slurmconf"
)

// remarks say why a job was slow or failed and what to do about it, and then what its figures lack.
func remarks(j usage.Job) []string {
	return slices.Concat(suspension(j), outOfMemory(j), idleGPUs(j), causes(j), heldBack(j), faults(j), notes(j))
}

func where(gpus []usage.GPU, matches func(usage.GPU) bool) (found []usage.GPU) {
	for _, g := range gpus {
		if matches(g) {
			found = append(found, g)
		}
	}
	return found
}

func onSeveralNodes(j usage.Job) bool {
	return len(j.GPUs) > 0 && j.GPUs[0].Node != j.GPUs[len(j.GPUs)-1].Node
}

// names lists some of a job's GPUs, or their nodes if they are many.
func names(j usage.Job, gpus []usage.GPU) string {
	const mostNamed = 4
	if nodes := (usage.Job{GPUs: gpus}).NodesWithRecords(); len(gpus) > mostNamed && onSeveralNodes(j) {
		return wording.Count(len(gpus), "GPU") + " on " + nodeNames(nodes)
	}
	list := make([]string, len(gpus))
	for i, g := range gpus {
		list[i] = g.Device
		if onSeveralNodes(j) {
			list[i] = g.Node + ":" + g.Device
		}
	}
	return wording.List(list)
}

func nodeNames(nodes []string) string {
	const longest = 60
	if folded := slurmconf.Fold(nodes); len(folded) <= longest {
		return folded
	}
	return wording.List(nodes)
}

func suspension(j usage.Job) []string {
	if j.SuspendedSeconds < 1 {
		return nil
	}
	return []string{"Slurm suspended the job for " + length(j.SuspendedSeconds) + ". The time and the use above are without that."}
}

func outOfMemory(j usage.Job) []string {
	full := where(j.GPUs, usage.GPU.IsMemoryFull)
	if j.Result != "FAILED" || full == nil {
		return nil
	}
	return []string{"The job failed, and a GPU's memory was nearly full (" + names(j, full) + "). It probably ran out of memory there."}
}

func idleGPUs(j usage.Job) []string {
	idle, verb, nodes := where(j.GPUs, usage.GPU.IsIdle), "were idle", len(j.NodesWithRecords())
	if len(idle) == 1 {
		verb = "was idle"
	}
	if j.State != usage.Finished {
		verb += " so far"
	}
	switch {
	case onlyFirstNodeWorked(j):
		return []string{fmt.Sprintf("Only the first of the %d nodes worked. Check that the launcher, such as srun or torchrun, "+
			"starts the program on all of them.", nodes)}
	case len(idle) == 0:
		return nil
	case len(j.GPUs) == 1:
		return []string{"The GPU " + verb + ". Check that the program is built to use it, or ask for none."}
	case len(idle) == len(j.GPUs):
		return []string{"All the GPUs " + verb + ". Check that the program is built to use them, or ask for none."}
	}
	needed := fmt.Sprint("--gpus=", len(j.GPUs)-len(idle))
	if nodes < j.Nodes { // Nothing is known of the other nodes.
		needed = fmt.Sprintf("--gpus-per-node=%d", (len(j.GPUs)-len(idle)+nodes-1)/nodes)
	}
	return []string{fmt.Sprintf("%d of %d GPUs %s: %s.", len(idle), len(j.GPUs), verb, names(j, idle)),
		"Next time ask for " + needed + ", or give each rank its own GPU with `gresgen exec`."}
}

// onlyFirstNodeWorked also counts a node as idle on which no step has run, so that no prolog has either.
func onlyFirstNodeWorked(j usage.Job) bool {
	if !onSeveralNodes(j) {
		return false
	}
	first := j.GPUs[0].Node
	if list, err := slurmconf.ParseHostList(j.NodeList); err == nil {
		all, _ := list.Expand() // Past the limit, there are none.
		first = append(all, first)[0]
	}
	worked := false
	for _, g := range j.GPUs {
		if g.Node != first && !g.IsIdle() && !g.Has(usage.NoProlog) {
			return false
		}
		worked = worked || g.Node == first && g.Busy != nil && !g.IsIdle()
	}
	return worked
}

var whoseFault = map[usage.Cause]string{
	usage.Hardware: "That is a fault of the hardware or the driver, and not of your program; tell the admins.",
	usage.Program:  "That is no sign of failed hardware; if the program crashed, look for the error in it.",
	usage.Either:   "A program can cause that, and so can the hardware; tell the admins if it happens only on this node.",
}

// faults has a sentence for each kind, those of the hardware first.
func faults(j usage.Job) (sentences []string) {
	const mostKinds = 6
	if j.Faults != nil && len(j.Faults) == 0 && j.State == usage.Finished && !j.LacksNodes() {
		return []string{"The kernel logged no GPU fault during the job."}
	}
	var kinds []usage.Fault
	places := map[string][]string{}
	for _, cause := range []usage.Cause{usage.Hardware, usage.Either, usage.Program} {
		for _, f := range j.Faults {
			if f.Cause != cause {
				continue
			}
			if places[f.Event] == nil {
				kinds = append(kinds, f)
			}
			places[f.Event] = append(places[f.Event], strings.TrimPrefix(f.PCI+" on "+f.Node, " on "))
		}
	}
	for _, f := range kinds[:min(len(kinds), mostKinds)] {
		sentences = append(sentences, fmt.Sprintf("Fault of %s: %s. %s", wording.List(places[f.Event]), f.Meaning, whoseFault[f.Cause]))
	}
	if len(kinds) > mostKinds {
		sentences = append(sentences, fmt.Sprintf("The JSON has %d more kinds of fault.", len(kinds)-mostKinds))
	}
	return sentences
}

var meanings = []struct {
	caveat usage.Caveat
	words  string
}{
	{usage.Shared, "shared with other jobs, whose use and memory are in the figures; the jobs divide its time and energy"},
	{usage.Partition, "a partition; the GPU's energy is divided among the partitions that jobs hold"},
	{usage.MIG, "a MIG instance; the GPU's energy is divided among the instances that jobs hold"},
	{usage.UseOfWhole, "use is the mean of the whole GPU, whose driver does not count for each partition"},
	{usage.NotOwnEnergy, "only the node's own record can divide the energy of a GPU that other jobs may use too"},
	{usage.BothDies, "the energy is that of both dies of the card"},
	{usage.OtherDie, "the card's first die reports this one's energy too"},
	{usage.ChipOnly, "the energy is the chip's, without the card's memory and fans"},
	{usage.TimeAwake, "use is the time in which the GPU was awake, so the true use may be lower"},
	{usage.NoSample, "no sample was taken, because the job was too short or the node's gresgen daemon was not running"},
	{usage.NoProlog, "not measured, because Slurm ran no prolog on the node, as when no step of the job runs there"},
	{usage.PartOfUse, "use was measured for only part of the time"},
	{usage.PartOfEnergy, "the energy was measured for only part of the time, so the true figure is higher"},
}

// notes say what the figures cover, and what they lack.
func notes(j usage.Job) (sentences []string) {
	if j.State == usage.Incomplete {
		sentences = append(sentences, "Note: the record is incomplete: "+j.IncompleteBecause+".")
	}
	if have := len(j.NodesWithRecords()); have < j.Nodes {
		note := fmt.Sprintf("Note: the figures are for %d of the job's %d nodes.", have, j.Nodes)
		if missing := j.NodesWithoutRecords(); len(missing) > 0 {
			note += " There is no record from " + nodeNames(missing) + "."
		}
		sentences = append(sentences, note)
	}
	if j.Trouble != "" {
		sentences = append(sentences, "Note: a reading failed: "+j.Trouble+".")
	}
	for _, m := range meanings {
		gpus := where(j.GPUs, func(g usage.GPU) bool { return g.Has(m.caveat) })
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
