package archive

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gresgen/gresgen/internal/job/usage"
	"github.com/gresgen/gresgen/tests/sim"
)

var now = time.Now().UTC().Truncate(time.Millisecond)

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// record is of an hour that has ended some days ago.
func record(id, daysAgo int) usage.Record {
	end := now.AddDate(0, 0, -daysAgo)
	return usage.Record{Node: "c1", Opened: end.Add(-time.Hour), Job: usage.Job{
		Cluster: "lab", ID: fmt.Sprint(id), UID: os.Geteuid(), User: "ann", State: usage.Finished, Start: end.Add(-time.Hour), End: end,
		Total: usage.Total{GPUSeconds: 3600}, GPUs: []usage.GPU{{Node: "c1", Device: "gpu", Seconds: 3600}},
	}}
}

type site struct {
	*Store
	t   *testing.T
	dir Dir
}

func newSite(t *testing.T) site {
	dir := Dir(sim.TempDir(t) + "/usage")
	must(t, dir.Make())
	return openSite(t, dir)
}

func openSite(t *testing.T, dir Dir) site {
	store, err := dir.Open()
	must(t, err)
	t.Cleanup(store.Close)
	must(t, store.Prepare())
	return site{store, t, dir}
}

func (s site) add(records ...usage.Record) { must(s.t, s.Add(records)) }

// addOld stores a record as gresgen 0.3 did.
func (s site) addOld(name string, r usage.Record) {
	r.Cluster, r.Opened = "", time.Time{}
	members, _ := json.Marshal(r)
	path := fmt.Sprint(s.dir, "/", r.UID, "/", cmp.Or(name, dayOf(r.End)))
	before, _ := os.ReadFile(path)
	must(s.t, os.MkdirAll(filepath.Dir(path), 0o755),
		os.WriteFile(path, fmt.Appendf(before, `{"format":"gresgen-usage-record","version":1,%s`+"\n", members[1:]), 0o600),
		os.Chtimes(path, r.End, r.End))
}

func (s site) files() []string {
	files, _ := filepath.Glob(string(s.dir) + "/site/2*")
	return files
}

// find returns the ids and states of the records that a query selects, and then the damage.
func (s site) find(q Query) string {
	reader := Reader{Dir: s.dir, Now: now}
	var found []string
	must(s.t, reader.Records(q, func(r usage.Record) { found = append(found, strings.TrimSuffix(r.ID+" "+string(r.State), " finished")) }))
	slices.Sort(found)
	summaries := 0
	must(s.t, reader.Summaries(q, func(usage.Summary) { summaries++ }))
	if summaries != len(found) && !q.OnlyRunning {
		s.t.Errorf("%d summaries of %q", summaries, found)
	}
	for _, damage := range reader.Damage {
		_, cause, _ := strings.Cut(damage, ":")
		found = append(found, cmp.Or(cause, filepath.Base(damage)))
	}
	return strings.Join(found, ", ")
}

func (s site) expect(what string, q Query, want string) {
	s.t.Helper()
	if got := s.find(q); got != want {
		s.t.Errorf("%s: %q, want %q", what, got, want)
	}
}

func TestLifeOfAJob(t *testing.T) {
	s, node, ended := newSite(t), Node{"lab", "c1"}, record(7, 0)
	running := ended
	running.State = usage.Running
	must(t, s.SetRunning(node, nil, []usage.Record{running}))
	s.expect("running", Query{OnlyRunning: true}, "7 running")

	running.StaleAfter = now.Add(-time.Second)
	must(t, s.SetRunning(node, nil, []usage.Record{running}))
	s.expect("on a node that has gone silent", Query{}, "7 incomplete")

	s.add(ended)
	s.add(ended)
	s.expect("stored twice, and still among the running", Query{}, "7")
	s.expect("the running alone", Query{OnlyRunning: true}, "")

	other := ended
	other.Cluster = "second"
	s.add(other)
	s.expect("with its twin of another cluster", Query{}, "7, 7")
	if has, err := s.Has(record(7, 1)); has || err != nil {
		t.Errorf("another run with its id is taken for stored: %v", err)
	}
}

func TestQueries(t *testing.T) {
	s, task, other := newSite(t), record(12, 1), record(20, 5)
	task.Alias, other.User, other.Account, other.Partition, other.Cluster, other.Node = "3_1", "bob", "lab", "short", "second", "c2"
	s.add(record(7, 0), task, other)
	s.addOld("", record(30, 2))
	ids := func(text string) Query {
		parsed, err := usage.ParseIDs(text)
		must(t, err)
		return Query{IDs: parsed}
	}
	for want, q := range map[string]Query{
		"12, 20, 30, 7": {}, "12": ids("3"), "30, 7": ids("7,30,31"), "12, 7": {Period: usage.Period{Since: now.AddDate(0, 0, -2)}},
		"20, 30": {Period: usage.Period{Until: now.AddDate(0, 0, -2)}},
		"20":     {Users: []string{"bob"}, Accounts: []string{"lab"}, Partitions: []string{"short"}, Clusters: []string{"second"}},
		"":       {Users: []string{"ann"}, Clusters: []string{"second"}},
	} {
		s.expect("a query", q, want)
	}
}

func TestRecordsOfBothReleases(t *testing.T) {
	s, running := newSite(t), record(2, 0)
	running.State = usage.Running
	s.addOld("", record(1, 3))
	s.addOld("", record(1, 3)) // 0.3 could store a run twice.
	s.addOld("running/c1", running)
	s.addOld("", record(3, 0))
	s.expect("before the upgrade", Query{}, "1, 2 running, 3")
	s.add(record(2, 0), record(3, 0))
	s.expect("after it", Query{}, "1, 2, 3")
}

func TestDamageCostsOnlyTheDamagedRecord(t *testing.T) {
	lines := [][]byte{Encode(record(1, 0)), Encode(record(2, 0)), Encode(record(3, 0))}
	around := func(middle string) string { return string(lines[0]) + middle + string(lines[2]) }
	second := string(lines[1])
	for name, c := range map[string]struct{ content, want string }{
		"none":               {around(second), "1, 2, 3"},
		"saved on Windows":   {"\ufeff" + strings.ReplaceAll(around(second+"\n"), "\n", "\r\n"), "1, 2, 3"},
		"a changed figure":   {around(strings.Replace(second, `:3600`, `:3700`, 1)), "1, 3, 2: a damaged record is left out"},
		"a torn line":        {around(second[:90] + "\n"), "1, 3, 2: a damaged record is left out"},
		"NULs for a record":  {around(strings.Repeat("\x00", len(second))), "1, 3, 2: NUL bytes stand where a record was"},
		"megabytes of NULs":  {around(second[:90] + strings.Repeat("\x00", 3<<20)), "1, 3, 2: NUL bytes stand where a record was"},
		"a line without end": {around(strings.Repeat("x", 3<<20) + "\n"), "1, 3, 2: a line longer than the limit of 1 MiB is left out"},
		"a later release's":  {around("gresgen-usage-record 3\tx\n"), "1, 3, 2: a record of version 3 needs a later gresgen"},
		"emptied":            {"", " is empty"},
	} {
		s := newSite(t)
		s.add(record(1, 0), record(3, 0))
		must(t, os.WriteFile(s.files()[0], []byte(c.content), 0o644))
		s.expect(name, Query{}, c.want)
	}
	for name, replace := range map[string]func(path string) error{
		"a link": func(path string) error { return os.Symlink("/dev/zero", path) },
		"a pipe": func(path string) error { return unix.Mkfifo(path, 0o644) },
	} {
		s := newSite(t)
		s.add(record(1, 0))
		s.addOld("", record(2, 1))
		for _, path := range []string{s.files()[0], fmt.Sprint(s.dir, "/", os.Geteuid(), "/", dayOf(record(2, 1).End))} {
			must(t, os.Remove(path), replace(path))
		}
		s.add(record(3, 0))
		must(t, s.Keep(day), s.Tidy(now))
		s.expect(name, Query{}, "3,  "+errNotPlain.Error()+",  "+errNotPlain.Error())
	}
}

func TestNodesStoreAndTidyWhileOthersRead(t *testing.T) {
	s := newSite(t)
	s.add(record(1000, 0))
	must(t, s.Keep(day))
	var nodes sync.WaitGroup
	for node := range 4 {
		own := openSite(t, s.dir)
		nodes.Go(func() {
			for i := range 15 {
				id, _ := usage.ParseIDs("1000")
				err := errors.Join(own.Add([]usage.Record{record(100*node+i, 0)}), tidyFolder(own.site, expiry{now: now}))
				if got := own.find(Query{IDs: id}); got != "1000" || err != nil {
					t.Errorf("meanwhile: %q, %v", got, err)
				}
			}
		})
	}
	nodes.Wait()
	must(t, s.Tidy(now))
	content, _ := os.ReadFile(s.files()[0])
	if got := strings.Count(s.find(Query{}), ","); got != 60 || len(s.files()) != 1 || bytes.Count(content, []byte("\n")) != 61 {
		t.Errorf("%d of 61 records, in %q", got+1, s.files())
	}
}

func TestNoSlipOfOneNodeDeletesRecords(t *testing.T) {
	const year = 365 * day
	for name, c := range map[string]struct {
		periods []time.Duration
		// lastHad is how long ago the first of them was last some node's.
		lastHad, clockError time.Duration
		want                string
	}{
		"the default":                          {periods: []time.Duration{400 * day}, want: "1, 100, 101, 20, 21, 370"},
		"all nodes keep a month":               {periods: []time.Duration{30 * day}, want: "1, 20, 21"},
		"all keep a week; 0.3 kept for longer": {periods: []time.Duration{7 * day}, want: "1, 21"},
		"one node keeps a day":                 {periods: []time.Duration{400 * day, day}, want: "1, 100, 101, 20, 21, 370"},
		"a period was shortened": {periods: []time.Duration{400 * day, 7 * day}, lastHad: 50 * day,
			want: "1, 100, 101, 21, 370"},
		"a clock is a year ahead": {periods: []time.Duration{30 * day}, clockError: year, want: "1, 20, 21"},
	} {
		s := newSite(t)
		for _, age := range []int{1, 20, 100, 370, 500} {
			before := s.files()
			s.add(record(age, age))
			for _, path := range s.files() {
				if !slices.Contains(before, path) {
					must(t, os.Chtimes(path, now, now.AddDate(0, 0, -age)))
				}
			}
		}
		s.addOld("", record(21, 21))
		s.addOld("", record(101, 101))
		for _, period := range c.periods {
			must(t, s.Keep(period))
		}
		must(t, os.Chtimes(fmt.Sprintf("%s/site/keep/%dd", s.dir, c.periods[0]/day), now, now.Add(-c.lastHad)))
		must(t, s.Tidy(now.Add(c.clockError)))
		s.expect(name, Query{}, c.want)
	}
}

// On Lustre a file gets the time of its client's clock.
func TestTidyingGoesByAClockThatCannotJump(t *testing.T) {
	s := newSite(t)
	last := now.AddDate(-1, 0, 0)
	data, _ := json.Marshal(tidied{Time: last})
	must(t, s.site.write(tidiedName, data), os.Chtimes(s.site.path(tidiedName), last, last))
	first, err := s.beginTidying(now)
	second, _ := s.beginTidying(now)
	if err != nil || !first.Equal(last.Add(day)) || !second.IsZero() {
		t.Errorf("a year after the last: %s, %v; and at once again: %s", first, err, second)
	}
}

func TestNoPathThatAUserControls(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("needs root, to act as other users")
	}
	for name, c := range map[string]struct{ script, want string }{
		"Slurm's own":           {"mkdir usage; chown 64030 usage", "<nil>"},
		"below root's link":     {"mkdir real; ln -s real usage", "<nil>"},
		"below a user's folder": {"mkdir usage; chown 1001 .", "belongs to user 1001"},
		"a user's link":         {"mkdir real; ln -s real usage; chown -h 1001 usage", "belongs to user 1001"},
		"open to all":           {"mkdir -m 777 usage", "others can write"},
		"a user was first":      {"chmod 1777 .; mkdir usage; chown 1001 usage", "anyone could have made it"},
		"a user's site":         {"mkdir -m 1777 usage; mkdir usage/site; chown 1001 usage/site", "site is not a folder that only user 0"},
		"a link for the users":  {"mkdir usage; ln -s . usage/users", "users is not a folder"},
	} {
		cmd := exec.Command("sh", "-ec", c.script)
		cmd.Dir = sim.TempDir(t)
		must(t, cmd.Run())
		store, err := Dir(cmd.Dir + "/usage").Open()
		if err == nil {
			err = store.Prepare()
			store.Close()
		}
		if !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%s: %v, want %s", name, err, c.want)
		}
	}
}

func TestWhoCanReadAndWrite(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("needs root, to act as other users")
	}
	const slurm, managers, ann = 64030, 5000, 1<<32 - 2
	dir := Dir(sim.TempDir(t) + "/usage")
	must(t, dir.Make(), os.Chown(string(dir), slurm, slurm))
	s, r := openSite(t, dir), record(7, 0)
	r.UID = ann
	must(t, s.Add([]usage.Record{r}), s.AddOwn(ann, []usage.Record{r}), s.LetRead(managers))
	must(t, s.SetRunning(NodeOf(r), nil, []usage.Record{r}))
	for who, want := range map[account]string{
		{ann, 100}: "users rw, users rw", {1002, 100}: "", {1003, managers}: "site r, site r", {noGroup, noGroup}: "",
	} {
		var got []string
		must(t, filepath.WalkDir(string(dir), func(path string, entry fs.DirEntry, err error) error {
			return cmp.Or(err, who.do(func() error {
				top, _, _ := strings.Cut(strings.TrimPrefix(path, string(dir)+"/"), "/")
				if f, err := os.OpenFile(path, os.O_RDWR, 0); err == nil {
					got = append(got, top+" rw")
					return f.Close()
				} else if _, err := os.ReadFile(path); err == nil {
					got = append(got, top+" r")
				} else if entry.IsDir() && filepath.Base(path) != ownName && os.Mkdir(path+"/x", 0o700) == nil {
					got = append(got, path+" w")
				}
				return nil
			}))
		}))
		if strings.Join(got, ", ") != want {
			t.Errorf("user %d: %q, want %q", who.uid, got, want)
		}
	}

	// Whatever the user puts there, the next record is stored, and the site's are as before.
	own := fmt.Sprint(dir, "/users/", ann, "/own/")
	name := extentOf(r).newName()
	must(t, unix.Mkfifo(own+name, 0o600), os.Symlink(s.files()[0], own+name+"X"), os.WriteFile(own+name+"Y", nil, 0o644),
		os.Truncate(own+name+"Y", 1<<40), s.AddOwn(ann, []usage.Record{r}), s.Keep(day), s.Tidy(now))
	s.expect("the site's", Query{}, "7")
}
