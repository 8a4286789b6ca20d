package archive

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gresgen/gresgen/internal/job/usage"
)

var (
	noon = time.Date(2026, 3, 14, 12, 0, 0, 0, time.UTC)
	me   = os.Geteuid()
)

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func newDir(t *testing.T) Dir {
	parent := t.TempDir()
	must(t, os.Chmod(parent, 0o755)) // whatever the umask
	return Dir(parent + "/usage")
}

// job lasts an hour, from some hours after noon.
func job(id, node string, state usage.State, hours time.Duration) usage.Record {
	start := noon.Add(hours * time.Hour)
	return usage.Record{Node: node, Job: usage.Job{ID: id, UID: me, User: "u1", State: state, Start: start, End: start.Add(time.Hour),
		Total: usage.Total{GPUSeconds: 3600}, GPUs: []usage.GPU{{Node: node, Seconds: 3600}}}}
}

func store(t *testing.T, d Dir, node string, records ...usage.Record) {
	t.Helper()
	_, err := d.Store(node, records)
	must(t, err)
}

// found describes some jobs, or without ids the last two, and then the warnings.
func found(t *testing.T, d Dir, ids ...string) string {
	t.Helper()
	var lines, warnings []string
	r := Reader{Dir: d, UID: me, Now: noon.Add(2 * time.Hour), Warn: func(err error) { warnings = append(warnings, err.Error()) }}
	find := r.Find
	if ids == nil {
		find = func([]string) ([]usage.Job, error) { return r.Latest(2) }
	}
	jobs, err := find(ids)
	must(t, err)
	for _, j := range jobs {
		lines = append(lines, fmt.Sprint(j.ID, " ", j.State, " ", len(j.GPUs)))
	}
	return strings.ReplaceAll(strings.Join(append(lines, warnings...), "; "), d.user(me)+"/", "")
}

func expect(t *testing.T, what, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("%s: %q, want %q", what, got, want)
	}
}

func files(d Dir) (paths []string) {
	_ = fs.WalkDir(os.DirFS(string(d)), ".", func(_ string, entry fs.DirEntry, _ error) error {
		if entry != nil && !entry.IsDir() && entry.Name()[0] != '.' {
			paths = append(paths, entry.Name())
		}
		return nil
	})
	return paths
}

func TestLifeOfAJob(t *testing.T) {
	d := newDir(t)
	store(t, d, "c1")
	if _, err := os.Stat(string(d)); err == nil {
		t.Error("a node without jobs has made the folder")
	}
	store(t, d, "c1", job("7", "c1", usage.Running, 0))
	store(t, d, "c2", job("7", "c2", usage.Running, 0), job("70", "c2", usage.Running, 0))
	expect(t, "running", found(t, d, "7"), "7 running 2")
	for range 2 { // as after a store whose success was not noted
		store(t, d, "c1", job("7", "c1", usage.Finished, 0))
	}
	expect(t, "ended on one node", found(t, d, "7"), "7 running 2")
	store(t, d, "c2", job("7", "c2", usage.Finished, 0))
	expect(t, "ended", found(t, d, "7"), "7 finished 2")
	expect(t, "forgotten by its node", found(t, d, "70"), "70 incomplete 1")
	expect(t, "the files", strings.Join(files(d), " "), "2026-03-14")

	silent := job("8", "c3", usage.Running, 0)
	silent.Due = noon.Add(90 * time.Minute)
	store(t, d, "c3", silent)
	expect(t, "on a node that has gone", found(t, d, "8"), "8 incomplete 1")
}

func TestFindAndSum(t *testing.T) {
	d := newDir(t)
	task, named := job("12", "c1", usage.Finished, -48), job("13", "c1", usage.Finished, -24)
	task.Alias, named.Name = "10_2", `x","id":"12","gpus":[]`
	store(t, d, "c1", task, named, job("12", "c1", usage.Finished, -100), job("14", "c1", usage.Running, 0))
	for ids, want := range map[string]string{
		"10": "12 finished 1", "10_2": "12 finished 1", "1 10_": "", "12": "12 finished 1; 12 finished 1",
		"13 14": "14 running 1; 13 finished 1",
	} {
		expect(t, ids, found(t, d, strings.Fields(ids)...), want)
	}
	expect(t, "the last two", found(t, d), "14 running 1; 13 finished 1")

	groups := usage.Groups{By: usage.ByUser, Since: noon.Add(-47*time.Hour - 30*time.Minute)}
	must(t, (&Reader{Dir: d, UID: me, Warn: func(err error) { t.Error(err) }}).Sum(&groups))
	expect(t, "GPU-hours", fmt.Sprint(groups.WorstFirst()[0].GPUHours), "2.5")
	if jobs, _ := (&Reader{Dir: d, UID: me + 1}).Find([]string{"12"}); len(jobs) > 0 {
		t.Error("another user finds the job")
	}
}

func TestDamagedFiles(t *testing.T) {
	const both = "2 finished 1; 1 finished 1"
	data, err := encode(job("1", "c1", usage.Finished, 0))
	must(t, err)
	good := string(data)
	for _, c := range []struct{ name, content, want string }{
		{"CRLF and blank lines", "\r\n" + strings.ReplaceAll(good, "\n", "\r\n\r\n"), both},
		{"a byte order mark", "\ufeff" + good, both},
		{"a torn line", good + good[:len(good)/2], both + "; 2026-03-14:2: a damaged record is ignored: unexpected end of JSON input"},
		{"a later version", strings.Replace(good, `"version":1`, `"version":2`, 1),
			"2 finished 1; 2026-03-14:1: a record of version 2 needs a later gresgen"},
		{"another user's line", strings.Replace(good, `"uid":`, `"uid":1`, 1),
			"2 finished 1; 2026-03-14:1: a line that is no record of this user is ignored"},
		{"a huge line", good + strings.Repeat("x", maxLineBytes),
			"1 finished 1; 2026-03-14:2: longer than the limit of 1 MiB; the rest of the file is ignored"},
	} {
		d := newDir(t)
		must(t, os.MkdirAll(d.user(me), 0o755), os.WriteFile(d.user(me)+"/2026-03-14", []byte(c.content), 0o600))
		store(t, d, "c1", job("2", "c1", usage.Finished, 1))
		expect(t, c.name, found(t, d, "1", "2"), c.want)
	}
}

func TestNodesStoreAtOnce(t *testing.T) {
	d := newDir(t)
	var nodes sync.WaitGroup
	for i := range 16 {
		node := fmt.Sprint("c", i)
		nodes.Go(func() {
			if _, err := d.Store(node, []usage.Record{job("7", node, usage.Finished, 0)}); err != nil {
				t.Error(err)
			}
		})
	}
	nodes.Wait()
	expect(t, "the job", found(t, d, "7"), "7 finished 16")
}

func TestNoPathThatAUserControls(t *testing.T) {
	for _, c := range []struct {
		name    string
		prepare func(d Dir, elsewhere string) error
		want    string
	}{
		{"a folder that all can write", func(d Dir, _ string) error { return os.Chmod(string(d), 0o777) }, "others can write"},
		{"a parent that a group can write", func(d Dir, _ string) error {
			return os.Chmod(filepath.Dir(string(d)), 0o775)
		}, "others can write"},
		{"a link for the user's folder", func(d Dir, to string) error { return os.Symlink(to, d.user(me)) }, "only root can write"},
		{"a link for the nodes' folder", func(d Dir, to string) error { return os.Symlink(to, string(d)+"/nodes") }, "only root can write"},
		{"a link for a day", func(d Dir, to string) error {
			return errors.Join(os.Mkdir(d.user(me), 0o755), os.Symlink(to+"/file", d.user(me)+"/2026-03-14"))
		}, "symbolic links"},
		{"a circle of links", func(d Dir, _ string) error {
			return errors.Join(os.Remove(string(d)), os.Symlink("usage", string(d)))
		}, "no folder"},
		{"a sticky folder", func(d Dir, _ string) error { return os.Chmod(string(d), 0o777|fs.ModeSticky) }, "<nil>"},
	} {
		d, elsewhere := newDir(t), t.TempDir()
		must(t, os.Mkdir(string(d), 0o755))
		must(t, c.prepare(d, elsewhere))
		stored, err := d.Store("c1", []usage.Record{job("7", "c1", usage.Finished, 0)})
		if !strings.Contains(fmt.Sprint(err), c.want) || (err == nil) != slices.Contains(stored, me) || files(Dir(elsewhere)) != nil {
			t.Errorf("%s: %v, stored for %v, and %q elsewhere", c.name, err, stored, files(Dir(elsewhere)))
		}
	}
	for _, node := range []string{"../c1", "", ".."} {
		if _, err := newDir(t).Store(node, []usage.Record{job("7", node, usage.Running, 0)}); err == nil {
			t.Errorf("%q passes for a node's name", node)
		}
	}
}

func TestPrune(t *testing.T) {
	const keep = 48 * time.Hour
	d := newDir(t)
	must(t, d.Prune(time.Now(), keep))
	store(t, d, "c1", job("1", "c1", usage.Finished, 0), job("2", "c1", usage.Finished, 24), job("3", "c1", usage.Running, 0))
	age := func(names ...string) {
		for _, name := range names {
			must(t, os.Chtimes(d.user(me)+"/"+name, time.Time{}, time.Now().Add(-2*keep)))
		}
	}
	must(t, os.WriteFile(d.user(me)+"/notes", nil, 0o600))
	age("2026-03-14", "running/c1", "notes")
	must(t, d.Prune(time.Now(), keep))
	expect(t, "after pruning", strings.Join(files(d), " "), "2026-03-15 notes c1 c1")
	age("2026-03-15")
	must(t, d.Prune(time.Now(), keep))
	expect(t, "the same day", strings.Join(files(d), " "), "2026-03-15 notes c1 c1")
	must(t, d.Prune(time.Now().Add(40*24*time.Hour), keep))
	expect(t, "weeks later", strings.Join(files(d), " "), "notes c1")
}
