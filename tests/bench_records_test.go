package tests

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gresgen/gresgen/internal/job/usage"
	"github.com/gresgen/gresgen/internal/job/usage/archive"
	"github.com/gresgen/gresgen/tests/sim"
)

// benchRecord is a job of an hour on four GPUs with timelines, of one of 1,000 users on one of 1,000 nodes.
func benchRecord(id int, end time.Time) usage.Record {
	share, joules, memory, node := 0.7312, 5123456.789, 64<<30, fmt.Sprint("c", id%997)
	r := usage.Record{Node: node, Opened: end.Add(-time.Hour), Job: usage.Job{ID: fmt.Sprint(id), UID: 1000 + id%1000,
		User: fmt.Sprint("u", 1000+id%1000), Account: "physics", Name: "train", Cluster: "sim", Partition: "gpu", Nodes: 1, NodeList: node,
		State: usage.Finished, Result: "COMPLETED", Start: end.Add(-time.Hour), End: end, Faults: []usage.Fault{}}}
	part := 0.73
	for i := range 4 {
		r.GPUs = append(r.GPUs, usage.GPU{Node: node, PCI: sim.Address(i), Device: fmt.Sprint("renderD", 128+i), Type: "mi210", Index: &i,
			Busy: &share, MemoryBandwidth: &share, Spinning: &share, MemoryPeak: &memory, MemoryBytes: &memory, Joules: &joules,
			Seconds: 3600, MeasuredSeconds: 3600, Timeline: slices.Repeat(usage.Timeline{&part}, 30)})
	}
	r.Total = usage.Sum(r.GPUs)
	return r
}

func newStore(b *testing.B) (dir string, store *archive.Store, must func(...error)) {
	must = func(errs ...error) {
		if err := errors.Join(errs...); err != nil {
			b.Fatal(err)
		}
	}
	dir = sim.TempDir(b)
	store, err := archive.Dir(dir).Open()
	must(err)
	b.Cleanup(store.Close)
	must(store.Prepare(), store.Keep(400*24*time.Hour))
	return dir, store, must
}

// manyRecords makes a usage_dir with 90 days of jobs, and a running one on each node.
// The last day's are stored one by one, as nodes do, and tidied an hour before its end. The others are stored as tidying leaves them.
func manyRecords(b *testing.B, count int) string {
	const days, perFile = 90, 4000
	dir, store, must := newStore(b)
	now := time.Now().UTC().Truncate(time.Second)
	for day := range days {
		var all []usage.Record
		for id := day*count/days + 1; id <= (day+1)*count/days; id++ {
			all = append(all, benchRecord(id, now.AddDate(0, 0, day-days+1)))
		}
		if day == days-1 {
			for i, r := range all {
				must(store.Add(all[i:i+1]), store.AddOwn(r.UID, all[i:i+1]))
				if i == len(all)*23/24 {
					must(store.Tidy(now))
				}
			}
			break
		}
		byUser := map[int][]usage.Record{}
		for _, r := range all {
			byUser[r.UID] = append(byUser[r.UID], r)
		}
		for file := range slices.Chunk(all, perFile) {
			must(store.Add(file))
		}
		for uid, own := range byUser {
			must(store.AddOwn(uid, own))
		}
	}
	for id := count + 1; id <= count+997; id++ {
		r := benchRecord(id, now)
		r.State = usage.Running
		must(store.SetRunning(archive.NodeOf(r), nil, []usage.Record{r}))
	}
	return dir
}

func BenchmarkUsageOfAMillionJobs(b *testing.B) {
	dir := manyRecords(b, 1_000_000)
	few, many := " --usage-dir "+manyRecords(b, 100_000), " --usage-dir "+dir
	h := boot(b, "cpu-only")
	b.ReportMetric(0, "ns/op")
	report(b, find(b, `(\d+)`, h.Must("sh", "-c", "find "+dir+" | wc -l")), 200_000, "files")

	const sum = "gresgen usage --by user --since 91d"
	h.Expect(0, words(sum+many), "1000997 GPU jobs")
	var ids []string
	for i := range 1000 {
		ids = append(ids, fmt.Sprint(1+i*999))
	}
	t := medians(b, h, 3, sum+few, sum+many, "gresgen usage "+strings.Join(ids, ",")+many)
	report(b, t[1].Milliseconds/1000, 10, "by-user-s")
	report(b, t[1].PeakMiB, 200, "by-user-MiB")
	report(b, t[1].Ratio, 12, "million/100k")
	report(b, t[2].Milliseconds/t[1].Milliseconds, 2, "1000-ids/scan")

	const user = "setpriv --reuid=1010 --regid=1010 --clear-groups gresgen usage"
	t = medians(b, h, 21, user+" 10"+many, user+many)
	report(b, t[0].Milliseconds, 100, "own-job-ms")
	report(b, t[1].Milliseconds, 100, "last-jobs-ms")
}

func BenchmarkUsageOfAnArray(b *testing.B) {
	dir, store, must := newStore(b)
	for first := 0; first < 100_000; first += 1000 {
		var tasks []usage.Record
		for task := first; task < first+1000; task++ {
			r := benchRecord(7+task, time.Now())
			r.Alias, r.UID, r.User = fmt.Sprint("7_", task), 1000, "u1000"
			tasks = append(tasks, r)
		}
		must(store.Add(tasks))
	}
	h, command := boot(b, "cpu-only"), "gresgen usage 7 --usage-dir "+dir
	h.Expect(0, words(command), "100000 tasks")
	b.ReportMetric(0, "ns/op")
	t := medians(b, h, 1, command)[0]
	b.ReportMetric(t.Milliseconds/1000, "s")
	report(b, t.PeakMiB, 100, "MiB")
}
