package report

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gresgen/gresgen/internal/job/usage"
	"github.com/gresgen/gresgen/internal/wording"
)

// listTable has a line for each run. It names clusters only if there are several.
func listTable(rows []*usage.Row, withOwner bool) Table {
	table := [][]string{
		{"CLUSTER", "JOB", "USER", "PARTITION", "NAME", "STATE", "START", "TIME", "GPUS", "IDLE GPUS", "MEAN USE", "ENERGY"},
	}
	severalClusters := slices.ContainsFunc(rows, func(r *usage.Row) bool { return r.Words().Cluster != rows[0].Words().Cluster })
	for _, r := range rows {
		w, idle := r.Words(), unknown
		if r.Total.Busy != nil {
			idle = fmt.Sprint(r.IdleGPUs)
		}
		if !severalClusters {
			w.Cluster = ""
		}
		if !withOwner {
			w.User, w.Partition = "", ""
		}
		table = append(table, []string{w.Cluster, r.Label(), w.User, w.Partition, fmt.Sprintf("%.24s", w.Name), outcome(r),
			r.Start.Local().Format(minute), length(r.End.Sub(r.Start).Seconds()), fmt.Sprint(r.GPUs), idle, bar(r.Total.Busy),
			energy(r.Total.Joules)})
	}
	return Table{Rows: table}
}

const howToSeeMore = "`gresgen usage JOB` shows each GPU."

// Latest lists a user's last jobs.
func Latest(rows []*usage.Row) Section {
	return Section{Tables: []Table{listTable(rows, false)}, Remarks: []string{howToSeeMore}}
}

func periodHeading(p usage.Period, jobs int) string {
	format := func(t time.Time) string { return strings.TrimSuffix(t.Local().Format(time.DateTime), ":00") }
	count := wording.Count(jobs, "GPU job")
	if jobs == 0 {
		count = "No GPU job is on record"
	}
	return fmt.Sprintf("%s from %s to %s", count, format(p.Since), format(p.Until))
}

// List has a line for each run of a period.
func List(p usage.Period, rows []*usage.Row) Section {
	s := Section{Heading: periodHeading(p, len(rows))}
	if len(rows) > 0 {
		total := usage.SumRows(rows)
		s.Tables = []Table{listTable(rows, true)}
		s.Remarks = []string{fmt.Sprintf("In total, within the period: %s GPU-hours, with a mean use of %s and %s of energy.",
			hours(total.GPUSeconds/3600), cmp.Or(share(total.Busy), unknown), energy(total.Joules)), howToSeeMore}
	}
	return s
}

// Groups has a line for each group, and their total.
func Groups(p usage.Period, by []usage.By, groups []usage.Group, total usage.Group) Section {
	s := Section{Heading: periodHeading(p, total.Jobs)}
	if len(groups) == 0 {
		return s
	}
	var names []string
	for _, name := range by {
		names = append(names, strings.ToUpper(string(name)))
	}
	rows := [][]string{append(names, "GPU-HOURS", "IDLE GPU-HOURS", "MEAN USE", "ENERGY", "JOBS", "NOT MEASURED")}
	total.Keys = slices.Repeat([]string{" "}, len(by))
	total.Keys[0] = total.Name
	for _, g := range append(slices.Clip(groups), total) {
		var row []string
		for _, key := range g.Keys {
			row = append(row, cmp.Or(key, "(none)"))
		}
		idle, unmeasured := unknown, ""
		if g.IdleHours != nil {
			idle = hours(*g.IdleHours)
		}
		if missing := g.GPUHours - g.MeasuredHours; missing > g.GPUHours/20 {
			unmeasured = percent(missing / g.GPUHours)
		}
		rows = append(rows, append(row, hours(g.GPUHours), idle, bar(g.Busy), energy(g.Joules), strconv.Itoa(g.Jobs), unmeasured))
	}
	s.Tables = []Table{{Rows: rows}}
	return s
}

// Running has a line for each job that runs now, in the order given.
func Running(jobs []usage.Job) Section {
	s := Section{Heading: wording.Count(len(jobs), "running GPU job")}
	rows := [][]string{{"CLUSTER", "JOB", "USER", "ACCOUNT", "NAME", "TIME", "GPUS", "IDLE GPUS", "MEAN USE", "IDLE FOR", "SPINNING FOR"}}
	stretch := func(seconds float64) string {
		if seconds == 0 {
			return "-"
		}
		return length(seconds)
	}
	severalClusters := slices.ContainsFunc(jobs, func(j usage.Job) bool { return j.Cluster != jobs[0].Cluster })
	for _, j := range jobs {
		if !severalClusters {
			j.Cluster = ""
		}
		rows = append(rows, []string{j.Cluster, j.Label(), j.User, j.Account, fmt.Sprintf("%.24s", j.Name),
			length(j.End.Sub(j.Start).Seconds()),
			fmt.Sprint(len(j.GPUs)), fmt.Sprint(len(where(j.GPUs, usage.GPU.IsIdle))), bar(j.Total.Busy), stretch(j.IdleFor),
			stretch(j.SpinningFor)})
	}
	if len(jobs) > 0 {
		s.Tables = []Table{{Rows: rows}}
	}
	return s
}
