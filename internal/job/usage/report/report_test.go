package report

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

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
		{"two nodes", job(0.9, 0), func(j *usage.Job) { j.GPUs[1].Node = "c2" }, "was idle: c2:gpu1|--gpus=1"},
		{"a slice would do", job(0.2), nil, "A slice of a GPU|at most 20% use and 8.0 GiB"},
		{"a slice lacks the memory", job(0.2), func(j *usage.Job) { *j.GPUs[0].MemoryPeak = 40 << 30 }, "!slice|waited"},
		{"a shard already", job(0.2), func(j *usage.Job) { j.GPUs[0].Covers = []usage.Cover{usage.Shared} }, "!slice|Note: shared with"},
		{"an instance already", job(-1, 0.9), func(j *usage.Job) { j.GPUs[0].Covers = []usage.Cover{usage.MIG} }, "Note on gpu0: a MIG"},
		{"a clean log", job(0.9), func(j *usage.Job) { j.Faults = []usage.Fault{} }, "no GPU fault"},
		{"a fault", job(0.9), func(j *usage.Job) {
			j.Faults = []usage.Fault{{Node: "c1", PCI: "0000:14:00.0", Meaning: "fell off the bus", Cause: usage.Hardware}}
		}, "0000:14:00.0 on c1: fell off the bus.|not of your program|!no GPU fault"},
		{"incomplete", job(0.9), func(j *usage.Job) { j.State, j.IncompleteBecause, j.Faults = usage.Incomplete, "why", []usage.Fault{} },
			"incomplete: why.|!no GPU fault"},
		{"a name stays text", job(0.9), func(j *usage.Job) { j.Name, j.GPUs[0].Type = "a\x1b[2J\nb", "\x1b[2J" }, "!\x1b|!\nb"},
	} {
		t.Run(c.name, func(t *testing.T) {
			if c.change != nil {
				c.change(&c.job)
			}
			sim.Match(t, Text(c.job, render.Style{}), strings.Split(c.want, "|")...)
			sim.Match(t, List([]usage.Job{c.job}), "!\x1b", "  7 ")
		})
	}
}

func TestCSV(t *testing.T) {
	for name, want := range map[string]string{
		"train": "train", `a,"b"`: `"a,""b"""`, "=cmd()": "'=cmd()", "-1": "'-1", "+1": "'+1",
		" @x": "' @x", //nolint:gocritic // A spreadsheet skips the space.
	} {
		j := job(-1)
		j.Name = name
		_, got, _ := strings.Cut(CSV([]usage.Job{j}), "\n")
		want = "7,,u1,," + want + ",finished,2026-03-14T12:00:00Z,2026-03-14T12:01:30Z,c1,,gpu0,,90,0,,,,,\n"
		if got != want {
			t.Errorf("got  %swant %s", got, want)
		}
	}
	sim.Match(t, GroupsCSV(usage.ByUser, []usage.Group{{Name: "=x", GPUHours: 2}}), "user,gpu_hours,", "\n'=x,2,0,,,\n")
}

func TestReadJSON(t *testing.T) {
	jobs, path := []usage.Job{job(0.5, -1)}, t.TempDir()+"/usage.json"
	good := string(JSON(jobs))
	sim.Match(t, good, `"busy":null,"memory_peak_bytes":null,"memory_bytes":null,"energy_joules":null`)
	for content, want := range map[string]string{
		good: "<nil>", "\ufeff\r\n" + good + "\r\n": "<nil>", "\n\n" + good[:50]: "usage.json:3: unexpected end", "": "usage.json:1: ",
		`{"format":"gresgen-usage","version":"1"}`:                      "usage.json:1: version cannot be a string",
		`{"format":"gresgen-node"}`:                                     "not the JSON of `gresgen usage`",
		strings.Replace(good, `"version":1`, `"version":2`, 1):          "version 2 needs",
		"\n" + strings.Replace(good, `"busy":0.5`, `"busy":"a lot"`, 1): "usage.json:2: jobs.total.busy cannot be a string",
	} {
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		got, err := ReadJSON(path)
		sim.Match(t, fmt.Sprint(err), want)
		if diff := cmp.Diff(jobs, got); err == nil && diff != "" {
			t.Error(diff)
		}
	}
}
