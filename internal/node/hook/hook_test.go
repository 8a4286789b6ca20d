package hook

import (
	"errors"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/gresgen/gresgen/internal/fileio"
	"github.com/gresgen/gresgen/internal/hardware/detect"
	"github.com/gresgen/gresgen/internal/node/inspect"
	"github.com/gresgen/gresgen/internal/node/stored"
	"github.com/gresgen/gresgen/tests/sim"
)

func TestAfterFailedWrite(t *testing.T) {
	const (
		good     = "Name=gpu File=/dev/dri/renderD[128-131]"
		outdated = "Name=gpu File=/dev/dri/renderD[129-132]"
		fragment = "/run/gresgen/gres.conf"
	)
	for name, c := range map[string]struct {
		declared, old string
		emptied       bool
	}{
		"the old fragment still fits":        {"gpu:4", good, false},
		"it only makes the node invalid":     {"gpu:5", good, false},
		"it names a file that is gone":       {"gpu:4", outdated, true},
		"it is too large to read":            {"gpu:4", strings.Repeat("#", fileio.MaxNodeMiB<<20), true},
		"an empty one would kill slurmd too": {"gpu:4,shard:8", outdated, false},
	} {
		t.Run(name, func(t *testing.T) {
			tree := sim.Build(t, sim.Fixtures["mi210"]())
			tree.Put(fragment, c.old)
			h := Hook{Nodes: stored.Nodes{RunDir: stored.Dir(tree.Root + "/run/gresgen")}, Inspector: inspect.Inspector{
				Machine: tree.Machine(), Options: detect.Options{Source: detect.Kernel},
				Slurm: inspect.Known(tree.Site("NodeName=c1 Gres="+c.declared, "Include "+tree.Root+fragment)),
			}}
			view, err := h.Look(t.Context(), inspect.Request{})
			if err != nil {
				t.Fatal(err)
			}
			err = h.afterFailedWrite(t.Context(), view, unix.ENOSPC)
			if !errors.Is(err, unix.ENOSPC) || !strings.Contains(err.Error(), string(h.RunDir)) {
				t.Errorf("the error lacks the cause or the folder: %v", err)
			}
			want := c.old + "\n"
			if c.emptied {
				want = ""
			}
			if got := tree.Get(fragment); got != want {
				t.Errorf("the fragment is %.60q, want %.60q", got, want)
			}
		})
	}
}
