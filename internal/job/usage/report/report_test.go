package report

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gresgen/gresgen/internal/job/usage"
	"github.com/gresgen/gresgen/internal/node/render"
	"github.com/gresgen/gresgen/tests/sim"
)

// job has a GPU of 64 GiB for each figure of use, with a peak of 8 GiB. A negative figure is unknown.
func job(uses ...float64) usage.Job {
	start := time.Date(2026, 3, 14, 12, 0, 0, 0, time.UTC)
	j := usage.Job{ID: "7", User: "u1", State: usage.Finished, Start: start, End: start.Add(90 * time.Second), Nodes: 1}
	for i, busy := range uses {
		peak, size, joules := 8<<30, 64<<30, 7200.0
		g := usage.GPU{Node: "c1", Device: fmt.Sprint("gpu", i), Seconds: 90}
		if busy >= 0 {
			g.Busy, g.MeasuredSeconds, g.MemoryPeak, g.MemoryBytes, g.Joules = &busy, 90, &peak, &size, &joules
		}
		j.GPUs = append(j.GPUs, g)
	}
	j.Total = usage.Sum(j.GPUs)
	return j
}

func TestText(t *testing.T) {
	type change func(*usage.Job)
	for _, c := range []struct {
		name   string
		job    usage.Job
		change change
		want   string
	}{
		{"busy", job(0.9, 0.7), nil,
			"2 GPUs for 1 min 30 s|█████████░  90%|8.0 GiB of 64.0 GiB|2.0 Wh|80%|4.0 Wh|!idle|!slice|!fault|!Note"},
		{"some idle", job(0.9, 0, 0.005, 0.9), nil, "2 of 4 GPUs were idle: gpu1|--gpus=2|!slice"},
		{"all idle", job(0, 0), nil, "All the GPUs were idle.|!--gpus"},
		{"idle so far", job(0), func(j *usage.Job) { j.State = usage.Running }, "running on 1 GPU|The GPU was idle so far"},
		{"unknown is not idle", job(0.9, -1), nil, "unknown|!idle|!slice"},
		{"hardly measured", job(0), func(j *usage.Job) { j.GPUs[0].MeasuredSeconds = 10 }, "!idle|!slice"},
		{"one of several nodes", job(0.9, 0), func(j *usage.Job) { j.Nodes = 3 }, "--gpus-per-node=1|for 1 of the job's 3 nodes"},
		{"two nodes", job(0, 0.9), func(j *usage.Job) { j.GPUs[1].Node = "c2" }, "was idle: c1:gpu0|--gpus=1"},
		{"a slice would do", job(0.2), nil, "A slice of a GPU|at most 20% use and 8.0 GiB"},
		{"a slice lacks the memory", job(0.2), func(j *usage.Job) { *j.GPUs[0].MemoryPeak = 40 << 30 }, "!slice|waited"},
		{"a shard already", job(0.2), func(j *usage.Job) { j.GPUs[0].Caveats = []usage.Caveat{usage.Shared} }, "!slice|Note: shared with"},
		{"an instance already", job(-1, 0.9), func(j *usage.Job) { j.GPUs[0].Caveats = []usage.Caveat{usage.MIG} }, "Note on gpu0: a MIG"},
		{"a clean log", job(0.9), func(j *usage.Job) { j.Faults = []usage.Fault{} }, "no GPU fault"},
		{"a fault", job(0.9), func(j *usage.Job) {
			j.Faults = []usage.Fault{{Node: "c1", PCI: "0000:14:00.0", Meaning: "fell off the bus", Cause: usage.Hardware}}
		}, "0000:14:00.0 on c1: fell off the bus.|not of your program|!no GPU fault"},
		{"incomplete", job(0.9), func(j *usage.Job) { j.State, j.IncompleteBecause, j.Faults = usage.Incomplete, "why", []usage.Fault{} },
			"incomplete: why.|!no GPU fault"},
		{"a node without a record", job(0.9), func(j *usage.Job) { j.Nodes, j.NodeList, j.Faults = 3, "c[1-3]", []usage.Fault{} },
			"no record from c[2-3].|!no GPU fault"},
		{"how it ended", job(0.9), func(j *usage.Job) { j.Partition, j.Result = "gpu", "FAILED" }, " in gpu, FAILED|!ran out"},
		{"out of memory", job(0.9, 0.9), func(j *usage.Job) { j.Result, *j.GPUs[1].MemoryPeak = "FAILED", 63<<30 },
			"(gpu1). It probably ran out"},
		{"full, and well", job(0.9), func(j *usage.Job) { j.Result, *j.GPUs[0].MemoryPeak = "COMPLETED", 63<<30 }, "!ran out"},
		{"suspended", job(0.9), func(j *usage.Job) { j.SuspendedSeconds = 30 }, "for 1 min 0 s|suspended the job for 30.0 s|!idle|!waited"},
		{"a name stays text", job(0.9), func(j *usage.Job) { j.Name, j.GPUs[0].Type = "a\x1b[2J\nb", "\x1b[2J" }, "!\x1b|!\nb"},
	} {
		t.Run(c.name, func(t *testing.T) {
			if c.change != nil {
				c.change(&c.job)
			}
			sim.Match(t, text(Job(c.job, false)), strings.Split(c.want, "|")...)
			sim.Match(t, text(Latest(rows(c.job))), "!\x1b", "  7 ")
		})
	}
}

func text(sections ...Section) string { return Text(render.Style{}, sections...) }

func rows(jobs ...usage.Job) []*usage.Row {
	var listing usage.Listing
	for _, j := range jobs {
		for _, r := range j.Split() {
			listing.Add(r)
		}
	}
	return listing.Rows()
}

// large has eight busy GPUs on each node, with timelines.
func large(nodes int) usage.Job {
	j := job(slices.Repeat([]float64{0.9}, 8*nodes)...)
	j.Nodes, j.NodeList = nodes, fmt.Sprintf("c[1-%d]", nodes)
	for i := range j.GPUs {
		g, index := &j.GPUs[i], i%8
		g.Node, g.Device, g.Index, g.Timeline = fmt.Sprint("c", 1+i/8), fmt.Sprint("gpu", index), &index,
			slices.Repeat(usage.Timeline{g.Busy}, 30)
	}
	return j
}

func TestLargeJobFitsOnAScreen(t *testing.T) {
	for _, nodes := range []int{8, 512} {
		for want, use := range map[string]func(i int) float64{
			"LOWEST|90%|!differ": func(int) float64 { return 0.9 },
			"These differ|c3    5  gpu5|1 of|was idle: c3:gpu5": func(i int) float64 { return 0.9 * min(math.Abs(float64(i-21)), 1) },
			"c2    all 8|30%":                    func(i int) float64 { return 0.3 + 0.6*min(math.Abs(float64(i/8-1)), 1) },
			"Only the first|launcher|!--gpus":    func(i int) float64 { return 0.9 - 0.9*float64(min(i/8, 1)) },
			"these differ most|were idle|--gpus": func(i int) float64 { return 0.9 * float64(min(i%3, 1)) },
		} {
			j := large(nodes)
			for i, g := range j.GPUs {
				*g.Busy = use(i)
			}
			got := text(Job(j, false))
			sim.Match(t, got, strings.Split(want, "|")...)
			if lines := strings.Count(got, "\n"); lines > 24 || len(got) > 3000 {
				t.Errorf("%d lines:\n%s", lines, got)
			}
			if lines := strings.Count(text(Job(j, true)), " gpu7 "); lines != nodes {
				t.Errorf("all of %d nodes has %d lines for their last GPUs", nodes, lines)
			}
		}
	}
}

func TestArray(t *testing.T) {
	var tasks []usage.Job
	for i := range 500 {
		j := job(0.9)
		j.ID, j.Alias, j.Result, j.Faults = fmt.Sprint(100+i), fmt.Sprint("7_", i), "COMPLETED", []usage.Fault{}
		tasks = append(tasks, j)
	}
	sim.Match(t, text(Array("7", rows(tasks...))), "Array 7 of u1: 500 tasks", "Tasks: 500 COMPLETED.", "no GPU fault", "!differ")

	*tasks[3].GPUs[0].Busy = 0
	tasks[4].Result, *tasks[4].GPUs[0].MemoryPeak = "FAILED", 63<<30
	tasks[5].Faults = []usage.Fault{{Node: "c1", Event: "xid-79"}}
	got := text(Array("7", rows(tasks...)))
	sim.Match(t, got, "499 COMPLETED, 1 FAILED", "left GPUs idle: 7_3.", "ran out of it: 7_4.", "met a GPU fault: 7_5.", "  7_4 ",
		"!no GPU fault")
	if lines := strings.Count(got, "\n"); lines > 20 {
		t.Errorf("%d lines:\n%s", lines, got)
	}
}
