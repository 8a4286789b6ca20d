package lookup

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/gresgen/gresgen/internal/job/usage"
	"github.com/gresgen/gresgen/internal/job/usage/archive"
	"github.com/gresgen/gresgen/internal/slurm/jobenv"
	"github.com/gresgen/gresgen/tests/sim"
)

var now = time.Now().Truncate(time.Second)

// run held a GPU for some hours, until some hours ago.
func run(id string, hours, ago int) usage.Record {
	end, busy := now.Add(-time.Duration(ago)*time.Hour), 0.5
	r := usage.Record{Node: "c1", Opened: end.Add(-time.Duration(hours) * time.Hour)}
	r.Job = usage.Job{ID: id, UID: os.Geteuid(), User: "ann", Account: "physics", Cluster: "a", Partition: "gpu", Nodes: 1,
		State: usage.Finished, Start: r.Opened, End: end,
		GPUs: []usage.GPU{{Node: "c1", Device: "gpu", Busy: &busy, Seconds: 3600 * float64(hours), MeasuredSeconds: 3600 * float64(hours)}}}
	r.Total = usage.Sum(r.GPUs)
	return r
}

func stored(t *testing.T, ended, running []usage.Record) archive.Dir {
	dir := archive.Dir(sim.TempDir(t))
	store, err := dir.Open()
	if err == nil {
		defer store.Close()
		err = errors.Join(store.Prepare(), store.Add(ended), store.SetRunning(archive.Node{Cluster: "a", Name: "c1"}, nil, running))
	}
	if err != nil {
		t.Fatal(err)
	}
	return dir
}

func TestAsk(t *testing.T) {
	ended := []usage.Record{run("1", 10, 48), run("2", 4, 0), run("2", 1, 6)}
	ended[1].Account, ended[2].Cluster = "biology", "b"
	for task := range 5 {
		ended = append(ended, run(fmt.Sprint(10+task), 1, 300))
		ended[len(ended)-1].Alias = fmt.Sprint("10_", task)
	}
	running := []usage.Record{run("20", 3, 0), run("21", 3, 0), run("22", 3, 0)}
	for i := range running {
		running[i].State = usage.Running
	}
	running[0].GPUs[0].IdleFor, running[1].GPUs[0].SpinningFor = 600, 7200
	dir := stored(t, ended, running)

	ids := func(text string) archive.Query {
		parsed, _ := usage.ParseIDs(text)
		return archive.Query{IDs: parsed}
	}
	back := func(since, until time.Duration) archive.Query {
		return archive.Query{Period: usage.Period{Since: now.Add(-since), Until: now.Add(-until)}}
	}
	for _, c := range []struct {
		name string
		Question
		want string
	}{
		{"one id on two clusters", Question{Query: ids("2")}, ", on a\n|, on b\n"},
		{"an array", Question{Query: ids("10")}, "Array 10 of ann: 5 tasks|!Job 10_"},
		{"all of its tasks", Question{Query: ids("10"), All: true}, "Job 10_0|Job 10_4|!Array"},
		{"two of them", Question{Query: ids("10_[1-2]")}, "Job 10_1|Job 10_2|!10_3"},
		{"the last jobs", Question{}, "  22 |  10_4 "},
		{"the job that it runs in", Question{Env: func(name string) (string, bool) { return sim.Variables("SLURM_JOB_ID=21")[name], true }},
			"Job 21 of ann: running|!Job 20"},
		{"the running ones", Question{Query: archive.Query{OnlyRunning: true}}, "3 running|SPINNING FOR\n  21 "},
		{"those that stand still", Question{Query: archive.Query{OnlyRunning: true}, StalledFor: time.Hour}, "1 running|  21 |!  20 "},
		{"a job across an edge", Question{Query: back(50*time.Hour, 24*time.Hour)}, "1 GPU job from|within the period: 2.00 GPU-hours"},
		{"an account", Question{Query: archive.Query{Accounts: []string{"biology"}}}, "1 GPU job from|4.00 GPU-hours"},
		{"the week", Question{By: []usage.By{usage.ByCluster}}, "6 GPU jobs|  a        23 |  b        1.00|!reaches back"},
		{"before the oldest", Question{Query: back(999*time.Hour, 0)}, "11 GPU jobs|reaches back before the oldest"},
		{"a minute for a month", Question{Query: back(20*time.Hour+time.Minute, 20*time.Hour)}, "No GPU job|For a month, write 30d"},
	} {
		t.Run(c.name, func(t *testing.T) {
			c.Dir, c.Now, c.Format = dir, now, "text"
			if c.Env == nil {
				c.Env = jobenv.NoVariables
			}
			answer, err := Ask(c.Question)
			var text strings.Builder
			if err := errors.Join(err, answer.NotFound, answer.Write(&text)); err != nil {
				t.Fatal(err)
			}
			sim.Match(t, text.String(), strings.Split(c.want, "|")...)
		})
	}
}

func TestAPartialAnswerSaysSoInEveryFormat(t *testing.T) {
	dir := stored(t, []usage.Record{run("1", 1, 0)}, nil)
	files, _ := filepath.Glob(string(dir) + "/site/2*")
	if err := os.WriteFile(files[0]+"X", make([]byte, 100), 0o644); err != nil {
		t.Fatal(err)
	}
	for format, want := range map[string]string{"text": "partial", "html": "partial", "csv": "may be partial", "json": `"partial":["`} {
		answer, err := Ask(Question{By: []usage.By{usage.ByUser}, Dir: dir, Now: now, Format: format, Env: jobenv.NoVariables})
		var text strings.Builder
		if err := errors.Join(err, answer.Write(&text)); err != nil {
			t.Fatal(err)
		}
		sim.Match(t, text.String(), "ann", want)
		sim.Match(t, fmt.Sprint(answer.Warnings()), files[0]+"X")
	}
}
