package doctor

import (
	"testing"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/node/hook"
	"github.com/gresgen/gresgen/internal/node/inspect"
	"github.com/gresgen/gresgen/internal/node/render"
	"github.com/gresgen/gresgen/internal/node/stored"
	"github.com/gresgen/gresgen/tests/sim"
)

func TestRemedyForLinksAfterAnUpgrade(t *testing.T) {
	for _, c := range []struct {
		running, planned gres.Release
		want             []string
	}{
		{"22.05", "26.05", []string{"on Slurm 22.05", "[links-backwards]", "fix: once the controller runs 26.05"}},
		{"26.05", "", []string{"on Slurm 26.05", "[links-backwards]", "fix: restart slurmd"}},
	} {
		n := &node{Tree: sim.Build(t, sim.Fixtures["mi250x"]()), t: t, declared: "gpu:8", scontrol: showNode("IDLE", "")}
		d := n.doctor()
		declared := n.Site("NodeName=c1 Sockets=2 CoresPerSocket=64 Gres=gpu:mi250x:8", "Include "+d.Dir.Fragment())
		declared.Release = "22.05"
		d.Slurm = inspect.Known(declared)
		if _, err := (hook.Hook{Inspector: d.Inspector, Nodes: stored.Nodes{RunDir: d.Dir}}).Apply(t.Context()); err != nil {
			t.Fatal(err)
		}
		declared.Release = c.running
		d.Slurm, d.Options.Policy.SlurmRelease = inspect.Known(declared), c.planned
		view, err := d.Look(t.Context(), inspect.Request{})
		if err != nil {
			t.Fatal(err)
		}
		steps := d.Examine(t.Context(), view, nil).Steps
		sim.Match(t, Report{Steps: steps[len(steps)-2 : len(steps)-1]}.Text(render.Style{}), c.want...)
	}
}
