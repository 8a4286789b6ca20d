package record

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/fileio"
	"github.com/gresgen/gresgen/internal/hardware/process"
	"github.com/gresgen/gresgen/internal/job/usage"
	"github.com/gresgen/gresgen/internal/job/usage/archive"
	"github.com/gresgen/gresgen/internal/node/jobs"
	"github.com/gresgen/gresgen/internal/node/stored"
	"github.com/gresgen/gresgen/internal/ranges"
	"github.com/gresgen/gresgen/internal/slurm/scontrol"
	"github.com/gresgen/gresgen/tests/sim"
)

func init() { runtime.LockOSThread() } // strace counts the calls of each thread apart.

func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == ChildCommand {
		_ = Child(os.Args[2:]) // The tests look at what it has stored.
		return
	}
	m.Run()
}

// node has no controller, so that a job is settled as soon as its epilog has ended.
type node struct {
	*Recorder
	t    *testing.T
	name string
}

func newNode(t *testing.T, name, share string) node {
	dir := sim.TempDir(t)
	if err := os.WriteFile(dir+"/squeue", []byte("#!/bin/sh\necho Invalid job id; exit 1"), 0o755); err != nil {
		t.Fatal(err)
	}
	return node{New(Config{
		RunDir: stored.Dir(dir + "/run"), StateDir: dir + "/state", Archive: archive.Dir(share),
		Interval: time.Second, Keep: 24 * time.Hour,
		Controller: scontrol.Client{Program: dir + "/scontrol", Timeout: time.Minute}, Processes: process.Table{Root: dir},
	}), t, name}
}

func (n node) must(errs ...error) {
	n.t.Helper()
	if err := errors.Join(errs...); err != nil {
		n.t.Error(err)
	}
}

func (n node) job(id int) (jobs.Job, usage.Reading) {
	gpus := []gres.GPU{{PCI: fmt.Sprint(id), Files: []string{fmt.Sprint("gpu", id)}}}
	return jobs.Job{Cluster: "lab", ID: fmt.Sprint(id), Node: n.name, UID: os.Geteuid(), GPUs: gpus},
		usage.Reading{Moment: jobs.Now(), GPUs: gpus}
}

func (n node) prolog(id int) {
	job, reading := n.job(id)
	n.must(New(n.Config).Begin(n.t.Context(), job, reading))
}

func (n node) epilog(id int) {
	seen, reading := n.job(id)
	r := New(n.Config)
	job, err := r.End(n.t.Context(), seen, reading, 0)
	n.must(err, r.Checked(n.t.Context(), job.Key(), nil))
}

func (n node) store() error { return New(n.Config).Store(n.t.Context()) }

func (n node) reboot() { n.must(os.RemoveAll(string(n.RunDir))) }

func (n node) stored() string {
	var found []string
	reader := archive.Reader{Dir: n.Archive}
	err := reader.Records(archive.Query{}, func(r usage.Record) { found = append(found, r.ID+" "+string(r.State)) })
	slices.Sort(found)
	if err != nil && !errors.Is(err, os.ErrNotExist) || reader.Damage != nil {
		n.t.Error(err, reader.Damage)
	}
	return strings.Join(found, ", ")
}

func (n node) expect(when, want string) {
	n.t.Helper()
	if got := n.stored(); got != want {
		n.t.Errorf("%s: %q, want %q", when, got, want)
	}
}

func TestRecordsWaitAcrossAReboot(t *testing.T) {
	share := sim.TempDir(t) + "/usage"
	n := newNode(t, "c1", share)
	n.prolog(1)
	n.prolog(2)
	n.must(n.store())
	n.expect("after the prologs", "1 running, 2 running")

	n.must(os.Rename(share, share+".away"))
	n.epilog(1)
	sim.Match(t, fmt.Sprint(n.store()), "probably not mounted")
	sim.Match(t, fmt.Sprint(n.Backlog()), "{1 0 ", "holds back 1 record of jobs", "not mounted")
	n.reboot()
	sim.Match(t, fmt.Sprint(n.Backlog()), "{1 0 ", "since the boot")

	n.must(os.Rename(share+".away", share), n.store())
	n.expect("once the folder is back", "1 finished, 2 incomplete")
	sim.Match(t, fmt.Sprint(n.Backlog()), "{0 0 []}")
}

func TestAStatelessNodeCountsNoRunTwice(t *testing.T) {
	n := newNode(t, "c1", sim.TempDir(t)+"/usage")
	n.prolog(1)
	n.must(n.store())
	path := string(n.Archive) + "/site/running,lab,c1"
	running, err := os.ReadFile(path)
	n.epilog(1)
	n.must(err, n.store(), os.WriteFile(path, running, 0o644), os.RemoveAll(n.StateDir)) // It dies before it has removed that file.
	n.reboot()
	n.prolog(2)
	n.must(n.store())
	n.expect("after its next job's prolog", "1 finished, 2 running")
}

func TestAJobThatEndsDuringAStoreIsKept(t *testing.T) {
	n := newNode(t, "c1", sim.TempDir(t)+"/usage")
	n.prolog(1)
	n.prolog(2)
	n.must(n.store())
	n.epilog(1)
	release, err := fileio.Lock(t.Context(), string(n.ledger.Dir)+"/storing", 0)
	n.must(err)
	var stores sync.WaitGroup
	stores.Go(func() { n.must(n.store()) })
	for registry := (&jobs.Registry{Jobs: make([]*jobs.Job, 2)}); len(registry.Jobs) == 2; time.Sleep(time.Millisecond) {
		registry, _ = n.registry.Read()
	}
	n.epilog(2)
	release()
	stores.Wait()
	n.must(n.store())
	n.expect("in the end", "1 finished, 2 finished")
}

func TestAJobThatEndsAfterTheSpoolWasListedIsNotTakenForLost(t *testing.T) {
	n := newNode(t, "c1", sim.TempDir(t)+"/usage")
	n.prolog(1)
	n.must(n.store())
	s := sending{Recorder: n.Recorder, destination: n.spool().Destination(n.Archive)}
	store, err := n.spool().Open(&s.destination, n.Processes.Root)
	if err != nil {
		t.Fatal(err)
	}
	defer store.Close()
	s.store = store
	n.epilog(1)
	n.must(n.askController(t.Context()), n.spoolEnded(t.Context()), s.sendOpen(nil))
	n.expect("after the store that has missed its end", "1 running")
	n.must(n.store())
	n.expect("after the next", "1 finished")
}

// storeUnder runs a store in a process of its own, and has strace spoil one of its calls, or all from that on.
func (n node) storeUnder(random *rand.Rand) {
	calls := []string{"openat", "write", "fsync", "renameat", "renameat2", "unlinkat", "mkdirat", "fchmod", "flock", "getdents64"}
	call := calls[random.IntN(len(calls))]
	when := 1 + random.IntN(map[string]int{"openat": 90, "getdents64": 20}[call]+10)
	fault := fmt.Sprintf("%s:signal=KILL:when=%d", call, when)
	if random.IntN(3) == 0 {
		call = []string{"write", "fsync", "mkdirat", "renameat"}[random.IntN(4)]
		fault = fmt.Sprintf("%s:error=ENOSPC:when=%d%s", call, 1+random.IntN(10), []string{"", "+"}[random.IntN(2)])
	}
	config, _ := json.Marshal(n.Config)
	_ = exec.Command("strace", "-o", "/dev/null", "-e", "trace="+call, "-e", "inject="+fault, os.Args[0], ChildCommand, string(config),
		"").Run()
}

// STORES=0-99 plays more seeds.
func TestEachJobIsCountedOnceWhateverHappens(t *testing.T) {
	sim.Need(t, "strace")
	if exec.Command("strace", "-o", "/dev/null", "true").Run() != nil {
		t.Skip("needs ptrace")
	}
	seeds, err := ranges.Parse(cmp.Or(os.Getenv("STORES"), "0-2"))
	if err != nil {
		t.Fatal(err)
	}
	for _, seed := range seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			playStores(t, uint64(seed))
		})
	}
}

func playStores(t *testing.T, seed uint64) {
	const nodeCount, jobsEach = 3, 12
	top := sim.TempDir(t)
	share := top + "/usage"
	// The share is a link, so that it can be changed at once for an empty mount point.
	mount := func(name string) {
		err := errors.Join(os.MkdirAll(top+"/"+name, 0o755), os.Symlink(name, share+".new"), os.Rename(share+".new", share))
		if err != nil {
			t.Error(err)
		}
	}
	mount("server")
	var nodes []node
	var want []string
	var all sync.WaitGroup
	var mounting sync.Mutex
	for i := range nodeCount {
		n := newNode(t, fmt.Sprint("c", i), share)
		n.prolog(100 * (i + 1))
		n.must(n.store())
		nodes = append(nodes, n)
		for j := range jobsEach + 1 {
			want = append(want, fmt.Sprint(100*(i+1)+j, " finished"))
		}
	}
	for i, n := range nodes {
		all.Go(func() {
			var stores sync.WaitGroup
			random, first := rand.New(rand.NewPCG(seed, uint64(i))), 100*(i+1)
			for id := first + 1; id <= first+jobsEach; id++ {
				own := rand.New(rand.NewPCG(random.Uint64(), 0))
				stores.Go(func() { n.storeUnder(own) })
				time.Sleep(time.Duration(random.IntN(60)) * time.Millisecond)
				n.prolog(id)
				n.epilog(id - 1)
				if random.IntN(2) == 0 {
					stores.Wait()
				}
				_ = os.Remove(top + "/server/site/.tidied") // Each store also merges files.
				if random.IntN(6) == 0 {
					mounting.Lock()
					mount([]string{"server", "server", "empty"}[random.IntN(3)])
					mounting.Unlock()
				}
			}
			n.epilog(first + jobsEach)
			stores.Wait()
		})
	}
	all.Wait()
	mount("server")
	for _, n := range nodes {
		for try := 0; try < 600 && (n.store() != nil || n.hasJobs()); try++ {
			time.Sleep(100 * time.Millisecond)
		}
		sim.Match(t, fmt.Sprint(n.Backlog()), "{0 0 []}")
	}
	nodes[0].expect("in the end", strings.Join(want, ", "))
	if left, _ := os.ReadDir(top + "/empty"); len(left) > 0 {
		t.Errorf("the mount point has %v", left)
	}
}

func (n node) hasJobs() bool {
	registry, err := n.registry.Read()
	return err != nil || len(registry.Jobs) > 0
}

func TestAGPUThatRunsHotJobAfterJob(t *testing.T) {
	// Each job gives the first two GPUs' shares of time at the heat limit. An idle GPU is -, and an unknown share ?.
	for jobsShares, want := range map[string]int{
		"3,0 3,0 3,0": 1, "3,0 3,0": 0, "3,0 3,0 0,0 3,0": 0, "3,0 -,0 3,0 ?,0 3,0": 1, "3,3 3,3 3,3": 0, "3,0 3,0 3,0 0,0": 0,
	} {
		h := heat{GPUs: map[string]hotGPU{}}
		for run, shares := range strings.Fields(jobsShares) {
			var gpus []usage.GPU
			for i, digit := range strings.Split(shares, ",") {
				busy, share := 1.0, map[string]float64{"3": 0.3}[digit]
				g := usage.GPU{PCI: fmt.Sprint(i), Busy: &busy, HeatLimited: &share}
				switch digit {
				case "-":
					busy = 0
				case "?":
					g.HeatLimited = nil
				}
				gpus = append(gpus, g)
			}
			h.take(fmt.Sprint(run), gpus)
			h.take(fmt.Sprint(run), gpus) // A store may be tried again.
		}
		if got := h.findings([]string{"0", "1", "2"}); len(got) != want {
			t.Errorf("after %s: %v", jobsShares, got)
		}
	}
}
