package health

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/hardware/detect"
	"github.com/gresgen/gresgen/internal/hardware/process"
	"github.com/gresgen/gresgen/internal/hardware/sysfs"
	"github.com/gresgen/gresgen/internal/health/phase"
	"github.com/gresgen/gresgen/internal/health/signal"
	"github.com/gresgen/gresgen/internal/node/hook"
	"github.com/gresgen/gresgen/internal/node/inspect"
	"github.com/gresgen/gresgen/internal/node/stored"
	"github.com/gresgen/gresgen/internal/slurm/scontrol"
	"github.com/gresgen/gresgen/internal/slurm/site"
	"github.com/gresgen/gresgen/tests/sim"
)

type rig struct {
	*Monitor
	*sim.Tree
	t     *testing.T
	slurm *controller
	// failing maps the end of a path to the unix.Errno with which reading it fails. A read can outlive a pass that has timed out.
	failing sync.Map
}

func newRig(t *testing.T, n sim.Node, declaredGres string) *rig {
	r := &rig{Tree: sim.Build(t, n), t: t, slurm: &controller{}}
	r.Put("/slurm.conf", "NodeName=c1 "+declaredGres)
	r.Monitor = &Monitor{Config: Config{
		Rules: Rules{Drain: true, Undrain: true, ReturnWindow: 7 * 24 * time.Hour, ReturnTestTimeout: time.Minute, Rules: signal.Rules{
			Sightings: 2, UncorrectableLimit: 1, CorrectableLimit: 1, RetiredPageLimit: 1, KernelLog: r.Root + "/dev/kmsg"}},
		Machine: detect.Machine{Files: &sysfs.Guard{FS: r, Patience: time.Minute}}, Processes: process.Table{Root: r.Root},
		Options: detect.Options{Source: detect.Kernel}, Timeout: time.Minute, Controller: r.slurm,
		Slurm: site.Locate(r.Root+"/slurm.conf", "c1", scontrol.Client{Timeout: time.Minute}),
		Nodes: stored.Nodes{StateDir: r.Root + "/var/lib/gresgen", RunDir: stored.Dir(r.Root + "/run/gresgen")}}}
	r.Runtime = &runtimeStandIn{}
	r.Mkdir("/var/lib/gresgen")
	t.Cleanup(func() { r.Close() })
	return r
}

func (r *rig) Read(kind sysfs.Kind, path string) (string, error) {
	for suffix, errno := range r.failing.Range {
		if strings.HasSuffix(path, suffix.(string)) {
			return "", &fs.PathError{Op: "read", Path: path, Err: errno.(unix.Errno)}
		}
	}
	return sysfs.Host{Root: r.Root}.Read(kind, path)
}

func (r *rig) inspector() inspect.Inspector {
	return inspect.Inspector{Machine: r.Config.Machine, Options: r.Options, Slurm: r.Slurm}
}

func (r *rig) apply() {
	if _, err := (hook.Hook{Inspector: r.inspector(), Nodes: stored.Nodes{RunDir: r.RunDir}}).Apply(r.t.Context()); err != nil {
		r.t.Fatal(err)
	}
	r.Remove("/run/gresgen/in-use.json") // The hook keeps this for any slurmd that runs on the machine.
}

func (r *rig) accept() Acceptance {
	view, lookErr := r.inspector().Look(r.t.Context(), inspect.Request{Hardware: detect.Extent{SkipConfirmation: true}})
	accepted, err := (&Monitor{Config: r.Config, Now: r.Now}).Accept(r.t.Context(), view.Node)
	if err := errors.Join(lookErr, err); err != nil {
		r.t.Fatal(err)
	}
	return accepted
}

// expect runs two passes, and demands these faults and no others.
func (r *rig) expect(codes ...string) Report {
	r.t.Helper()
	r.Pass(r.t.Context())
	report := r.Pass(r.t.Context())
	var got []string
	for _, f := range report.Findings {
		if f.Severity == gres.Error {
			got = append(got, f.Code)
		}
	}
	if !slices.Equal(got, codes) {
		r.t.Errorf("faults %q, want %q: %+v", got, codes, report.Findings)
	}
	return report
}

func (r *rig) pullLast() {
	r.Remove(sim.PCI(sim.Address(3), ""))
	r.Remove(sim.KFD(5, ""))
	r.Remove("/dev/dri/renderD131")
}

func mi210() sim.Node { return sim.Fixtures["mi210"]() }

func TestErrorsOfAResetNeverDrain(t *testing.T) {
	r := newRig(t, sim.Fixtures["modes-interleave"](), "Gres=gpu:4")
	r.apply()
	r.accept()
	r.slurm.calls = 0
	const suffixes = "/properties 3/properties /nodes /devices /class /vendor /device /driver /config /ras _err_count _bad_pages " +
		"_partition renderD137 _width"
	for _, errno := range []unix.Errno{unix.EPERM, unix.EBUSY, unix.EINVAL, unix.EACCES, unix.EIO} {
		for suffix := range strings.FieldsSeq(suffixes) {
			r.failing.Clear()
			r.failing.Store(suffix, errno)
			r.expect()
			if t.Failed() {
				t.Fatal(suffix, errno)
			}
		}
	}
	if r.slurm.calls > 0 {
		t.Errorf("%d calls to the controller", r.slurm.calls)
	}
}

func TestAFaultSeenOnceIsNone(t *testing.T) {
	r := newRig(t, mi210(), "")
	r.accept()
	r.slurm.calls = 0
	for range 3 {
		restore := r.Hide(sim.PCI(sim.Address(0), ""))
		if report := r.Pass(t.Context()); !report.Suspect || gres.HasError(report.Findings) || r.slurm.calls > 0 {
			t.Fatalf("%+v", report)
		}
		restore()
		r.Pass(t.Context())
	}
}

func TestALossNeverBecomesNormal(t *testing.T) {
	r := newRig(t, mi210(), "") // a dynamic node, without a record
	r.apply()
	r.pullLast()
	for range 2 {
		r.apply()
		r.expect("gpu-lost")
	}
	r.accept()
	r.expect()

	rebooted := newRig(t, mi210(), "Gres=gpu:4")
	rebooted.pullLast()
	rebooted.apply()
	rebooted.expect("gpu-count")

	early := newRig(t, mi210(), "")
	early.apply()
	early.pullLast()
	early.accept()
	early.expect("gpu-lost") // Slurm still sends jobs to it.
}

func TestRenumberingMattersOnlyWithinABoot(t *testing.T) {
	n := mi210()
	r := newRig(t, n, "Gres=gpu:4")
	r.accept()
	for i := range n.AMD {
		n.AMD[i].Minor++
	}
	r.AddAMD(n)
	r.expect()
	r.apply()
	n.AMD = append(n.AMD[1:], n.AMD[0])
	r.AddAMD(n)
	r.expect("order-changed")
}

func TestPartitionChange(t *testing.T) {
	n := sim.Node{CPU: mi210().CPU, AMD: []sim.AMD{{Card: sim.MI300X, PCI: sim.Address(0), Minor: 128, Mode: "SPX"}}}
	r := newRig(t, n, "Gres=gpu:mi300x:1")
	r.apply()
	r.accept()
	n.AMD[0].Mode, n.AMD[0].Partitions = "CPX", 8
	r.AddAMD(n)
	r.expect("partition-changed")
	if !strings.Contains(r.slurm.node.Reason, "from SPX to CPX; declare Gres=gpu:mi300x_cpx:8") {
		t.Error(r.slurm.node.Reason)
	}
	r.apply()
	r.expect("partition-changed")
	r.Put("/slurm.conf", "NodeName=c1 Gres=gpu:mi300x_cpx:8")
	r.expect()
	r.accept()
	r.Remove(sim.KFD(9, ""))
	r.expect("partition-lost")
}

func TestOnlyNewUncorrectableErrorsCount(t *testing.T) {
	r := newRig(t, mi210(), "")
	r.DrainUncorrectable, r.UncorrectableLimit = true, 2
	counter := sim.PCI(sim.Address(1), "ras/umc_err_count")
	for _, step := range []struct {
		count  string
		faults []string
	}{{"5", nil}, {"6", nil}, {"7", []string{"ecc-uncorrectable"}}, {"0", nil}, {"2", []string{"ecc-uncorrectable"}}} {
		r.Put(counter, "ue: "+step.count+"\nce: 0")
		r.expect(step.faults...)
	}
	r.Put(counter, "Query currently inaccessible")
	r.expect()
	if r.slurm.node.Reason == "" {
		t.Error("undrained while the counter could not be read")
	}
	r.Put(counter, "ue: 2\nce: 0")
	r.accept()
	r.expect()
	if r.slurm.node.Reason != "" {
		t.Error("still drained after accept")
	}
}

func TestADrainThatTimedOutIsStillOurs(t *testing.T) {
	r := newRig(t, mi210(), "")
	r.accept()
	r.slurm.late, r.QuietPeriod = true, time.Hour
	restore := r.Hide(sim.PCI(sim.Address(0), ""))
	if action := r.expect("gpu-lost").Action; action.Kind != "failed" {
		t.Error(action)
	}
	restore()
	r.Monitor = &Monitor{Config: r.Config}
	if status := r.expect().Status; status.Phase != phase.Quiet {
		t.Error(status)
	}
	r.QuietPeriod = 0
	if action := r.Pass(t.Context()).Action; action.Kind != "undrained" {
		t.Error(action)
	}
}

func TestStoredState(t *testing.T) {
	// This is as version 1 wrote it, in some other boot.
	const version1 = `{"format":"gresgen-state","version":1,"boot":"b","draining":true,"reasons":["gresgen: x"],` +
		`"quiet_since":"2026-01-01T00:00:00Z","uncorrectable":{"0000:14:00.0/umc":2}}`
	for content, want := range map[string]struct{ undrained, rewritten bool }{
		version1: {true, true}, version1[:40]: {false, true}, strings.Replace(version1, `"version":1`, `"version":4`, 1): {false, false},
	} {
		r := newRig(t, mi210(), "")
		r.slurm.node = scontrol.Node{State: []string{"DRAIN"}, Reason: "gresgen: x"}
		path := filepath.Join(r.StateDir, stateFile)
		if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
			t.Fatal(err)
		}
		r.expect()
		after, _ := os.ReadFile(path)
		undrained, rewritten := r.slurm.node.Reason == "", string(after) != content
		if undrained != want.undrained || rewritten != want.rewritten {
			t.Errorf("%s: undrained %t, rewritten %t", content, undrained, rewritten)
		}
	}
}
