package hook_test

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/hardware/detect"
	"github.com/gresgen/gresgen/internal/node/hook"
	"github.com/gresgen/gresgen/internal/node/inspect"
	"github.com/gresgen/gresgen/internal/node/stored"
	"github.com/gresgen/gresgen/tests/sim"
)

// machine is a simulated node and its hook. A test changes either between two runs.
type machine struct {
	*sim.Tree
	hook.Hook
}

func newMachine(t *testing.T, fixture string) *machine {
	tree := sim.Build(t, sim.Fixtures[fixture]())
	m := &machine{tree, hook.Hook{
		Nodes:     stored.Nodes{RunDir: stored.Dir(tree.Root + "/run/gresgen"), StateDir: tree.Root + "/var/lib/gresgen"},
		Inspector: inspect.Inspector{Machine: tree.Machine(), Options: detect.Options{Source: detect.Kernel}},
	}}
	m.Put("/dev/full", "")
	m.declare("Gres=gpu:4")
	return m
}

func (m *machine) declare(resources string) {
	m.Slurm = inspect.Known(m.Site("NodeName=c1 Sockets=2 CoresPerSocket=8 ThreadsPerCore=2 "+resources, "Include "+m.RunDir.Fragment()))
}

// apply runs the hook, and returns the fragment, the findings and the error.
func (m *machine) apply(t *testing.T) string {
	out, err := m.Apply(t.Context())
	fragment := m.Get("/run/gresgen/gres.conf")
	return fmt.Sprintf("%s%d GPU lines\nfindings: %v\nerror: %v", fragment, strings.Count(fragment, "\nName=gpu"), out.Node.Findings, err)
}

// The changes that a case can make.
var (
	loseGPU = func(m *machine) {
		m.Remove(sim.PCI(sim.Address(3), ""))
		m.Remove(sim.KFD(5, ""))
	}
	reorderGPUs = func(m *machine) {
		first, second := m.Get(sim.KFD(2, "properties")), m.Get(sim.KFD(3, "properties"))
		m.Put(sim.KFD(2, "properties"), strings.TrimSpace(second))
		m.Put(sim.KFD(3, "properties"), strings.TrimSpace(first))
	}
	loseFile  = func(m *machine) { m.Remove("/dev/dri/renderD131") }
	garbleGPU = func(m *machine) { m.Put(sim.KFD(2, "properties"), "nonsense") }
	loseBus   = func(m *machine) { m.Remove("/sys/bus/pci/devices") }
	reboot    = func(m *machine) { m.Remove("/run/gresgen") }
	omitCores = func(m *machine) { m.Options.Policy.OmitCores = true }
	// With ConstrainDevices, a wrong order is no harm that check would find.
	constrainDevices = func(m *machine) {
		m.Put("/etc/slurm/cgroup.conf", "ConstrainDevices=yes")
		m.declare("Gres=gpu:4\nTaskPlugin=task/cgroup")
	}
	breakSettings = func(m *machine) { m.Options.Policy, m.SettingsUnreadable = gres.Policy{}, true }
)

func drained(withJobs bool) func(*machine) {
	return func(m *machine) { m.DrainedWithJobs = func(context.Context, string) bool { return withJobs } }
}

func declare(resources string) func(*machine) { return func(m *machine) { m.declare(resources) } }

type changes []func(*machine)

func TestSecondRun(t *testing.T) {
	for _, c := range []struct {
		name           string
		before, second changes
		want           []string
	}{
		{"nothing changed", nil, nil, []string{"4 GPU lines", "findings: []", "error: <nil>"}},
		{"a GPU is lost", nil, changes{loseGPU}, []string{"3 GPU lines", "[count]", "!fragment-kept"}},
		{"a GPU is lost on an idle node", nil, changes{loseGPU, drained(false)}, []string{"3 GPU lines", "!fragment-kept"}},
		{"a GPU is lost under jobs", nil, changes{loseGPU, drained(true)}, []string{
			"4 GPU lines", sim.Address(3) + ": the GPU is lost, but the old fragment stays"}},
		{"its device file is lost too", nil, changes{loseGPU, loseFile, drained(true)}, []string{"3 GPU lines", "!fragment-kept"}},
		{"jobs, but no loss", nil, changes{omitCores, drained(true)}, []string{"!Cores=", "!fragment-kept"}},

		{"the settings break", changes{omitCores}, changes{breakSettings}, []string{"!Cores=", "the last good fragment stays"}},
		{"they break over a reboot", changes{omitCores}, changes{reboot, breakSettings}, []string{"4 GPU lines", "!Cores="}},
		{"they break and a GPU is lost", changes{omitCores}, changes{breakSettings, loseGPU}, []string{"3 GPU lines", "Cores="}},
		{"they break and the order changes", changes{omitCores}, changes{breakSettings, reorderGPUs, constrainDevices}, []string{
			"AutoDetect=off\nName=gpu Type=mi210 File=/dev/dri/renderD129 ", "!fragment-kept"}},
		{"they break and the type changes", changes{omitCores}, changes{breakSettings, declare("Gres=gpu:MI210:4")}, []string{
			"Type=MI210", "!fragment-kept"}},

		{"a GPU is unreadable", nil, changes{garbleGPU}, []string{"4 GPU lines", "; the last fragment stays"}},
		{"the bus is unreadable", nil, changes{loseBus}, []string{"4 GPU lines", "cannot read the hardware", "; the last fragment stays"}},
		{"the bus is unreadable and a file is gone", nil, changes{loseBus, loseFile}, []string{"0 GPU lines"}},
		{"one GPU is unreadable and one lost", nil, changes{garbleGPU, func(m *machine) { m.Remove(sim.PCI(sim.Address(3), "")) }},
			[]string{"0 GPU lines", "; the fragment has no GPUs"}},
		{"unreadable after a reboot", nil, changes{reboot, garbleGPU}, []string{"0 GPU lines", "# No GPUs, because detection failed"}},
		{"unreadable, with shards", changes{declare("Gres=gpu:4,shard:8")}, changes{reboot, loseBus}, []string{"File=/dev/full"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			m := newMachine(t, "mi210")
			for _, change := range c.before {
				change(m)
			}
			sim.Match(t, m.apply(t), "4 GPU lines", "error: <nil>")
			for _, change := range c.second {
				change(m)
			}
			sim.Match(t, m.apply(t), c.want...)
		})
	}
}

func TestOnlyAGoodResultOutlastsAReboot(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*machine)
		stored bool
	}{
		"all is well":         {func(*machine) {}, true},
		"broken settings":     {breakSettings, false},
		"a failed detection":  {garbleGPU, false},
		"no GPU":              {func(m *machine) { m.Options.Policy.Exclude = []string{"mi210"} }, false},
		"an unreachable site": {func(m *machine) { m.Slurm = inspect.Known{Name: "c1", Unknown: true} }, false},
	} {
		m := newMachine(t, "mi210")
		c.change(m)
		report := m.apply(t)
		reboot(m)
		if got := m.LastGood() != nil; got != c.stored {
			t.Errorf("%s: stored is %t after:\n%s", name, got, report)
		}
	}
}

func TestALostGPUStaysOnRecord(t *testing.T) {
	m := newMachine(t, "mi210")
	m.apply(t)
	loseGPU(m)
	for range 2 {
		m.apply(t)
		if missing := gres.Addresses(m.RunDir.Node(nil).Missing); len(missing) != 1 || missing[0] != sim.Address(3) {
			t.Errorf("missing: %v", missing)
		}
	}
}

func TestMissingNVIDIAFilesAreMade(t *testing.T) {
	m := newMachine(t, "a100")
	m.Remove("/dev/nvidia2")
	m.Put("/modprobe", fmt.Sprintf("#!/bin/sh\necho $* >>%[1]s/calls; touch %[1]s/dev/nvidia$2", m.Root))
	m.Modprobe, m.Wait = m.Root+"/modprobe", deadline
	if err := os.Chmod(m.Modprobe, 0o755); err != nil {
		t.Fatal(err)
	}
	sim.Match(t, m.apply(t), "4 GPU lines", "File=/dev/nvidia2 ")
	if calls := m.Get("/calls"); calls != "-c 255\n-c 2\n" {
		t.Errorf("nvidia-modprobe got:\n%s", calls)
	}
}
