package record

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/job/usage"
	"github.com/gresgen/gresgen/internal/job/usage/archive"
	"github.com/gresgen/gresgen/internal/node/stored"
	"github.com/gresgen/gresgen/internal/slurm/jobenv"
	"github.com/gresgen/gresgen/internal/slurm/scontrol"
	"github.com/gresgen/gresgen/tests/sim"
)

func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == ChildCommand {
		if err := Child(os.Args[2:]); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		return
	}
	os.Exit(m.Run())
}

// node records jobs on the first GPU of a simulated node.
type node struct {
	Config
	*sim.Tree
	t *testing.T
}

func newNode(t *testing.T) node {
	tree := sim.Build(t, sim.Fixtures["mi210"]())
	n := node{Config{Node: "c1", RunDir: stored.Dir(tree.Root + "/run"), Archive: archive.Dir(tree.Root + "/usage"),
		Interval: 10 * time.Millisecond, Keep: time.Hour,
		Controller: scontrol.Client{Program: tree.Root + "/scontrol", Timeout: time.Minute}}, tree, t}
	n.Put("/scontrol", "#!/bin/sh\nexec cat $0.$(echo \"$*\" | tr -dc 0-9)")
	n.must(os.Chmod(n.Controller.Program, 0o755))
	return n
}

func (n node) must(err error) {
	n.t.Helper()
	if err != nil {
		n.t.Fatal(err)
	}
}

func (n node) sensor() *usage.Sensor {
	return &usage.Sensor{Machine: n.Machine(), KernelLog: n.Root + "/dev/kmsg"}
}

func (n node) open(id string, shared bool) {
	time.Sleep(time.Millisecond) // A job's start has no finer unit, and tells its runs apart.
	env := jobenv.NoVariables.With(map[string]string{"SLURM_JOB_UID": fmt.Sprint(os.Geteuid())})
	gpus := []gres.GPU{{Vendor: gres.AMD, PCI: sim.Address(0), Files: []string{"/dev/dri/renderD128"}}}
	n.must(n.Open(n.t.Context(), n.sensor(), env, stored.Job{ID: id, Shared: shared}, gpus, nil))
}

func (n node) close(id string) (wasOpen bool) {
	wasOpen, err := n.Close(n.t.Context(), n.sensor(), id, nil)
	n.must(err)
	return wasOpen
}

func (n node) expect(ids, want string) {
	n.t.Helper()
	n.must(n.StartStoring().Await(sim.Patience))
	jobs, err := (&archive.Reader{Dir: n.Archive, UID: os.Geteuid(), Warn: n.must}).Find(strings.Fields(ids))
	n.must(err)
	var got []string
	for _, j := range jobs {
		got = append(got, strings.TrimSpace(fmt.Sprint(j.ID, " ", j.State, " ", j.Account)))
	}
	if strings.Join(got, "; ") != want {
		n.t.Errorf("%q, want %s", got, want)
	}
}

func TestPrologAndEpilog(t *testing.T) {
	n := newNode(t)
	if n.close("1") {
		t.Error("a job without a prolog has a record")
	}
	n.open("1", true)
	n.open("2", true)
	n.Put("/scontrol.1", "JobId=1 JobName=a\n   Account=physics\n   JobState=RUNNING")
	n.expect("1 2", "2 running; 1 running physics")
	if got := n.WithAccounts([]stored.Job{{ID: "1"}, {ID: "2"}}); got[0].Account != "physics" || got[1].Account != "" {
		t.Errorf("the accounts of %+v", got)
	}
	n.close("1")
	n.open("3", false) // Job 2 must have left the GPU.
	n.expect("1 2 3", "3 running; 2 incomplete; 1 finished physics")
	n.open("3", false) // It was requeued.
	n.close("3")
	n.expect("3", "3 finished; 3 incomplete")
}

func TestRecordsWaitForTheFolder(t *testing.T) {
	n := newNode(t)
	n.Put("/usage", "a file")
	n.open("1", false)
	n.close("1")
	sim.Match(t, fmt.Sprint(n.StartStoring().Await(sim.Patience)), "usage is no folder")

	ctx, stop := context.WithCancel(t.Context())
	var told []string
	n.Watch(ctx, n.sensor(), func(err error) {
		told = append(told, fmt.Sprint(err))
		if err == nil {
			stop()
		} else {
			n.Remove("/usage")
		}
	})
	stop()
	sim.Match(t, strings.Join(told, "|"), "is no folder|<nil>")
	n.expect("1", "1 finished")
}

func TestSample(t *testing.T) {
	n := newNode(t)
	expect := func(want sampled) {
		t.Helper()
		want.next = n.Interval
		if got, err := n.sample(t.Context(), n.sensor(), n.Interval); err != nil || got != want {
			t.Errorf("%+v, %v; want %+v", got, err, want)
		}
	}
	expect(sampled{})
	n.open("1", false)
	expect(sampled{hasJobs: true, isFirst: true})
	expect(sampled{hasJobs: true})
	l, err := n.ledger().Read()
	n.must(err)
	if *l.Open[0].Figures().GPUs[0].Busy != 0.25 {
		t.Errorf("%+v", l.Open[0].Figures())
	}
}

func TestTheControllersAnswer(t *testing.T) {
	var never time.Time
	start := time.Date(2026, 3, 14, 12, 0, 0, 0, time.UTC)
	later := start.Add(time.Hour)
	for _, c := range []struct {
		name      string
		state     usage.State
		began     time.Time
		job       scontrol.Job
		wantBegan time.Time
		wantEnded bool
	}{
		{"runs", usage.Running, never, scontrol.Job{ID: "7", State: "RUNNING", Started: start}, start, false},
		{"its epilog runs", usage.Running, start, scontrol.Job{ID: "7", State: "COMPLETING", Started: start}, start, false},
		{"has ended", usage.Running, start, scontrol.Job{ID: "7", State: "FAILED", Started: start}, start, true},
		{"waits again", usage.Running, never, scontrol.Job{ID: "7", State: "PENDING", Started: later}, never, true},
		{"runs again elsewhere", usage.Running, start, scontrol.Job{ID: "7", State: "RUNNING", Started: later}, start, true},
		{"is forgotten", usage.Running, start, scontrol.Job{}, start, true},
		{"was never known", usage.Running, never, scontrol.Job{}, never, false},
		{"is closed, and runs again", usage.Finished, never, scontrol.Job{ID: "7", State: "RUNNING", Started: start}, never, false},
	} {
		e := &usage.Entry{Record: usage.Record{Began: c.began, Job: usage.Job{ID: "7", State: c.state, Start: start}}}
		if ended := (answer{e, c.job}).apply(e); ended != c.wantEnded || !e.Began.Equal(c.wantBegan) {
			t.Errorf("a job that %s: ended is %t, and it began at %v", c.name, ended, e.Began)
		}
	}
}
