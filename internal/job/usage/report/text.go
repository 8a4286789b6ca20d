package report

import (
	"cmp"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/gresgen/gresgen/internal/job/usage"
	"github.com/gresgen/gresgen/internal/node/render"
	"github.com/gresgen/gresgen/internal/wording"
)

const (
	unknown = "unknown"
	minute  = "2006-01-02 15:04"
)

// Text returns a job's report.
func Text(j usage.Job, style render.Style) string {
	rows := [][]string{{"NODE", "GPU", "PCI", "TYPE", "MEAN USE", "PEAK MEMORY", "ENERGY"}}
	for _, g := range j.GPUs {
		rows = append(rows, []string{g.Node, g.Device, g.PCI, g.Type, bar(g.Busy), memory(g), energy(g.Joules)})
	}
	if total := usage.Sum(j.GPUs); len(j.GPUs) > 1 {
		rows = append(rows, []string{"all", " ", " ", " ", bar(total.Busy), " ", energy(total.Joules)})
	}
	text := style.Heading(wording.Printable(heading(j))) + render.Table(rows)
	for _, sentence := range append(advice(j), notes(j)...) {
		text += wording.Printable(sentence) + "\n"
	}
	return text
}

func heading(j usage.Job) string {
	who := "Job " + cmp.Or(j.Alias, j.ID)
	if j.ID == "" {
		who = "Command"
	}
	if j.Name != "" {
		who += " (" + j.Name + ")"
	}
	if j.User != "" {
		who += " of " + j.User
	}
	gpus := wording.Count(len(j.GPUs), "GPU")
	if j.State == usage.Running {
		return fmt.Sprintf("%s: running on %s, figures for its first %s", who, gpus, length(j))
	}
	return fmt.Sprintf("%s: %s for %s from %s", who, gpus, length(j), j.Start.Local().Format(minute))
}

// List returns a line for each job.
func List(jobs []usage.Job) string {
	rows := [][]string{{"JOB", "NAME", "STATE", "START", "TIME", "GPUS", "IDLE GPUS", "MEAN USE", "ENERGY"}}
	for _, j := range jobs {
		idle := unknown
		if j.Total.Busy != nil {
			idle = fmt.Sprint(len(where(j.GPUs, isIdle)))
		}
		rows = append(rows, []string{cmp.Or(j.Alias, j.ID), fmt.Sprintf("%.24s", j.Name), string(j.State), j.Start.Local().Format(minute),
			length(j), fmt.Sprint(len(j.GPUs)), idle, bar(j.Total.Busy), energy(j.Total.Joules)})
	}
	return render.Table(rows) + "`gresgen usage JOB` shows each GPU.\n"
}

// GroupsText returns a line for each group.
func GroupsText(by usage.By, groups []usage.Group) string {
	rows := [][]string{{strings.ToUpper(string(by)), "GPU-HOURS", "IDLE GPU-HOURS", "MEAN USE", "ENERGY", "NOT MEASURED"}}
	for _, g := range groups {
		idle, unmeasured := unknown, ""
		if g.IdleHours != nil {
			idle = hours(*g.IdleHours)
		}
		if missing := g.GPUHours - g.MeasuredHours; missing > g.GPUHours/20 {
			unmeasured = percent(missing / g.GPUHours)
		}
		rows = append(rows, []string{cmp.Or(g.Name, "(none)"), hours(g.GPUHours), idle, bar(g.Busy), energy(g.Joules), unmeasured})
	}
	return render.Table(rows)
}

func hours(value float64) string {
	if value < 10 {
		return fmt.Sprintf("%.2f", value)
	}
	return fmt.Sprintf("%.0f", value)
}

func percent(share float64) string { return fmt.Sprintf("%.0f%%", 100*share) }

func bar(busy *float64) string {
	const width = 10
	if busy == nil {
		return unknown
	}
	full := min(max(int(math.Round(*busy*width)), 0), width)
	return fmt.Sprintf("%s%s %4s", strings.Repeat("█", full), strings.Repeat("░", width-full), percent(*busy))
}

func memory(g usage.GPU) string {
	switch {
	case g.MemoryPeak == nil:
		return unknown
	case g.MemoryBytes == nil:
		return wording.Size(*g.MemoryPeak)
	}
	return wording.Size(*g.MemoryPeak) + " of " + wording.Size(*g.MemoryBytes)
}

func energy(joules *float64) string {
	switch {
	case joules == nil:
		return unknown
	case *joules < 3600:
		return fmt.Sprintf("%.0f J", *joules)
	case *joules < 3.6e6:
		return fmt.Sprintf("%.1f Wh", *joules/3600)
	}
	return fmt.Sprintf("%.1f kWh", *joules/3.6e6)
}

func length(j usage.Job) string {
	switch d := j.End.Sub(j.Start); {
	case d < time.Minute:
		return fmt.Sprintf("%.1f s", d.Seconds())
	case d < time.Hour:
		return fmt.Sprintf("%d min %d s", d/time.Minute, d%time.Minute/time.Second)
	default:
		return fmt.Sprintf("%d h %d min", d/time.Hour, d%time.Hour/time.Minute)
	}
}
