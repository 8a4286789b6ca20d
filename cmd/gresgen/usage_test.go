package main

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/hardware/detect"
	"github.com/gresgen/gresgen/internal/job/usage"
	"github.com/gresgen/gresgen/internal/job/usage/archive"
	"github.com/gresgen/gresgen/internal/job/usage/report"
	"github.com/gresgen/gresgen/tests/sim"
)

const usageSample = "../../examples/usage.json"

// simulatedJob holds the four GPUs of an MI210 node for two hours, and works on two of them.
func simulatedJob(t *testing.T, start time.Time) usage.Record {
	const seconds, step = 7200, 10
	node, err := gres.Decode([]byte(gresgen("", "detect", "--format", "json", "--from", snapshotOf(t, "mi210")).out))
	if err != nil {
		t.Fatal(err)
	}
	reading := func(at int, step float64) usage.Reading {
		r := usage.Reading{Time: start, Uptime: float64(at), Step: step, GPUs: node.GPUs, Log: &usage.Log{}}
		r.ByAddress = map[string]detect.Load{}
		for i, g := range node.GPUs {
			busy, inUse := []float64{0.93, 0.88, 0, 0}[i], []float64{41 << 30, 39 << 30, 11 << 20, 11 << 20}[i]
			watts := 42 + 250*busy
			r.ByAddress[g.PCI] = detect.Load{Busy: &busy, Watts: &watts, Memory: map[string]detect.Memory{g.Files[0]: {InUse: &inUse}}}
		}
		return r
	}
	var l usage.Ledger
	job := usage.Job{ID: "4242", UID: 1042, User: "u1042", Account: "physics", Name: "train", Nodes: 1}
	e := l.Start(usage.Record{Node: "c1", Job: job}, reading(0, 0))
	for at := step; at <= seconds; at += step {
		l.Take(reading(at, step))
	}
	l.Finish(e, reading(seconds, 0))
	return e.Figures()
}

func TestBundledUsageSample(t *testing.T) {
	job := simulatedJob(t, time.Date(2026, 3, 14, 9, 0, 0, 0, time.UTC)).Job
	golden(t, usageSample, string(report.JSON([]usage.Job{job})))
	if got := gresgen("", "usage", "--format", "json", "--from", usageSample).out; got != contentOf(t, usageSample) {
		t.Errorf("the sample changes on its way through:\n%s", got)
	}
}

func TestUsageReadsRecords(t *testing.T) {
	t.Setenv("SLURM_JOB_ID", "")
	dir := sim.TempDir(t) + "/usage"
	run := func(args string) result {
		return gresgen("", append([]string{"usage", "--usage-dir", dir}, strings.Fields(args)...)...)
	}
	run("").expect(t, 0, "no record of a job of yours", "is not there")
	run("7").expect(t, exitFound, "no record of job 7")
	run("--by user --format json").expect(t, 0, `"groups":[]`)

	ended, running := simulatedJob(t, time.Now().Add(-50*time.Hour)), simulatedJob(t, time.Now().Add(-2*time.Hour))
	ended.UID, running.UID, running.ID, running.State = os.Geteuid(), os.Geteuid(), "4250", usage.Running
	if _, err := archive.Dir(dir).Store("c1", []usage.Record{ended, running}); err != nil {
		t.Fatal(err)
	}
	for args, want := range map[string]string{
		"":                                  "4250  train  running",
		"4242":                              "Job 4242 (train) of u1042: 4 GPUs for 2 h 0 min",
		"--format csv 4242":                 "\n4242,,u1042,physics,train,finished,",
		"--format json":                     `{"format":"gresgen-usage","version":1,"jobs":[{"id":"4250"`,
		"--by account":                      "physics  16         8.76",
		"--by node --since 1d --format csv": "\nc1,8,8,4.38,0.4525,",
		"--by user --format json":           `"name":"u1042","gpu_hours":16,`,
	} {
		run(args).expect(t, 0, want)
	}
	run("4242 7").expect(t, exitFound, "Job 4242", "no record of job 7 in")
	run("--from "+usageSample+" 7").expect(t, exitFound, "no record of job 7 in "+usageSample)
	t.Setenv("SLURM_JOB_ID", "4250")
	run("").expect(t, 0, "Job 4250 (train) of u1042: running")
}

func TestUsageArguments(t *testing.T) {
	for args, want := range map[string]string{
		"--": "name a command", "python train.py": "put -- before it", "7 -- true": "only one of them", "--by user 7": "only one of them",
		"--by day": "user", "--since 1d": "--since needs --by", "--by user --since soon": "soon",
		"--output f 7":    "--output is for a command",
		"--from /nowhere": "no such file", "--format svg": "csv",
	} {
		gresgen("", append([]string{"usage"}, strings.Fields(args)...)...).expect(t, exitUsage, want)
	}
}
