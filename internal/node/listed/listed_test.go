package listed_test

import (
	"fmt"
	"os"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/hardware/detect"
	"github.com/gresgen/gresgen/internal/node/inspect"
	"github.com/gresgen/gresgen/internal/node/listed"
	"github.com/gresgen/gresgen/internal/node/stored"
	"github.com/gresgen/gresgen/internal/slurm/jobenv"
	"github.com/gresgen/gresgen/slurmconf"
	"github.com/gresgen/gresgen/tests/sim"
)

// minors returns each record's render minor, or - for one without a file.
func minors(records []slurmconf.Record) string {
	var list []string
	for _, r := range records {
		if len(r.Files) == 0 {
			list = append(list, "-")
		} else {
			list = append(list, strings.TrimPrefix(path.Base(r.Files[0]), "renderD"))
		}
	}
	return strings.Join(list, " ")
}

func detected(t *testing.T, m detect.Machine) detect.Result {
	t.Helper()
	result, err := detect.Run(t.Context(), m, detect.Options{Source: detect.Kernel})
	if err != nil {
		t.Fatal(err)
	}
	result.Node.Name = "c1"
	return result
}

func TestRecordsComeFromTheFirstSource(t *testing.T) {
	tree := sim.Build(t, sim.Fixtures["mi210"]())
	const line = "Name=gpu File=/dev/dri/renderD"
	tree.Put("/named", line+"129")
	tree.Put("/run/gres.conf", line+"131")
	tree.Mkdir("/dev/dri/by-path")
	if err := os.Symlink("../renderD130", tree.Root+"/dev/dri/by-path/gpu"); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct{ name, named, gresConf, runDir, want string }{
		{"the named file", tree.Root + "/named", line + "130", "/run", "129"},
		{"gres.conf", "", line + "130\n" + line + "128", "/run", "130 128"},
		{"a link in it", "", "Name=gpu File=" + tree.Root + "/dev/dri/by-path/gpu", "/run", "130"},
		{"AutoDetect", "", "AutoDetect=rsmi", "/run", "128 129 130 131"},
		{"the fragment", "", "", "/run", "131"},
		{"the hardware", "", "", "/nowhere", "128 129 130 131"},
	} {
		view := inspect.View{Result: detected(t, tree.Machine())}
		if c.gresConf != "" {
			view.Site = tree.Site("NodeName=c1 Gres=gpu:4", c.gresConf)
		}
		records, err := listed.Records(jobenv.NoVariables, view, c.named, stored.Dir(tree.Root+c.runDir))
		if got := minors(records); err != nil || got != c.want {
			t.Errorf("%s: got %q, %v; want %q", c.name, got, err, c.want)
		}
	}
}

func TestPresumedInACgroup(t *testing.T) {
	for _, c := range []struct{ fixture, allowed, given, want string }{
		{"mi210", "130", "2", "128 129 130 131"},
		{"mi210", "130", "1", "- 130"},        // Slurm's order is not that of the PCI addresses.
		{"mi300x-cpx", "130", "2", "- - 130"}, // The hidden partitions cannot be counted.
	} {
		n := detected(t, sim.Build(t, sim.Fixtures[c.fixture]()).Confined("/dev/dri/renderD"+c.allowed)).Node
		env := jobenv.NoVariables.With(sim.Variables("SLURM_STEP_GPUS=" + c.given))
		if got := minors(listed.Presumed(env, n, true)); got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}

func TestOfTask(t *testing.T) {
	for _, c := range []struct {
		name, env string
		hidden    []int
		want      string
	}{
		{"the step's list", "SLURM_STEP_GPUS=1 SLURM_JOB_GPUS=0,1", nil, "[1] <nil>"},
		{"a binding without a cgroup", "SLURM_STEP_GPUS=0,1,2 SLURM_GPUS_PER_TASK=1", nil, "[0 1 2] <nil>"},
		{"a confined task", "SLURM_STEP_GPUS=0 SLURM_GPUS_ON_NODE=3", []int{0, 1}, "[2] <nil>"},
		{"a confined job", "SLURM_STEP_GPUS=0 SLURM_GPUS_ON_NODE=1", []int{0, 1}, "[0] <nil>"},
		{"no list, in a cgroup", "SLURM_GPUS_ON_NODE=2", []int{0}, "[1 2] <nil>"},
		{"no list, the whole node", "SLURM_GPUS_ON_NODE=3", nil, "[0 1 2] <nil>"},
		{"no list, part of the node", "SLURM_GPUS_ON_NODE=2", nil, "[] <nil>"},
		{"a bad list", "SLURM_STEP_GPUS=x", nil, "[] SLURM_STEP_GPUS or SLURM_JOB_GPUS: "},
	} {
		all, devices := make([]gres.GPU, 3), listed.GPUs{}
		for i := range all {
			if slices.Contains(c.hidden, i) {
				all[i] = gres.GPU{RuntimeIndex: -1, Omitted: gres.OmitConfined}
			}
			devices[i] = all[i]
		}
		if got := fmt.Sprint(devices.OfTask(jobenv.NoVariables.With(sim.Variables(c.env)), all)); !strings.HasPrefix(got, c.want) {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
}
