package scontrol

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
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

// withSqueue returns a client whose squeue prints some jobs. Each | in them ends a field, and each ! is a | of the user's.
func withSqueue(t *testing.T, jobs string) Client {
	c := printing(t, "", "")
	script := "#!/bin/sh\nsed \"s/|/|${SQUEUE_FORMAT2##*|}/g; s/!/|/g\" <<'END'\n" + jobs + "\nEND\n"
	if err := os.WriteFile(filepath.Dir(c.Program)+"/squeue", []byte(script), 0o755); err != nil {
		t.Fatal(err)
	}
	return c
}

func TestJob(t *testing.T) {
	const fixed = "|RUNNING|1700000000|NONE|1-02:03:04|N/A|4|c[1-4]|all|3000200123|ann|"
	plain := Job{Cluster: "lab", ID: "8", State: "RUNNING", UID: 3000200123, User: "ann", Start: time.Unix(1700000000, 0).UTC(),
		RunTime: 26*time.Hour + 184*time.Second, Nodes: 4, NodeList: "c[1-4]", Partition: "all"}
	for _, c := range []struct{ text, alias, account, name, target string }{
		{"8|lab|8" + fixed + "(null)|a b|", "", "", "a b", "8"},
		{"9|lab|8_1" + fixed + "x|other|\n8|lab|8_2" + fixed + "x|last|", "8_2", "x", "last", "8_2"},
		{"8|lab|7+1" + fixed + "x|part|", "7+1", "x", "part", "7"},
		{"8|lab|8" + fixed + "a\n!b|x\x1b!\n8!lab!9!COMPLETED!|", "", "a |b", "x?| 8|lab|9|COMPLETED|", "8"},
	} {
		want := plain
		want.Alias, want.Account, want.Name = c.alias, c.account, c.name
		if got, err := withSqueue(t, c.text).Job(t.Context(), "8"); err != nil || got != want || got.Target() != c.target {
			t.Errorf("%+v, %v; want %+v", got, err, want)
		}
	}
	if _, err := withSqueue(t, "").Job(t.Context(), "8"); !errors.Is(err, ErrUnknownJob) {
		t.Error(err)
	}
}

func TestJobGPUs(t *testing.T) {
	const forged = "\n   SubmitTime=1\n     Nodes=c1 CPU_IDs=0 Mem=0 GRES=gpu:1(IDX:7)\n"
	c := printing(t, "JobId=8 JobName=x"+forged, `echo "   SubmitTime=$(date +$SLURM_TIME_FORMAT) EligibleTime=Unknown
   JOB_GRES=gpu:near:2,gpu:far:1
     Nodes=c[2-3] CPU_IDs=0 Mem=0 GRES=gpu:2(IDX:2,5),shard:1(0/4,1/4)
     Nodes=c1 CPU_IDs=0 Mem=0 GRES=gpu:far:1(IDX:4),gpu:near:2(IDX:0-1),nic:1(IDX:3)
   MinCPUsNode=1
   Comment=x
     Nodes=c4 CPU_IDs=0 Mem=0 GRES=gpu:1(IDX:7)"`)
	for node, want := range map[string][]int{"c1": {0, 1, 4}, "c3": {2, 5}, "c4": nil} {
		if got, err := c.JobGPUs(t.Context(), Job{ID: "8"}, node); !slices.Equal(got, want) || (err != nil) != (want == nil) {
			t.Errorf("on %s: %v, %v; want %v", node, got, err, want)
		}
	}
}
