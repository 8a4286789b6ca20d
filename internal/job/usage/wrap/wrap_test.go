package wrap

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/job/usage"
	"github.com/gresgen/gresgen/internal/job/usage/report"
	"github.com/gresgen/gresgen/internal/slurm/jobenv"
	"github.com/gresgen/gresgen/tests/sim"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func gpu(index int) gres.GPU {
	return gres.GPU{Vendor: gres.AMD, PCI: sim.Address(index), Files: []string{fmt.Sprint("/dev/dri/renderD", 128+index)}}
}

// In a script, c catches SIGINT, C catches SIGTERM, w witnesses SIGINT, and a dot lets time pass.
func TestEachSignalArrivesOnce(t *testing.T) {
	for script, want := range map[string]string{
		"c": "[interrupt]", "cw": "[]", "wc": "[]", "w": "[]", "Cw": "[terminated]", "cw.c": "[interrupt]", "w.c": "[interrupt]",
		"c.c": "[interrupt interrupt]",
	} {
		synctest.Test(t, func(t *testing.T) {
			caught, witnessed := make(chan os.Signal), make(chan os.Signal)
			var sent []os.Signal
			var passing sync.WaitGroup
			passing.Go(func() { pass(caught, witnessed, func(sig os.Signal) { sent = append(sent, sig) }) })
			for _, step := range script + "." {
				switch step {
				case 'c':
					caught <- syscall.SIGINT
				case 'C':
					caught <- syscall.SIGTERM
				case 'w':
					witnessed <- syscall.SIGINT
				default:
					time.Sleep(2 * witnessDelay)
				}
			}
			close(caught)
			passing.Wait()
			if fmt.Sprint(sent) != want {
				t.Errorf("%s: %v, want %s", script, sent, want)
			}
		})
	}
}

func TestTheLastRankReportsForAll(t *testing.T) {
	lateWait = 0
	for name, c := range map[string]struct {
		count int
		gpus  [][]gres.GPU
	}{
		"alone":                {1, [][]gres.GPU{{gpu(0), gpu(1)}}},
		"a GPU each":           {2, [][]gres.GPU{{gpu(1)}, {gpu(0)}}},
		"the same GPUs":        {3, [][]gres.GPU{{gpu(0), gpu(1)}, {gpu(0), gpu(1)}, {gpu(1)}}},
		"a rank never arrives": {3, [][]gres.GPU{{gpu(0)}, {gpu(1)}}},
	} {
		tree, parent := sim.Build(t, sim.Fixtures["mi210"]()), t.TempDir()
		count := func(joules uint64) {
			tree.PutEnergy(sim.Address(0), 3, 1<<40+joules<<16)
			tree.PutEnergy(sim.Address(1), 3, 1<<40+joules<<16)
		}
		count(0)
		var meters []*Meter
		for i, gpus := range c.gpus {
			ranks, err := Join(parent, "7.0", jobenv.Rank{Index: i, Count: c.count})
			must(t, err)
			meters = append(meters, &Meter{Sensor: &usage.Sensor{Machine: tree.Machine()}, Interval: time.Millisecond,
				GPUs: gpus, Ranks: ranks,
				Covers: Covers(jobenv.NoVariables, gpus, nil)})
			must(t, meters[i].Start(t.Context()))
		}
		count(50)
		for i, m := range meters {
			record, err := m.Stop(t.Context())
			must(t, err)
			if (record != nil) != (i == len(meters)-1) || record != nil && (len(record.GPUs) != 2 || *record.Total.Joules != 100) {
				t.Errorf("%s: rank %d reports %+v", name, i, record)
			}
		}
		if left, _ := os.ReadDir(parent); len(left) > 0 {
			t.Errorf("%s: %v is left", name, left)
		}
	}
}

func TestRanksMeetOnlyInTheirOwnFolder(t *testing.T) {
	parent := t.TempDir()
	must(t, os.Symlink(t.TempDir(), fmt.Sprintf("%s/gresgen-usage-%d-7.0", parent, os.Getuid())))
	_, err := Join(parent, "7.0", jobenv.Rank{Count: 2})
	sim.Match(t, fmt.Sprint(err), "not this user's own folder")
}

func TestCovers(t *testing.T) {
	first, second := gpu(0), gpu(1)
	first.Partition = &gres.Partition{Mode: "DPX"}
	second.PCI, second.Partition = first.PCI, first.Partition
	both := []gres.GPU{first, second}
	for _, c := range []struct {
		name, env string
		own, all  []gres.GPU
		want      string
	}{
		{"a whole GPU", "", []gres.GPU{gpu(0)}, nil, "[]"},
		{"shards", "SLURM_SHARDS_ON_NODE=2", []gres.GPU{gpu(0)}, nil, "[shared not-own-energy]"},
		{"MPS", "SLURM_JOB_ID=1 CUDA_MPS_ACTIVE_THREAD_PERCENTAGE=50", []gres.GPU{gpu(0)}, nil, "[shared not-own-energy]"},
		{"one partition", "", both[:1], both, "[not-own-energy]"},
		{"all partitions", "", both, both, "[]"},
		{"others may be hidden", "", both, nil, "[not-own-energy]"},
	} {
		if got := fmt.Sprint(Covers(jobenv.NoVariables.With(sim.Variables(c.env)), c.own, c.all)(c.own[0])); got != c.want {
			t.Errorf("%s: %s, want %s", c.name, got, c.want)
		}
	}
}

func TestDescribe(t *testing.T) {
	for env, want := range map[string]string{
		"USER=u1": "  u1 app 0",
		"SLURM_JOB_ID=9 SLURM_ARRAY_JOB_ID=7 SLURM_ARRAY_TASK_ID=2 SLURM_JOB_USER=u2 USER=u1 SLURM_JOB_NUM_NODES=4": "9 7_2 u2 app 4",
		"SLURM_JOB_ID=9 USER=u1 SLURM_JOB_NAME=train SLURM_JOB_NUM_NODES=4 SLURM_STEP_NUM_NODES=2":                  "9  u1 train 2",
	} {
		r := Describe(jobenv.NoVariables.With(sim.Variables(env)), "c1", "/bin/app")
		if got := fmt.Sprint(r.ID, " ", r.Alias, " ", r.User, " ", r.Name, " ", r.Nodes); got != want {
			t.Errorf("%s: %q, want %q", env, got, want)
		}
	}
}

func TestNodesWriteOneFile(t *testing.T) {
	path, now := t.TempDir()+"/usage.json", time.Now()
	write := func(step, node string) {
		job := usage.Job{ID: "7", Step: step, State: usage.Finished, Start: now, End: now, GPUs: []usage.GPU{{Node: node}}}
		if err := WriteOutput(path, usage.Record{Node: node, Job: job}, true); err != nil {
			t.Error(err)
		}
	}
	expect := func(want string) {
		t.Helper()
		jobs, err := report.ReadJSON(path)
		must(t, err)
		var nodes []string
		for _, g := range jobs[0].GPUs {
			nodes = append(nodes, g.Node)
		}
		if len(jobs) != 1 || !slices.Equal(nodes, strings.Fields(want)) {
			t.Errorf("%+v, want one job on %s", jobs, want)
		}
	}
	must(t, os.WriteFile(path, []byte("something else"), 0o600))
	var nodes sync.WaitGroup
	for _, node := range strings.Fields("c1 c2 c3 c4") {
		nodes.Go(func() { write("0", node) })
	}
	nodes.Wait()
	expect("c1 c2 c3 c4")
	write("1", "c9")
	expect("c9")
}
