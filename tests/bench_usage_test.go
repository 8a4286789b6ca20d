package tests

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gresgen/gresgen/internal/job/usage"
	"github.com/gresgen/gresgen/tests/sim"
)

// sampling starts a daemon that samples 100 times a second, with a job for each of some lists of GPUs. It returns its folder in /proc.
func sampling(b *testing.B, fixture, moreSettings string, jobs ...string) (h *sim.Host, proc string) {
	h = boot(b, fixture)
	for i := range 8 {
		h.PutEnergy(sim.Address(i), 6, firstCount)
	}
	h.Put(settings, noController+"usage_interval = 10ms\ntextfile = "+metricsFile+"\n"+moreSettings)
	h.Must("gresgen", "apply")
	for i, gpus := range jobs {
		h.Must(words(fmt.Sprintf("SLURM_JOB_ID=%d SLURM_JOB_UID=%d SLURM_JOB_GPUS=%s gresgen prolog", i+1, 1000+i, gpus))...)
		h.Put(fmt.Sprintf("/sys/class/kfd/kfd/proc/%d/vram_%d", 1000+i, 7002+i), "1000000")
	}
	startDaemon(h)
	h.AwaitOutput("25%", "gresgen", "usage", fmt.Sprint(len(jobs)))
	return h, "/proc/" + h.Must("pgrep", "-xf", "gresgen daemon")
}

// renames counts the files that are renamed into a folder during some time.
func renames(b *testing.B, dir string, during time.Duration) float64 {
	watch, err := unix.InotifyInit1(unix.IN_NONBLOCK)
	if err == nil {
		defer unix.Close(watch)
		_, err = unix.InotifyAddWatch(watch, dir, unix.IN_MOVED_TO|unix.IN_MOVED_FROM) // Equal events in a row would be folded.
	}
	if err != nil {
		b.Fatal(err)
	}
	time.Sleep(during)
	events := make([]byte, 1<<20)
	length, _ := unix.Read(watch, events)
	return float64(bytes.Count(events[:max(length, 0)], []byte("\x00ledger.json\x00")))
}

func BenchmarkUsageSample(b *testing.B) {
	const millisecondsPerTick = 10
	h, proc := sampling(b, "mi300x", "interval = 1h", "0-7")
	ticks := func() float64 {
		stat := h.Get(proc + "/stat")
		return find(b, `\) (?:\S+ ){11}(\d+)`, stat) + find(b, `\) (?:\S+ ){12}(\d+)`, stat)
	}
	before := ticks()
	samples := renames(b, h.Root+"/run/gresgen/usage", 20*time.Second) // Each sample writes the ledger.
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(samples, "samples")
	report(b, (ticks()-before)*millisecondsPerTick/samples, 2, "CPU-ms/sample")
}

func BenchmarkDaemonWith63Jobs(b *testing.B) {
	var jobs []string
	for i := range 63 {
		jobs = append(jobs, fmt.Sprint(i))
	}
	h, proc := sampling(b, "mi300x-cpx", "interval = 30ms", jobs...)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(renames(b, h.Root+"/run/gresgen/usage", 40*time.Second), "samples")
	report(b, find(b, `VmHWM:\s*(\d+)`, h.Get(proc+"/status"))/1024, 30, "peak-MiB")
}

// manyRecords makes a usage_dir with 90 days of jobs on four GPUs. A tenth of them are nobody's, and the rest are of 200 other users.
func manyRecords(b *testing.B, count int) (dir string) {
	const days, nobody = 90, 65534
	dir = sim.TempDir(b)
	busy, joules, memory := 0.7312, 5123456.789, 64<<30
	record := usage.Record{Node: "c1", Job: usage.Job{ID: "@ID", UID: -1, User: "u-1", Account: "physics", Name: "train", Nodes: 1,
		State: usage.Finished, Faults: []usage.Fault{}}}
	for i := range 4 {
		record.GPUs = append(record.GPUs, usage.GPU{Node: "c1", PCI: sim.Address(i), Device: fmt.Sprint("renderD", 128+i), Type: "mi210",
			Busy: &busy, MemoryPeak: &memory, MemoryBytes: &memory, Joules: &joules, Seconds: 3600, MeasuredSeconds: 3600})
	}
	record.Total = usage.Sum(record.GPUs)
	for day := range days {
		record.End = time.Now().UTC().AddDate(0, 0, day-days+1)
		record.Start = record.End.Add(-time.Hour)
		members, _ := json.Marshal(record)
		line := `{"format":"gresgen-usage-record","version":1,` + string(members[1:]) + "\n"
		byUser := map[int][]byte{}
		for id := day*count/days + 1; id <= (day+1)*count/days; id++ {
			uid := 1000 + id/10%200
			if id%10 == 0 {
				uid = nobody
			}
			byUser[uid] = append(byUser[uid], strings.NewReplacer("@ID", fmt.Sprint(id), ":-1", fmt.Sprint(":", uid),
				"u-1", fmt.Sprint("u", uid)).Replace(line)...)
		}
		for uid, lines := range byUser {
			user := fmt.Sprint(dir, "/", uid)
			path := user + "/" + record.End.Format(time.DateOnly)
			if err := errors.Join(os.MkdirAll(user, 0o755), os.WriteFile(path, lines, 0o644)); err != nil {
				b.Fatal(err)
			}
		}
	}
	return dir
}

func BenchmarkUsageOfAMillionJobs(b *testing.B) {
	few, many := " --usage-dir "+manyRecords(b, 100_000), " --usage-dir "+manyRecords(b, 1_000_000)
	h := boot(b, "cpu-only")
	const sum = "gresgen usage --by user --since 91d"
	h.Expect(0, words(sum+many), "u65534  400000 ")
	t := medians(b, h, 3, sum+few, sum+many)
	b.ReportMetric(0, "ns/op")
	report(b, t[1].Milliseconds/1000, 10, "by-user-s")
	report(b, t[1].PeakMiB, 200, "by-user-MiB")
	report(b, t[1].Ratio, 12, "million/100k")

	user := strings.Join(asNobody, " ") + " gresgen usage"
	t = medians(b, h, 21, user+" 10"+many, user+many)
	report(b, t[0].Milliseconds, 100, "own-job-ms")
	report(b, t[1].Milliseconds, 100, "last-jobs-ms")
}
