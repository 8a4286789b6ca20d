package wrap

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gresgen/gresgen/internal/job/usage"
	"github.com/gresgen/gresgen/internal/job/usage/report"
)

// part reads "ID.STEP@NODE/NODES START-END", with times in minutes. An id such as 7_2 is a task of an array.
func part(text string) usage.Record {
	f := strings.Split(strings.NewReplacer(".", " ", "@", " ", "/", " ", "-", " ").Replace(text), " ")
	number := func(i int) int { n, _ := strconv.Atoi(f[i]); return n }
	minute := func(i int) time.Time { return time.Date(2026, 1, 1, 0, number(i), 0, 0, time.UTC) }
	job := usage.Job{ID: f[0], Step: f[1], Nodes: number(3), State: usage.Finished, Start: minute(4), End: minute(5),
		GPUs: []usage.GPU{{Node: f[2]}}}
	if strings.Contains(job.ID, "_") {
		job.ID, job.Alias = strings.ReplaceAll(job.ID, "_", "0"), job.ID
	}
	return usage.Record{Node: f[2], Job: job}
}

func reportsIn(t *testing.T, path string) string {
	t.Helper()
	jobs, err := report.ReadJSON(path)
	must(t, err)
	var texts []string
	for _, job := range jobs {
		text := job.ID + "." + job.Step
		for _, g := range job.GPUs {
			text += "@" + g.Node
		}
		texts = append(texts, text)
	}
	return strings.Join(texts, " ")
}

func TestWhoSharesAnOutput(t *testing.T) {
	for name, c := range map[string]struct{ writers, want, notice string }{
		"nodes":                      {"7.0@c2/2 0-5, 7.0@c1/2 0-5", "7.0@c1@c2", ""},
		"steps in turn":              {"7.0@c1/1 0-5, 7.1@c1/1 6-9", "7.1@c1 7.0@c1", ""},
		"steps on two nodes":         {"7.0@c1/2 0-5, 7.1@c2/2 1-5, 7.0@c2/2 0-5, 7.1@c1/2 1-5", "7.1@c1@c2 7.0@c1@c2", ""},
		"commands of a script":       {"7.@c1/1 0-5, 7.@c1/1 5-9", "7.@c1 7.@c1", ""},
		"ranks that could not meet":  {"7.0@c1/2 0-5, 7.0@c1/2 0-5, 7.0@c2/2 0-5", "7.0@c1@c2 7.0@c1", ""},
		"tasks of an array":          {"7_1.0@c1/1 0-5, 7_2.0@c1/1 6-9", "702.0@c1 701.0@c1", ""},
		"jobs at one time":           {"7.0@c1/1 0-1, 7.1@c1/1 2-5, 8.0@c2/1 3-9", "8.0@c2 7.1@c1 7.0@c1", ""},
		"a later job":                {"7.0@c1/1 0-1, 7.1@c1/1 2-5, 8.0@c1/1 6-9", "8.0@c1", "replaced 2 earlier reports"},
		"at one time, without Slurm": {".@c1/0 0-5, .@c2/0 1-5", ".@c2 .@c1", ""},
		"later, without Slurm":       {".@c1/0 0-5, .@c1/0 6-9", ".@c1", "replaced 1 earlier report "},
	} {
		path, notices := t.TempDir()+"/usage.json", ""
		for writer := range strings.SplitSeq(c.writers, ", ") {
			notice, err := WriteOutput(path, part(writer))
			must(t, err)
			notices += notice
		}
		if got := reportsIn(t, path); got != c.want || !strings.Contains(notices, c.notice) || c.notice == "" && notices != "" {
			t.Errorf("%s: %q with %q, want %q with %q", name, got, notices, c.want, c.notice)
		}
	}
}

func TestAnOutputThatHoldsSomethingElse(t *testing.T) {
	for content, want := range map[string]string{"": "", "notes": "held something else"} {
		path := t.TempDir() + "/usage.json"
		must(t, os.WriteFile(path, []byte(content), 0o600))
		notice, err := WriteOutput(path, part("7.0@c1/1 0-5"))
		must(t, err)
		if !strings.Contains(notice, want) || want == "" && notice != "" {
			t.Errorf("after %q: the notice %q, want %q", content, notice, want)
		}
		if info, _ := os.Stat(path); reportsIn(t, path) != "7.0@c1" || info.Mode() != 0o600 {
			t.Errorf("after %q: %s, with mode %v", content, reportsIn(t, path), info.Mode())
		}
	}
}

// All the waiters find the lock stale at once, and its holder then turns out to be alive.
func TestASlowWriterLosesNoReport(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		path, delay := dir+"/usage.json", 3*staleAfter
		var nodes sync.WaitGroup
		nodes.Go(func() {
			must(t, rewrite(path, func() ([]byte, error) {
				jobs, _, err := addToFile(path, part("7.0@c0/9 0-5"))
				time.Sleep(delay)
				delay = 0
				return report.JSON(jobs), err
			}))
		})
		synctest.Wait()
		for i := 1; i < 9; i++ {
			nodes.Go(func() {
				if notice, err := WriteOutput(path, part(fmt.Sprintf("7.0@c%d/9 0-5", i))); err != nil || notice != "" {
					t.Error(notice, err)
				}
			})
		}
		nodes.Wait()
		if left, _ := os.ReadDir(dir); reportsIn(t, path) != "7.0@c0@c1@c2@c3@c4@c5@c6@c7@c8" || len(left) != 1 {
			t.Errorf("%s, and the files %v", reportsIn(t, path), left)
		}
	})
}

func TestALockThatStaysSendsTheReportElsewhere(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		must(t, os.MkdirAll(dir+"/.usage.json.gresgen-lock/not/empty", 0o700))
		notice, err := WriteOutput(dir+"/usage.json", part("7.0@c1/1 0-5"))
		must(t, err)
		found, _ := filepath.Glob(dir + "/usage.json*")
		if len(found) != 1 || reportsIn(t, found[0]) != "7.0@c1" || !strings.Contains(notice, "the report is in "+found[0]) {
			t.Errorf("%v, with %q", found, notice)
		}
	})
}
