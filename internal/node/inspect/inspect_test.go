package inspect_test

import (
	"context"
	"errors"
	"testing"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/hardware/detect"
	"github.com/gresgen/gresgen/internal/node/inspect"
	"github.com/gresgen/gresgen/internal/slurm/site"
	"github.com/gresgen/gresgen/tests/sim"
)

// controller is a site whose controller has a release of its own.
type controller struct {
	inspect.Known
	release gres.Release
}

func (c controller) ControllerRelease(context.Context) gres.Release { return c.release }

func TestWhichReleaseCounts(t *testing.T) {
	machine := sim.Build(t, sim.Fixtures["mi250x"]()).Machine()
	for _, c := range []struct {
		name                         string
		installed, controller, given gres.Release
		request                      inspect.Request
		want                         gres.Release
	}{
		{"a newer controller", "23.11", "24.11", "", inspect.Request{}, "24.11"},
		{"a stale answer", "23.11", "23.02", "", inspect.Request{}, "23.11"},
		{"no answer", "23.11", "", "", inspect.Request{}, "23.11"},
		{"a given release", "23.11", "24.11", "23.02", inspect.Request{}, "23.02"},
		{"the answer would change nothing", "24.05", "24.11", "", inspect.Request{}, "24.05"},
		{"too old for such a controller", "22.05", "24.11", "", inspect.Request{}, "22.05"},
		{"asked all the same", "22.05", "24.11", "", inspect.Request{AlwaysAskRelease: true}, "24.11"},
		{"files only", "23.11", "24.11", "", inspect.Request{Slurm: site.Query{FilesOnly: true}}, "23.11"},
	} {
		view, err := inspect.Inspector{
			Machine: machine, Options: detect.Options{Source: detect.Kernel, Policy: gres.Policy{SlurmRelease: c.given}},
			Slurm: controller{inspect.Known{Name: "c1", Release: c.installed}, c.controller},
		}.Look(t.Context(), c.request)
		if n := view.Node; err != nil || n.SlurmRelease != c.want || n.Slurm.OmitLinks != c.want.SortsLinksBackwards() {
			t.Errorf("%s: got %s, OmitLinks %t, %v; want %s", c.name, n.SlurmRelease, n.Slurm.OmitLinks, err, c.want)
		}
	}
}

func TestInputErrors(t *testing.T) {
	machine := sim.Build(t, sim.Fixtures["mi210"]()).Machine()
	for _, c := range []struct {
		name, exclude       string
		allowShift, refused bool
	}{
		{"c1", "renderD131", false, false},
		{"c1", "renderD128", false, true},
		{"c1", "renderD128", true, false},
		{"c[1-2]", "", true, true},
	} {
		_, err := inspect.Inspector{
			Machine: machine, Options: detect.Options{Source: detect.Kernel, Policy: gres.Policy{Exclude: []string{c.exclude}}},
			Slurm: inspect.Known{Name: c.name},
		}.Look(t.Context(), inspect.Request{AllowIndexShift: c.allowShift})
		if errors.As(err, &inspect.InputError{}) != c.refused {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}
