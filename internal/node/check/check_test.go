package check_test

import (
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/hardware/detect"
	"github.com/gresgen/gresgen/internal/node/check"
	"github.com/gresgen/gresgen/internal/node/inspect"
	"github.com/gresgen/gresgen/internal/node/stored"
	"github.com/gresgen/gresgen/slurmconf"
	"github.com/gresgen/gresgen/tests/sim"
)

// checker returns a check of a simulated node. In gresConf, FRAGMENT stands for the fragment's path.
func checker(tree *sim.Tree, release gres.Release, nodeLine, gresConf string) check.Checker {
	dir := stored.Dir(tree.Root + "/run/gresgen")
	tree.Mkdir("/run/gresgen")
	tree.Put("/dev/full", "")
	declared := tree.Site(nodeLine, strings.ReplaceAll(gresConf, "FRAGMENT", dir.Fragment()))
	declared.Release = release
	return check.Checker{Dir: dir, Live: true, Inspector: inspect.Inspector{
		Machine: tree.Machine(), Options: detect.Options{Source: detect.Kernel}, Slurm: inspect.Known(declared),
	}}
}

func look(t *testing.T, c check.Checker) inspect.View {
	t.Helper()
	view, err := c.Look(t.Context(), inspect.Request{})
	if err != nil {
		t.Fatal(err)
	}
	return view
}

func TestUpgrade(t *testing.T) {
	const (
		later = "fix: once the controller runs 26.05, update slurm_release if it is set, and restart slurmd; the hook then leaves Links out"
		now   = "fix: restart slurmd; the hook then leaves Links out"
	)
	tree := sim.Build(t, sim.Fixtures["mi250x"]())
	for _, c := range []struct {
		name                      string
		written, installed, given gres.Release
		want                      []string // a part of each finding
	}{
		{"no change", "22.05", "22.05", "", nil},
		{"a change that does not matter", "22.05", "23.11", "", nil},
		{"a downgrade", "24.11", "24.11", "24.05", nil},
		{"a planned upgrade", "22.05", "22.05", "26.05",
			[]string{"[links-backwards]; " + later, "22.05; after an upgrade to 26.05, Slurm would apply its Links backwards"}},
		{"a finished upgrade", "22.05", "26.05", "", []string{"[links-backwards]; " + now, "but Slurm is now 26.05"}},
		{"a finished upgrade, also given", "22.05", "26.05", "26.05", []string{now, now}},
		{"a harmless planned upgrade", "24.05", "24.05", "26.05", []string{"after an upgrade to 26.05, it would still be right"}},
		{"a harmless finished upgrade", "24.11", "25.11", "", []string{"is still right now that Slurm is 25.11"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			const line = "NodeName=c1 Sockets=2 CoresPerSocket=64 Gres=gpu:8"
			before := checker(tree, c.written, line, "Include FRAGMENT")
			n := look(t, before).Node
			if _, err := before.Dir.Write(t.Context(), n, slurmconf.Fragment(n)); err != nil {
				t.Fatal(err)
			}
			after := checker(tree, c.installed, line, "Include FRAGMENT")
			after.Options.Policy.SlurmRelease = c.given
			_, findings, err := after.Run(t.Context())
			if err != nil || len(findings) != len(c.want) {
				t.Fatalf("got %v, %v; want %q", findings, err, c.want)
			}
			for i, want := range c.want {
				sim.Match(t, findings[i].String(), want)
			}
		})
	}
}

func TestUnreadableFilesAreTheUsersMistake(t *testing.T) {
	tree := sim.Build(t, sim.Fixtures["mi210"]())
	for name, c := range map[string]struct {
		change func(*check.Checker)
		want   error
	}{
		"the named gres.conf": {func(c *check.Checker) { c.GresConf = tree.Root + "/nowhere" }, os.ErrNotExist},
		"slurm.conf": {
			func(c *check.Checker) { c.Slurm = inspect.Known{Name: "c1", FilesErr: os.ErrPermission} }, os.ErrPermission,
		},
		"no Slurm": {func(c *check.Checker) { c.Slurm = inspect.Known{Name: "c1"} }, check.ErrNoGresConf},
	} {
		checker := checker(tree, "", "NodeName=c1 Gres=gpu:4", "")
		c.change(&checker)
		if _, _, err := checker.Run(t.Context()); !errors.Is(err, c.want) || !errors.As(err, &inspect.InputError{}) {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
	}
}
