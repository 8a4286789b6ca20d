package detect_test

import (
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/hardware/detect"
	"github.com/gresgen/gresgen/internal/hardware/sysfs"
	"github.com/gresgen/gresgen/internal/job/verify"
	"github.com/gresgen/gresgen/internal/node/listed"
	"github.com/gresgen/gresgen/internal/slurm/jobenv"
	"github.com/gresgen/gresgen/tests/sim"
)

// cgroup is KFD inside a device cgroup, where other jobs' nodes list but give EPERM.
type cgroup struct {
	sysfs.FS
	allowed []string
}

func (c cgroup) Read(kind sysfs.Kind, path string) (string, error) {
	if _, node, ok := strings.Cut(path, "/topology/nodes/"); ok && !slices.Contains(c.allowed, strings.Split(node, "/")[0]) {
		return "", unix.EPERM
	}
	return c.FS.Read(kind, path)
}

func TestConfinedIsNotMissing(t *testing.T) {
	m := sim.Build(t, sim.Fixtures["mi300x-cpx"]()).Machine()
	m.Files.FS = cgroup{m.Files.FS, []string{"0", "1", "11", "12"}}
	result, err := detect.Run(t.Context(), m, detect.Options{Source: detect.Kernel})
	n := result.Node
	if err != nil || !result.Partial || len(n.GPUs) != 2 || len(n.Findings) != 1 ||
		n.Findings[0].Code != "confined" || !strings.Contains(n.Findings[0].Message, sim.Address(7)) {
		t.Fatalf("%v, %d GPUs, %v", err, len(n.GPUs), n.Findings)
	}
	if g := n.GPUs[1]; g.Files[0] != "/dev/dri/renderD138" || g.RuntimeIndex != 1 || g.DefaultType() != "mi300x_cpx" {
		t.Errorf("%+v", g)
	}
	for visible, wantError := range map[string]bool{"0,1": false, "9,10": true, "1": true, "1,0,7": false} {
		variables := map[string]string{"SLURM_STEP_GPUS": "9,10", "ROCR_VISIBLE_DEVICES": visible}
		env := func(name string) (string, bool) { return variables[name], variables[name] != "" }
		result, err := verify.Job(verify.Task{Env: env, Rank: jobenv.Rank{Count: 1}, Node: n,
			Published: n, Listed: listed.Presumed(env, n, true)})
		if err != nil || gres.HasError(result.Findings) != wantError {
			t.Errorf("ROCR_VISIBLE_DEVICES=%s: %v, %v", visible, err, result.Findings)
		}
	}
}
