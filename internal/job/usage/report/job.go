package report

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/gresgen/gresgen/internal/job/usage"
	"github.com/gresgen/gresgen/internal/wording"
)

const (
	// A job with more than mostListed GPUs is summed up, with at most mostOdd lines for those that differ.
	mostListed, mostOdd = 8, 6
	// oddFrom is how far from the median a mean use is that differs.
	oddFrom = 0.15
)

// Job returns a job's report. With all, it has a line for each GPU, however many there are.
func Job(j usage.Job, all bool) Section {
	s := Section{Heading: heading(j), Map: heatMap(j), Remarks: remarks(j)}
	if len(j.GPUs) <= mostListed || all {
		s.Tables = gpuTables(j)
		return s
	}
	s.Tables = []Table{spreadTable(j.GPUs)}
	if timeline := meanTimeline(j.GPUs); len(timeline) > 1 {
		s.Tables = append(s.Tables, Table{Rows: [][]string{{overTime(j)}, {sparkline(timeline)}}, TextOnly: true})
	}
	if odd := oddTable(j); len(odd.Rows) > 1 {
		s.Tables = append(s.Tables, odd)
	}
	s.Remarks = append(s.Remarks, "--all shows each GPU.")
	return s
}

func heading(j usage.Job) string {
	who := "Job " + j.Label()
	if j.ID == "" {
		who = "Command"
	}
	if j.Name != "" {
		who += " (" + j.Name + ")"
	}
	if j.User != "" {
		who += " of " + j.User
	}
	gpus, ran := wording.Count(len(j.GPUs), "GPU"), length(j.End.Sub(j.Start).Seconds()-j.SuspendedSeconds)
	if nodes := len(j.NodesWithRecords()); nodes > 1 {
		gpus += fmt.Sprintf(" of %d nodes", nodes)
	}
	if j.State == usage.Running {
		return fmt.Sprintf("%s: running on %s, figures for its first %s", who, gpus, ran)
	}
	text := fmt.Sprintf("%s: %s for %s from %s", who, gpus, ran, j.Start.Local().Format(minute))
	if j.Partition != "" {
		text += " in " + j.Partition
	}
	if j.Result != "" {
		text += ", " + j.Result
	}
	return text
}

func number(g usage.GPU) string {
	if g.Index == nil {
		return ""
	}
	return strconv.Itoa(*g.Index)
}

func overTime(j usage.Job) string { return "USE FROM " + clock(j.Start, j) + " TO " + clock(j.End, j) }

func gpuTables(j usage.Job) []Table {
	first := [][]string{{"NODE", "#", "GPU", "PCI", "TYPE", "MEAN USE", "PEAK MEMORY", "ENERGY"}}
	timelines := [][]string{{"NODE", "#", "GPU", overTime(j)}}
	counters := [][]string{{"NODE", "#", "GPU", "MEMORY TRAFFIC", "TENSOR", "AT POWER LIMIT", "AT HEAT LIMIT", "SPINNING"}}
	parts, hasCounters := mostParts(j.GPUs), false
	for _, g := range j.GPUs {
		name := []string{g.Node, number(g), g.Device}
		first = append(first, slices.Concat(name, []string{g.PCI, g.Type, bar(g.Busy), memory(g), energy(g.Joules)}))
		if g.Index != nil {
			name[2] = ""
		}
		shares := []string{share(g.MemoryBandwidth), share(g.Tensor), share(g.PowerLimited), share(g.HeatLimited), share(g.Spinning)}
		timelines = append(timelines, slices.Concat(name, []string{sparkline(stretched(g.Timeline, parts))}))
		counters = append(counters, slices.Concat(name, shares))
		hasCounters = hasCounters || cmp.Or(shares...) != ""
	}
	if total := usage.Sum(j.GPUs); len(j.GPUs) > 1 {
		first = append(first, []string{"all", " ", " ", " ", " ", bar(total.Busy), " ", energy(total.Joules)})
	}
	tables := []Table{{Rows: first}}
	for i := 0; i < len(counters) && parts > 1; i++ { // Text has the two side by side, and HTML draws the timelines.
		timelines[i] = append(timelines[i], counters[i][3:]...)
	}
	if parts > 1 {
		tables = append(tables, Table{Rows: timelines, TextOnly: true})
	}
	if hasCounters {
		tables = append(tables, Table{Rows: counters, HTMLOnly: parts > 1})
	}
	return tables
}

func spreadTable(gpus []usage.GPU) Table {
	total := usage.Sum(gpus)
	rows := [][]string{{"EACH GPU", "LOWEST", "MEDIAN", "HIGHEST", "ALL"}}
	add := func(name string, figure func(usage.GPU) *float64, format func(float64) string, all string) {
		if s := spreadOf(gpus, figure); s.isKnown && (s.highest > 0 || all != " ") {
			rows = append(rows, []string{name, format(s.lowest), format(s.median), format(s.highest), all})
		} else if all != " " {
			rows = append(rows, []string{name, " ", " ", " ", unknown})
		}
	}
	add("mean use", busyOf, percent, bar(total.Busy))
	add("peak memory", peakOf, func(bytes float64) string { return wording.Size(int(bytes)) }, " ")
	add("energy", joulesOf, func(joules float64) string { return energy(&joules) }, energy(total.Joules))
	add("memory traffic", bandwidthOf, percent, " ")
	add("tensor", tensorOf, percent, " ")
	add("at power limit", powerOf, percent, " ")
	add("at heat limit", heatOf, percent, " ")
	add("spinning", spinningOf, percent, " ")
	return Table{Rows: rows}
}

// oddTable lists the GPUs that differ from the others, the most different first. A node all of whose GPUs do has one line.
func oddTable(j usage.Job) Table {
	usual, heat := spreadOf(j.GPUs, busyOf), spreadOf(j.GPUs, heatOf)
	distance := func(g usage.GPU) float64 {
		if g.Busy == nil && usual.isKnown {
			return oddFrom
		}
		hotter := valueOf(g.HeatLimited) - heat.lowerMedian
		return max(math.Abs(valueOf(g.Busy)-usual.lowerMedian), hotter*oddFrom/usage.HotFrom)
	}
	var odd [][]usage.GPU
	for _, part := range j.Split() {
		own := where(part.GPUs, func(g usage.GPU) bool { return distance(g) >= oddFrom })
		if len(own) == len(part.GPUs) {
			odd = append(odd, own)
		} else {
			odd = slices.AppendSeq(odd, slices.Chunk(own, 1))
		}
	}
	slices.SortStableFunc(odd, func(a, b []usage.GPU) int { return cmp.Compare(distance(b[0]), distance(a[0])) })
	header := []string{"NODE", "#", "GPU", "MEAN USE", "OVER TIME", "AT HEAT LIMIT"}
	table := Table{Caption: "These differ from the others", Rows: [][]string{header}}
	if len(odd) > mostOdd {
		table.Caption = fmt.Sprintf("Of %d GPUs that differ from the others, these differ most", len(slices.Concat(odd...)))
	}
	for _, gpus := range odd[:min(len(odd), mostOdd)] {
		index, name, hottest := number(gpus[0]), gpus[0].Device, ""
		if len(gpus) > 1 {
			index, name = "", fmt.Sprint("all ", len(gpus))
		}
		if own := spreadOf(gpus, heatOf); own.highest > 0 {
			hottest = percent(own.highest)
		}
		row := []string{gpus[0].Node, index, name, bar(usage.Sum(gpus).Busy), sparkline(meanTimeline(gpus)), hottest}
		table.Rows = append(table.Rows, row)
	}
	return table
}

func heatMap(j usage.Job) *HeatMap {
	if mostParts(j.GPUs) == 0 {
		return nil
	}
	m := &HeatMap{From: j.Start.Local().Format(minute), To: clock(j.End, j)}
	for _, g := range j.GPUs {
		label := g.Node + " " + g.Device
		if g.Index != nil {
			label = g.Node + " #" + number(g)
		}
		m.Labels, m.Timelines = append(m.Labels, label), append(m.Timelines, g.Timeline)
	}
	return m
}
