package main

import (
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/gresgen/gresgen/internal/job/usage"
	"github.com/gresgen/gresgen/internal/job/usage/archive"
	"github.com/gresgen/gresgen/tests/sim"
)

func TestUsageReadsRecords(t *testing.T) {
	t.Setenv("SLURM_JOB_ID", "")
	dir := sim.TempDir(t) + "/usage"
	run := func(args string) result {
		return gresgen("", append([]string{"usage", "--usage-dir", dir}, strings.Fields(args)...)...)
	}
	run("").expect(t, 0, "no record of a job of yours", "is not there")
	run("7").expect(t, exitFound, "no record of job 7")
	run("--by user --format json").expect(t, 0, `"groups":[]`)

	gpus := sampleGPUs(t)
	ended, running := sampleJob(gpus, time.Now().Add(-50*time.Hour)), sampleJob(gpus, time.Now().Add(-2*time.Hour))
	ended.UID, running.UID, running.ID, running.State = os.Geteuid(), os.Geteuid(), "4250", usage.Running
	running.Result = ""
	if err := archive.Dir(dir).Make(); err != nil {
		t.Fatal(err)
	}
	store, err := archive.Dir(dir).Open()
	if err != nil {
		t.Fatal(err)
	}
	defer store.Close()
	err = errors.Join(store.Prepare(), store.Add([]usage.Record{ended}),
		store.SetRunning(archive.NodeOf(running), nil, []usage.Record{running}))
	if err != nil {
		t.Fatal(err)
	}
	for args, want := range map[string]string{
		"":                                  "4250  train  running",
		"4242":                              "Job 4242 (train) of u1042: 4 GPUs for 2 h 0 min",
		"--format csv 4242":                 "\n4242,,u1042,physics,train,finished,",
		"--format json":                     `{"format":"gresgen-usage","version":1,"jobs":[{"id":"4250"`,
		"--by account":                      "physics  16         11 ",
		"--by node --since 1d --format csv": "\nc1,8,8,5.27",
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
		"--": "name a command", "python train.py": "put -- before it", "7 -- true": "only one of them",
		"--by user -- true": "only one of them",
		"--by week":         "user", "--running --by user": "takes no --by", "-S today -E now-3days": "ends before it begins",
		"--by user --since soon": "soon",
		"--output f 7":           "--output is for a command",
		"--from /nowhere":        "no such file", "--format svg": "csv",
	} {
		gresgen("", append([]string{"usage"}, strings.Fields(args)...)...).expect(t, exitUsage, want)
	}
}
