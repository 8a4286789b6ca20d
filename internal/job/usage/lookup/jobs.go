package lookup

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gresgen/gresgen/internal/job/usage"
	"github.com/gresgen/gresgen/internal/job/usage/report"
	"github.com/gresgen/gresgen/internal/wording"
)

// mostTasks is how many runs of an array get a report each. More are summed up.
const mostTasks = 3

// array names an array among those of all clusters and users.
type array struct {
	cluster, id string
	uid         int
}

func arrayOf(cluster, alias string, uid int) (a array, isTask bool) {
	id, _, isTask := strings.Cut(alias, "_")
	return array{cluster, id, uid}, isTask
}

// found is the records of some jobs. Of a large array that is to be summed up, it keeps only a row for each task.
type found struct {
	records []usage.Record
	arrays  map[array]*tasks
	// isAwaited is set if a run goes on, or its node has yet to learn how it ended.
	isAwaited bool
}

type tasks struct {
	usage.Listing
	records []usage.Record
}

func (a *asking) find() (found, error) {
	f := found{arrays: map[array]*tasks{}}
	err := a.source.Records(a.Query, func(r usage.Record) {
		if a.IDs != nil {
			a.IDs.Found(r.ID, r.Alias)
		}
		f.isAwaited = f.isAwaited || r.State == usage.Running || r.Provisional
		key, isTask := arrayOf(r.Cluster, r.Alias, r.UID)
		if !isTask || a.All || !a.forPeople() {
			f.records = append(f.records, r)
			return
		}
		if f.arrays[key] == nil {
			f.arrays[key] = &tasks{}
		}
		t := f.arrays[key]
		t.Add(r)
		t.records = append(t.records, r)
		if t.Len() > mostTasks && a.Format == "text" {
			t.records = nil
		}
	})
	for key, t := range f.arrays {
		if t.Len() <= mostTasks {
			f.records = append(f.records, t.records...)
			delete(f.arrays, key)
		}
	}
	return f, a.read(err)
}

// named shows each run of some jobs.
func (a *asking) named() error {
	// A job that has GPUs has had a record since its prolog, so one without any is waited for only briefly.
	const firstRecord, pause = 3 * time.Second, 500 * time.Millisecond
	var f found
	for began := time.Now(); ; time.Sleep(pause) {
		var err error
		a.reader.Damage = nil
		f, err = a.find()
		if err != nil {
			return err
		}
		a.answer.jobs = usage.Join(f.records)
		patience := a.Await
		if len(a.answer.jobs)+len(f.arrays) == 0 {
			patience = min(patience, firstRecord)
		} else if !f.isAwaited && !slices.ContainsFunc(a.answer.jobs, usage.Job.LacksNodes) {
			break
		}
		if time.Since(began)+pause > patience {
			break
		}
	}
	a.showJobs(f)
	if a.IDs != nil && a.IDs.Missing() != nil {
		a.answer.NotFound = errors.New(a.noRecord("job " + wording.List(a.IDs.Missing())))
	}
	return nil
}

func (a *asking) showJobs(f found) {
	if !a.forPeople() {
		return
	}
	jobs := a.answer.jobs
	severalClusters := slices.ContainsFunc(jobs, func(j usage.Job) bool { return j.Cluster != jobs[0].Cluster })
	for _, j := range jobs {
		section := report.Job(j, a.All)
		if severalClusters && j.Cluster != "" {
			section.Heading += ", on " + j.Cluster
		}
		a.answer.sections = append(a.answer.sections, section)
	}
	byName := func(x, y array) int {
		return cmp.Or(strings.Compare(x.id, y.id), strings.Compare(x.cluster, y.cluster), x.uid-y.uid)
	}
	for _, key := range slices.SortedFunc(maps.Keys(f.arrays), byName) {
		section := report.Array(key.id, f.arrays[key].Rows())
		if records := f.arrays[key].records; records != nil {
			section.Map = report.ArrayMap(usage.Join(records))
		}
		a.answer.sections = append(a.answer.sections, section)
	}
}

// thisJob shows the job that this process runs in.
func (a *asking) thisJob() error {
	const tries = 20
	id := a.Env.Get("SLURM_JOB_ID")
	ids, err := usage.ParseIDs(id)
	if err != nil {
		return fmt.Errorf("SLURM_JOB_ID: %w", err)
	}
	a.IDs, a.OnlyOwn = ids, os.Geteuid() != 0
	if cluster := a.Env.Get("SLURM_CLUSTER_NAME"); cluster != "" {
		a.Clusters = []string{cluster}
	}
	for try := 1; ; try++ { // The prolog does not wait until a job's record is stored.
		var records []usage.Record
		err := a.source.Records(a.Query, func(r usage.Record) {
			if r.ID == id { // An array's id is also that of its last task.
				records = append(records, r)
			}
		})
		if a.read(err) != nil {
			return err
		}
		jobs := usage.Join(records)
		if len(jobs) > 0 && jobs[0].State == usage.Running || try == tries {
			a.answer.jobs = jobs[:min(len(jobs), 1)]
			break
		}
		time.Sleep(100 * time.Millisecond)
	}
	a.showJobs(found{})
	if len(a.answer.jobs) == 0 {
		a.answer.NotFound = errors.New(a.noRecord("job " + id))
	}
	return nil
}

// latest lists this user's last jobs. It looks back only as far as it must.
func (a *asking) latest() error {
	const count, day = 10, 24 * time.Hour
	a.OnlyOwn, a.SkipTypes = true, true
	var starts map[string]time.Time
	for _, back := range []time.Duration{time.Hour, day, 30 * day, 0} {
		starts, a.Since = map[string]time.Time{}, time.Time{}
		if back > 0 {
			a.Since = a.Now.Add(-back)
		}
		err := a.source.Summaries(a.Query, func(s usage.Summary) {
			if s.Start.After(starts[s.ID]) {
				starts[s.ID] = s.Start
			}
		})
		if a.read(err) != nil {
			return err
		} else if len(starts) >= count {
			break
		}
	}
	ids := slices.SortedFunc(maps.Keys(starts), func(x, y string) int {
		return cmp.Or(starts[y].Compare(starts[x]), len(y)-len(x), strings.Compare(y, x))
	})
	ids = slices.DeleteFunc(ids[:min(len(ids), count)], func(id string) bool { _, err := strconv.Atoi(id); return err != nil })
	if len(ids) == 0 {
		a.answer.sections = []report.Section{{Remarks: []string{"There is " + a.noRecord("a job of yours") + "."}}}
		return nil
	}
	a.IDs, _ = usage.ParseIDs(ids...) // They are numbers.
	var listing usage.Listing
	var records []usage.Record
	err := a.source.Records(a.Query, func(r usage.Record) {
		if slices.Contains(ids, r.ID) {
			listing.Add(r)
			records = append(records, r)
		}
	})
	jobs, rows := usage.Join(records), listing.Rows()
	a.answer.jobs, a.answer.sections = jobs[:min(len(jobs), count)], []report.Section{report.Latest(rows[:min(len(rows), count)])}
	return err
}

// running lists the jobs that run now. Those come first that have wasted the most GPU time in their present standstill, and then in all.
func (a *asking) running() error {
	var records []usage.Record
	if err := a.read(a.source.Records(a.Query, func(r usage.Record) { records = append(records, r) })); err != nil {
		return err
	}
	stalled := func(j usage.Job) float64 { return max(j.IdleFor, j.SpinningFor) }
	idle := func(j usage.Job) float64 { return *cmp.Or(j.Total.IdleSeconds(), new(float64)) }
	jobs := slices.DeleteFunc(usage.Join(records), func(j usage.Job) bool { return stalled(j) < a.StalledFor.Seconds() })
	slices.SortStableFunc(jobs, func(x, y usage.Job) int {
		return cmp.Or(cmp.Compare(stalled(y)*float64(len(y.GPUs)), stalled(x)*float64(len(x.GPUs))), cmp.Compare(idle(y), idle(x)))
	})
	a.answer.jobs, a.answer.sections = jobs, []report.Section{report.Running(jobs)}
	a.noteOwnOnly()
	return nil
}
