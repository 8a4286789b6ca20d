package hook_test

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/hardware/detect"
	"github.com/gresgen/gresgen/internal/hardware/sysfs"
	"github.com/gresgen/gresgen/internal/node/hook"
	"github.com/gresgen/gresgen/internal/node/inspect"
	"github.com/gresgen/gresgen/internal/node/stored"
	"github.com/gresgen/gresgen/slurmconf"
	"github.com/gresgen/gresgen/tests/sim"
)

func TestMain(m *testing.M) {
	sim.Main()
	os.Exit(m.Run())
}

type read struct {
	kind sysfs.Kind
	path string
}

type readFunc func(read) (string, error)

func (f readFunc) Read(kind sysfs.Kind, path string) (string, error) { return f(read{kind, path}) }

const deadline = 30 * time.Second

// apply runs the hook on a simulated clock, in a fresh folder, and returns all that it said and the fragment.
func apply(t *testing.T, wait time.Duration, files readFunc) (n *gres.Node, said, fragment string) {
	t.Helper()
	dir := stored.Dir(t.TempDir())
	h := hook.Hook{Nodes: stored.Nodes{RunDir: dir}, Wait: wait, Inspector: inspect.Inspector{
		Machine: detect.Machine{Files: &sysfs.Guard{FS: files, Patience: time.Second}},
		Options: detect.Options{Source: detect.Kernel},
		Slurm:   inspect.Known{Name: "c1"},
	}}
	ctx, cancel := context.WithTimeout(t.Context(), deadline)
	defer cancel()
	start := time.Now()
	out, err := h.Apply(ctx)
	if took := time.Since(start); took > deadline+hook.Grace {
		t.Errorf("outlasted its deadline: %s", took)
	}
	content, readErr := os.ReadFile(dir.Fragment())
	if readErr != nil {
		t.Fatal(readErr)
	}
	for _, f := range out.Node.Findings {
		if f.Severity != gres.Info || f.Code == "excluded" {
			said += f.Summary() + "\n"
		}
	}
	if err != nil {
		said += "failed: " + err.Error()
	}
	return dir.Node(nil), said, string(content)
}

//nolint:unparam // The entries share one signature.
var faults = map[string]func(ctx context.Context, good string) (string, error){
	"missing": func(context.Context, string) (string, error) { return "", unix.ENOENT },
	"empty":   func(context.Context, string) (string, error) { return "", nil },
	"garbled": func(context.Context, string) (string, error) {
		return "-7 \x00\xff#\"\n9999999999999999999999 ,-\n", nil
	},
	"cut short":  func(_ context.Context, good string) (string, error) { return good[:len(good)/2], nil },
	"huge":       func(context.Context, string) (string, error) { return strings.Repeat("1", 1<<20), nil },
	"too large":  func(context.Context, string) (string, error) { return "", unix.EFBIG },
	"unreadable": func(context.Context, string) (string, error) { return "", unix.EACCES },
	"failing":    func(context.Context, string) (string, error) { return "", unix.EIO },
	"blocking": func(ctx context.Context, _ string) (string, error) {
		<-ctx.Done()
		return "", unix.EINTR
	},
}

// Each file that detection reads goes bad in each way.
func TestEveryFileInEveryWay(t *testing.T) {
	for _, fixture := range []string{"mi210", "modes-interleave", "a100-mig"} {
		t.Run(fixture, func(t *testing.T) {
			t.Parallel()
			node := sim.Fixtures[fixture]()
			host := sysfs.Host{Root: sim.Build(t, node).Root}
			var reads []read
			var mu sync.Mutex
			good, _, _ := apply(t, time.Second, func(r read) (string, error) {
				mu.Lock()
				if !slices.Contains(reads, r) {
					reads = append(reads, r)
				}
				mu.Unlock()
				return host.Read(r.kind, r.path)
			})
			fragments := map[string]string{}
			for _, victim := range reads {
				for name, fault := range faults {
					synctest.Test(t, func(t *testing.T) {
						n, said, fragment := apply(t, time.Second, func(r read) (string, error) {
							content, err := host.Read(r.kind, r.path)
							if r != victim {
								return content, err
							}
							content, err = fault(t.Context(), content)
							if err != nil {
								err = &fs.PathError{Op: "read", Path: r.path, Err: err}
							}
							return content, err
						})
						if problem := judge(good, n, said, fragment, host, victim); problem != "" {
							t.Errorf("%s %s: %s\n%s\n%s", victim.path, name, problem, said, fragment)
						}
						fragments[fragment] = slurmconf.NodeLine("c1", gres.Slurm{Geometry: good.Slurm.Geometry, Gres: n.Slurm.Gres})
					})
				}
			}
			t.Logf("%d reads, %d runs, %d different fragments", len(reads), len(reads)*len(faults), len(fragments))
			t.Run("slurmd takes them all", func(t *testing.T) { feedSlurmd(t, node, fragments) })
		})
	}
}

func judge(good, n *gres.Node, said, fragment string, host sysfs.Host, victim read) (problem string) {
	conf, err := slurmconf.ReadGresConf("f", "c1", map[string]string{"f": fragment})
	if err != nil || n == nil {
		return fmt.Sprint("unreadable files: ", err)
	}
	exists := func(path string) bool {
		_, err := host.Read(sysfs.Device, path)
		return err == nil
	}
	for _, f := range slurmconf.Check(n, slurmconf.Setup{GresConf: conf, Exists: exists}) {
		if f.Effect != "" {
			return f.Summary()
		}
	}
	for _, g := range good.GPUs {
		// A shorter listing of a GPU's instances is just what fewer instances look like.
		fewerInstances := g.MIG != nil && victim.kind == sysfs.Dir && strings.Contains(victim.path, "/mig")
		listed := slices.ContainsFunc(conf.Records, func(r slurmconf.Record) bool { return r.Names(g) })
		if !listed && !fewerInstances && !strings.Contains(said, g.PCI) && !strings.Contains(said, "failed: ") {
			return g.Label() + " is lost in silence"
		}
	}
	return ""
}

func feedSlurmd(t *testing.T, node sim.Node, fragments map[string]string) {
	h := sim.Boot(t, node)
	sim.Need(t, "slurmd", "munged")
	h.StartMunge() // Newer releases want it even for -G.
	for fragment, line := range fragments {
		h.Configure(fragment, line)
		r := h.Run("slurmd", "-G")
		if r.Code != 0 || strings.Contains(r.Err, "fatal") || strings.Count(r.Err, "Gres Name=gpu") < strings.Count(fragment, "Name=gpu") {
			t.Errorf("%s\n%s", fragment, r)
		}
	}
}

// NVIDIA's driver holds a lock while it starts a GPU, and its files wait for that.
func TestSlowReadsAreRetried(t *testing.T) {
	host := sysfs.Host{Root: sim.Build(t, sim.Fixtures["a100"]()).Root}
	for name, slowReads := range map[string]int32{"once": 1, "every time": 1000} {
		for _, wait := range []time.Duration{0, 20 * time.Second} {
			synctest.Test(t, func(t *testing.T) {
				var reads atomic.Int32
				n, said, _ := apply(t, wait, func(r read) (string, error) {
					if strings.HasSuffix(r.path, sim.Address(1)+"/information") && reads.Add(1) <= slowReads {
						time.Sleep(2500 * time.Millisecond)
					}
					return host.Read(r.kind, r.path)
				})
				if len(n.GPUs) != 4 || said != "" {
					t.Errorf("%s, with a wait of %s: %d GPUs; %s", name, wait, len(n.GPUs), said)
				}
			})
		}
	}
}

// The look that ends the wait must have time to finish, or the hook would not know what it had waited for.
func TestSlowLookAtTheEndOfTheWait(t *testing.T) {
	tree := sim.Build(t, sim.Fixtures["mi210"]())
	tree.Remove(sim.PCI(sim.Address(1), "driver"))
	tree.Remove(sim.KFD(3, ""))
	host := sysfs.Host{Root: tree.Root}
	synctest.Test(t, func(t *testing.T) {
		_, said, _ := apply(t, time.Second, func(r read) (string, error) {
			time.Sleep(10 * time.Millisecond)
			return host.Read(r.kind, r.path)
		})
		if !strings.Contains(said, "stopped waiting for "+sim.Address(1)) {
			t.Errorf("the hook said: %s", said)
		}
	})
}
