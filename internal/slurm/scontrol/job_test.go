package scontrol

import (
	"errors"
	"os"
	"testing"
	"time"
)

// printing returns a client whose scontrol prints a text, and ends with a command.
func printing(t *testing.T, text, end string) Client {
	path := t.TempDir() + "/scontrol"
	if err := os.WriteFile(path, []byte("#!/bin/sh\ncat <<'END'\n"+text+"\nEND\n"+end), 0o755); err != nil {
		t.Fatal(err)
	}
	return Client{Program: path, Timeout: time.Minute}
}

func TestJob(t *testing.T) {
	const rest = "\n   Account=physics QOS=x\n   JobState=RUNNING Reason=None\n   StartTime=2026-01-02T03:04:05 EndTime=Unknown\n" +
		"   NumNodes=4 NumCPUs=8\n" +
		"   Comment=x JobState=FAILED SLUID=forged\n\n"
	started := time.Date(2026, 1, 2, 3, 4, 5, 0, time.Local)
	for text, want := range map[string]Job{
		"JobId=8 JobName=a b ArrayJobId=1 ArrayTaskId=1" + rest: {"8", "", "a b ArrayJobId=1 ArrayTaskId=1", "physics",
			"RUNNING", "", started, 4},
		"JobId=9 ArrayJobId=8 ArrayTaskId=1 JobName=a" + rest + "JobId=8 ArrayJobId=8 ArrayTaskId=2 JobName=b" + rest: {
			"8", "", "b", "physics", "RUNNING", "8_2", started, 4},
		"JobId=8 HetJobId=7 HetJobOffset=1 JobName=a\n   SLUID=sABC" + rest: {"8", "sABC", "a", "physics", "RUNNING", "7+1", started, 4},
	} {
		if got, err := printing(t, text, "").Job(t.Context(), "8"); err != nil || got != want {
			t.Errorf("%+v, %v; want %+v", got, err, want)
		}
	}
	_, err := printing(t, "slurm_load_jobs error: Invalid job id specified", "exit 1").Job(t.Context(), "8")
	if !errors.Is(err, ErrUnknownJob) {
		t.Error(err)
	}
}

func TestOnlyDrainedNodesCount(t *testing.T) {
	var listing string
	for _, node := range [][2]string{
		{"IDLE+DRAIN", "gresgen: a"}, {"IDLE", "gresgen: stale"}, {"MIXED+DRAIN", "fan"}, {"DOWN+DRAIN", "gresgen: b"},
	} {
		listing += "NodeName=c\n   State=" + node[0] + " ThreadsPerCore=1\n   Reason=" + node[1] + "\n"
	}
	if count, err := printing(t, listing, "").CountDrained(t.Context(), "gresgen:"); count != 2 || err != nil {
		t.Error(count, err)
	}
}
