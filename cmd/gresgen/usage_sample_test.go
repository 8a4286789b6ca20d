package main

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/hardware/detect"
	"github.com/gresgen/gresgen/internal/hardware/sysfs"
	"github.com/gresgen/gresgen/internal/job/usage"
	"github.com/gresgen/gresgen/internal/job/usage/report"
	"github.com/gresgen/gresgen/internal/node/jobs"
)

const usageSample, monthSample = "../../examples/usage.json", "../../examples/month.json"

func sampleGPUs(t *testing.T) []gres.GPU {
	node, err := gres.Decode([]byte(gresgen("", "detect", "--format", "json", "--from", snapshotOf(t, "mi210")).out))
	if err != nil {
		t.Fatal(err)
	}
	return node.GPUs
}

// simulate plays a job through the ledger. use tells how busy a GPU is when some share of the job's time has passed.
func simulate(job usage.Job, gpus []gres.GPU, length time.Duration, use func(gpu int, passed float64) float64) usage.Record {
	const steps = 720
	step, sums := length.Seconds()/steps, make([]float64, len(gpus))
	reading := func(n int) usage.Reading {
		r := usage.Reading{Moment: jobs.Moment{Time: job.Start, Uptime: 1000 + float64(n)*step}, GPUs: gpus, Log: &usage.Log{}}
		r.Step, r.ByAddress = step*float64(min(n, 1)), map[string]detect.Load{}
		for i, g := range gpus {
			busy := use(i, float64(n)/steps)
			sums[i] += busy * r.Step
			inUse, watts, limit := 11<<20+float64(41<<30)*math.Ceil(busy), 42+250*busy, 300.0
			count := func(seconds float64) detect.Gauge {
				return detect.Gauge{Counters: []detect.Counter{{Count: uint64(1 + 1000*seconds), PerUnit: 1000}}}
			}
			part := detect.Part{MemoryInUse: &inUse, Busy: count(sums[i]), Bandwidth: count(0.45 * sums[i])}
			r.ByAddress[g.PCI] = detect.Load{Sensors: sysfs.Sensors{Watts: &watts}, LimitWatts: &limit,
				Parts: map[string]detect.Part{g.Files[0]: part}}
		}
		return r
	}
	var l usage.Ledger
	holding := []jobs.Job{{}}
	account := l.Open(holding[0].Key(), reading(0))
	for n := 1; n <= steps; n++ {
		l.Take(reading(n), holding)
	}
	job.Cluster, job.Nodes, job.NodeList, job.State, job.Result = "demo", 1, "c1", usage.Finished, "COMPLETED"
	record := usage.Record{Node: "c1", Opened: job.Start, Job: job}
	account.Fill(&record, gpus, jobs.Span{Start: job.Start, End: job.Start.Add(length), From: 1000})
	return record
}

// sampleJob holds four GPUs for two hours. It copies data at first, and then works on two of them, with pauses for checkpoints.
func sampleJob(gpus []gres.GPU, start time.Time) usage.Record {
	job := usage.Job{ID: "4242", UID: 1042, User: "u1042", Account: "physics", Partition: "gpu", Name: "train", Start: start}
	return simulate(job, gpus, 2*time.Hour, func(gpu int, passed float64) float64 {
		switch {
		case gpu >= 2 || passed <= 0.2:
			return 0
		case math.Mod(passed, 0.2) > 0.18:
			return 0.1
		}
		return 0.96 - 0.05*float64(gpu)
	})
}

// sampleMonth is a month of one node, whose jobs follow each other.
func sampleMonth(gpus []gres.GPU) (month []usage.Job) {
	random := rand.New(rand.NewPCG(3, 4))
	for start := time.Date(2026, 3, 1, 8, 0, 0, 0, time.UTC); start.Day() < 30; {
		owner, length := random.IntN(5), time.Duration(4+random.IntN(28))*time.Hour
		job := usage.Job{ID: fmt.Sprint(4001 + len(month)), UID: 1040 + owner, User: fmt.Sprint("u", 1040+owner), Start: start,
			Account: []string{"biology", "chemistry", "physics"}[owner%3], Name: []string{"fold", "md", "train"}[owner%3], Partition: "gpu"}
		use := 0.95 - 0.15*float64(owner) - 0.1*random.Float64()
		month = append(month, simulate(job, gpus[:1<<random.IntN(3)], length, func(int, float64) float64 { return use }).Job)
		start = start.Add(length + time.Duration(1+random.IntN(8))*time.Hour)
	}
	slices.Reverse(month)
	return month
}

func TestBundledUsageSamples(t *testing.T) {
	gpus := sampleGPUs(t)
	job := sampleJob(gpus, time.Date(2026, 3, 14, 9, 0, 0, 0, time.UTC)).Job
	for path, jobs := range map[string][]usage.Job{usageSample: {job}, monthSample: sampleMonth(gpus)} {
		golden(t, path, string(report.JSON(jobs)))
		if got := gresgen("", "usage", "--format", "json", "--from", path).out; got != contentOf(t, path) {
			t.Errorf("%s changes on its way through:\n%s", path, got)
		}
	}
	gresgen("", "usage", "--from", usageSample, "--format", "html").expect(t, 0, "Use over time", "started late")
	gresgen("", "usage", "--from", monthSample, "--by", "account", "--format", "html").expect(t, 0, "on each day", "<td>physics</td>")
}
