package report

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/gresgen/gresgen/internal/job/usage"
	"github.com/gresgen/gresgen/internal/wording"
)

// Array sums up the runs of an array's tasks, the latest first, and lists the few that differ.
func Array(id string, tasks []*usage.Row) Section {
	total, words := usage.SumRows(tasks), tasks[0].Words()
	heading := "Array " + id
	if words.Name != "" {
		heading += " (" + words.Name + ")"
	}
	heading += fmt.Sprintf(" of %s: %s from %s, %s GPU-hours", words.User, wording.Count(len(tasks), "task"),
		tasks[len(tasks)-1].Start.Local().Format(minute), hours(total.GPUSeconds/3600))

	busy := spreadOf(tasks, func(t *usage.Row) *float64 { return t.Total.Busy })
	seconds := spreadOf(tasks, func(t *usage.Row) *float64 {
		own := t.End.Sub(t.Start).Seconds()
		return &own
	})
	joules := spreadOf(tasks, func(t *usage.Row) *float64 { return t.Total.Joules })
	rows := [][]string{{"EACH TASK", "LOWEST", "MEDIAN", "HIGHEST", "ALL"}}
	add := func(name string, s spread, format func(float64) string, all string) {
		if s.isKnown {
			rows = append(rows, []string{name, format(s.lowest), format(s.median), format(s.highest), all})
		}
	}
	add("mean use", busy, percent, bar(total.Busy))
	add("time", seconds, length, " ")
	add("energy", joules, func(value float64) string { return energy(&value) }, energy(total.Joules))

	s := Section{Heading: heading, Tables: []Table{{Rows: rows}}, Remarks: arrayRemarks(tasks)}
	if odd := oddTasks(tasks, busy, seconds); len(odd) > 0 {
		table := listTable(odd[:min(len(odd), mostOdd)], false)
		table.Caption = "These differ from the others"
		if len(odd) > mostOdd {
			table.Caption = fmt.Sprintf("Of %d tasks that differ from the others, these differ most", len(odd))
		}
		s.Tables = append(s.Tables, table)
	}
	s.Remarks = append(s.Remarks, "`gresgen usage "+tasks[0].Label()+"` shows one task, and --all each.")
	return s
}

func outcome(t *usage.Row) string { return cmp.Or(t.Words().Result, string(t.Words().State)) }

func oddTasks(tasks []*usage.Row, busy, seconds spread) (odd []*usage.Row) {
	outcomes := map[string]int{}
	for _, t := range tasks {
		outcomes[outcome(t)]++
	}
	distance := func(t *usage.Row) float64 {
		var d float64
		if t.Total.Busy != nil {
			d = math.Abs(*t.Total.Busy - busy.lowerMedian)
		}
		if own := t.End.Sub(t.Start).Seconds(); own > 3*seconds.median+60 {
			d = max(d, oddFrom)
		}
		isUsual := slices.Contains([]string{"COMPLETED", "running", "finished"}, outcome(t))
		if !isUsual && outcomes[outcome(t)] < len(tasks)/2 {
			d++
		}
		return d + 2*float64(min(t.Faults, 1))
	}
	for _, t := range tasks {
		if distance(t) >= oddFrom {
			odd = append(odd, t)
		}
	}
	slices.SortStableFunc(odd, func(a, b *usage.Row) int { return cmp.Compare(distance(b), distance(a)) })
	return odd
}

func arrayRemarks(tasks []*usage.Row) (sentences []string) {
	outcomes := map[string]int{}
	var idle, full, faulty []string
	isAllClear := true
	for _, t := range slices.Backward(tasks) {
		outcomes[outcome(t)]++
		if t.IdleGPUs > 0 {
			idle = append(idle, t.Label())
		}
		if t.IsMemoryFull && t.Words().Result == "FAILED" {
			full = append(full, t.Label())
		}
		if t.Faults > 0 {
			faulty = append(faulty, t.Label())
		}
		isAllClear = isAllClear && t.IsLogRead && t.Words().State == usage.Finished && t.NodesWithRecords >= t.Nodes
	}
	var counts []string
	for _, name := range slices.Sorted(maps.Keys(outcomes)) {
		counts = append(counts, fmt.Sprint(outcomes[name], " ", name))
	}
	sentences = append(sentences, "Tasks: "+strings.Join(counts, ", ")+".")
	add := func(labels []string, what string) {
		if labels != nil {
			sentences = append(sentences, wording.Count(len(labels), "task")+" "+what+": "+wording.List(labels)+".")
		}
	}
	add(idle, "left GPUs idle")
	add(full, "failed with a GPU's memory nearly full, and probably ran out of it")
	add(faulty, "met a GPU fault")
	if faulty == nil && isAllClear {
		sentences = append(sentences, "The kernel logged no GPU fault during these tasks.")
	}
	return sentences
}

// ArrayMap has a row for each GPU of some tasks, each from its own start to its own end.
func ArrayMap(tasks []usage.Job) *HeatMap {
	m := &HeatMap{From: "each task's start", To: "its end"}
	for _, j := range slices.Backward(tasks) {
		for _, g := range j.GPUs {
			m.Labels, m.Timelines = append(m.Labels, j.Label()), append(m.Timelines, g.Timeline)
		}
	}
	return m
}
