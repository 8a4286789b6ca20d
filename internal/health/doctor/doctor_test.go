package doctor

import (
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/hardware/detect"
	"github.com/gresgen/gresgen/internal/hardware/process"
	"github.com/gresgen/gresgen/internal/health"
	"github.com/gresgen/gresgen/internal/health/signal"
	"github.com/gresgen/gresgen/internal/node/hook"
	"github.com/gresgen/gresgen/internal/node/inspect"
	"github.com/gresgen/gresgen/internal/node/render"
	"github.com/gresgen/gresgen/internal/node/stored"
	"github.com/gresgen/gresgen/internal/slurm/scontrol"
	"github.com/gresgen/gresgen/internal/slurm/site"
	"github.com/gresgen/gresgen/tests/sim"
)

const (
	fragmentPath = "/run/gresgen/gres.conf"
	handWritten  = "Name=gpu File=/dev/dri/renderD[128-131]"
)

// node is a healthy simulated node on which the hook has run. A test changes it before the doctor looks.
type node struct {
	*sim.Tree
	t                  *testing.T
	rules              health.Rules
	declared, gresConf string
	// scontrol is the shell command that stands in for that program.
	scontrol string
	failure  error
}

func newNode(t *testing.T) *node {
	n := &node{Tree: sim.Build(t, sim.Fixtures["mi210"]()), t: t, declared: "gpu:4", scontrol: showNode("IDLE", "")}
	n.gresConf = "Include " + n.Root + fragmentPath
	n.rules.Rules = signal.Rules{Sightings: 2, CorrectableLimit: 1, RetiredPageLimit: 1, KernelLog: n.Root + "/dev/kmsg"}
	d := n.doctor()
	if _, err := (hook.Hook{Inspector: d.Inspector, Nodes: stored.Nodes{RunDir: d.Dir}}).Apply(t.Context()); err != nil {
		t.Fatal(err)
	}
	return n
}

func showNode(state, reason string) string {
	return fmt.Sprintf(`printf 'NodeName=c1\nGres=gpu:4\nState=%s\nReason=%s\n'`, state, reason)
}

func barredReason() string {
	const text = "gresgen: xid 0000:30:00.0: Xid 79; it failed its test"
	return fmt.Sprintf("%s (#%06x)", text, crc32.ChecksumIEEE([]byte(text))>>8)
}

func (n *node) doctor() Doctor {
	n.Put("/scontrol", "#!/bin/sh\n"+n.scontrol)
	if err := os.Chmod(n.Root+"/scontrol", 0o755); err != nil {
		n.t.Fatal(err)
	}
	control, dir := scontrol.Client{Program: n.Root + "/scontrol", Timeout: time.Minute}, stored.Dir(n.Root+"/run/gresgen")
	declared := n.Site("NodeName=c1 Sockets=2 CoresPerSocket=8 ThreadsPerCore=2 Gres="+n.declared, n.gresConf)
	inspector := inspect.Inspector{Machine: n.Machine(), Options: detect.Options{Source: detect.Kernel}, Slurm: inspect.Known(declared)}
	monitor := &health.Monitor{Config: health.Config{
		Rules: n.rules, Machine: inspector.Machine, Options: inspector.Options, Processes: process.Table{Root: n.Root},
		Timeout: time.Minute, Slurm: site.Locate(n.Root+"/etc/slurm/slurm.conf", "c1", control), Controller: control,
		Nodes: stored.Nodes{RunDir: dir, StateDir: n.Root + "/var/lib/gresgen"},
	}}
	n.t.Cleanup(monitor.Close)
	return Doctor{Inspector: inspector, Live: true, Dir: dir, Health: monitor, Control: control}
}

// report returns the text of one step. Those that look at this machine's own /dev, /usr and units are left to the end-to-end tests.
func (n *node) report(name codes.Step) string {
	d := n.doctor()
	view, err := d.Look(n.t.Context(), inspect.Request{})
	if err != nil {
		n.t.Fatal(err)
	}
	steps := d.Examine(n.t.Context(), view, n.failure).Steps
	return Report{Steps: slices.DeleteFunc(steps, func(s Step) bool { return s.Name != name })}.Text(render.Style{})
}

func (n *node) unbindLast() {
	n.Remove(sim.PCI(sim.Address(3), "driver"))
	n.Remove(sim.KFD(5, ""))
}

func TestSteps(t *testing.T) {
	nothing := func(*node) {}
	for _, c := range []struct {
		name   string
		change func(*node)
		step   codes.Step
		want   []string
	}{
		{"well", nothing, codes.StepBus, []string{"ok  ", "mi210"}},
		{"well", nothing, codes.StepKFD, []string{"ok  ", "4 GPU nodes"}},
		{"no driver", (*node).unbindLast, codes.StepDriver, []string{"FAIL", sim.Address(3), "[no-driver]"}},
		{"no driver", (*node).unbindLast, codes.StepGPUs, []string{"FAIL", "3 GPUs, but 4 are declared", "![no-driver]"}},
		{"detection failed", func(n *node) { n.failure = errors.New("stuck") }, codes.StepGPUs, []string{"FAIL", "stuck"}},

		{"well", nothing, codes.StepHealth, []string{"ok  ", "4 of 4"}},
		{"no driver is said once", (*node).unbindLast, codes.StepHealth, []string{"3 of 4", "![no-driver]"}},
		{"a missing GPU is said once", func(n *node) { n.Remove("/run/gresgen"); n.declared, n.scontrol = "gpu:5", "exit 1" },
			codes.StepHealth, []string{"ok  ", "4 of 5"}},
		{"a logged fault", func(n *node) { n.Log("amdgpu " + sim.Address(1) + ": amdgpu: GPU reset(2) failed") },
			codes.StepHealth, []string{"FAIL", "[amdgpu-fatal]"}},
		{"reboot without undrain", func(n *node) { n.rules.Drain, n.rules.Reboot = true, true },
			codes.StepHealth, []string{"no RebootProgram"}},
		{"barred", func(n *node) { n.rules.Drain, n.scontrol = true, showNode("IDLE+DRAIN", barredReason()) },
			codes.StepHealth, []string{"FAIL", "barred since", "it failed its test", "gresgen accept"}},
		{"barred", func(n *node) { n.rules.Drain, n.scontrol = true, showNode("IDLE+DRAIN", barredReason()) },
			codes.StepSlurm, []string{"gresgen accept", "!resume"}},
		{"no such test", func(n *node) { n.rules.Drain, n.rules.Undrain, n.rules.ReturnTest = true, true, n.Root+"/none" },
			codes.StepHealth, []string{"FAIL", "return_test cannot run", "!set drain"}},

		{"well", nothing, codes.StepFragment, []string{"ok  ", "included and current"}},
		{"written by hand", func(n *node) { n.gresConf = handWritten }, codes.StepFragment, []string{"ok  ", "not used"}},
		{"AutoDetect", func(n *node) { n.gresConf = "AutoDetect=rsmi" }, codes.StepFragment, []string{"ok  ", "not used"}},
		{"not included", func(n *node) { n.gresConf = "" }, codes.StepFragment, []string{"FAIL", "does not include it"}},
		{"missing", func(n *node) { n.Remove(fragmentPath) }, codes.StepFragment, []string{"FAIL", "gresgen apply"}},
		{"stale", (*node).unbindLast, codes.StepFragment, []string{"FAIL", "differs from what the hook would write"}},
		{"other links", func(n *node) { n.Replace(fragmentPath, "Links=-1,", "Links=-1,1") },
			codes.StepFragment, []string{"warn", "its Links differ"}},
		{"not judged after a failure", func(n *node) { n.unbindLast(); n.failure = errors.New("stuck") },
			codes.StepFragment, []string{"ok  ", "!current"}},

		{"well", nothing, codes.StepSlurm, []string{"ok  ", "c1 is IDLE with Gres=gpu:4"}},
		{"drained", func(n *node) { n.scontrol = showNode("IDLE+DRAIN", "fan") },
			codes.StepSlurm, []string{"warn", "IDLE+DRAIN", "reason is: fan", "state=resume"}},
		{"no answer", func(n *node) { n.scontrol = "exit 1" }, codes.StepSlurm, []string{"warn", "scontrol ping"}},
		{"too many declared", func(n *node) { n.declared = "gpu:5" }, codes.StepSlurm, []string{"FAIL", "[count]"}},
		{"a wrong file", func(n *node) { n.gresConf = "Name=gpu File=/dev/dri/renderD[129-132]" },
			codes.StepSlurm, []string{"FAIL", "renderD132"}},
	} {
		t.Run(fmt.Sprint(c.step, "/", c.name), func(t *testing.T) {
			n := newNode(t)
			c.change(n)
			sim.Match(t, n.report(c.step), c.want...)
		})
	}
}

func TestPlace(t *testing.T) {
	for _, c := range []struct {
		code string
		want string
	}{
		{codes.NoDriver, "driver: error no-driver"},
		{codes.NoKFDNode, "GPUs: error no-kfd-node"}, // Its own step is missing.
		{codes.Confined, "GPUs: warning confined"},
		{codes.Count, ""}, // The step for Slurm has it already.
		{codes.NoSlurm, ""},
	} {
		steps := []Step{{Name: codes.StepDriver}, {Name: codes.StepGPUs}, {Name: codes.StepSlurm}}
		steps[2].Findings = []gres.Finding{{Code: codes.Count}}
		place(steps, gres.Finding{Severity: gres.Warning, Code: c.code, Message: "placed"})
		got := ""
		for _, step := range steps {
			for _, f := range step.Findings {
				if f.Message == "placed" {
					got += fmt.Sprintf("%s: %s %s", step.Name, f.Severity, f.Code)
				}
			}
		}
		if got != c.want {
			t.Errorf("%s: %q, want %q", c.code, got, c.want)
		}
	}
}
