package signal

import (
	"strings"
	"testing"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/hardware/detect"
	"github.com/gresgen/gresgen/internal/hardware/process"
	"github.com/gresgen/gresgen/tests/sim"
)

func TestMemoryThatCountsAsLeft(t *testing.T) {
	for _, c := range []struct {
		sizeGiB, inUseMiB int
		left              bool
	}{{16, 1024, false}, {16, 1025, true}, {200, 4096, false}, {200, 4097, true}} {
		use := detect.Use{GPU: gres.GPU{Files: []string{"/dev/nvidia0"}, MemoryMiB: c.sizeGiB << 10}, Bytes: c.inUseMiB << 20}
		if findings := (Blame{ID: "6"}).Leftovers(process.Table{}, use); (findings != nil) != c.left {
			t.Errorf("%+v: %v", c, findings)
		}
	}
}

// A node that has lost its state no longer knows which job it was drained for.
func TestAnUnknownJobIsAnyJob(t *testing.T) {
	tree := sim.Build(t, sim.Fixtures["cpu-only"]())
	tree.Process(90, "app", 1, "")
	tree.Put("/proc/90/cgroup", "0::/system.slice/slurmstepd.scope/job_7/step_0/user")
	use := detect.Use{GPU: gres.GPU{Files: []string{"/dev/nvidia0"}}, Processes: map[int]int{90: 1}}
	for id, want := range map[string]bool{"": true, "7": true, "6": false} {
		if findings := (Blame{ID: id}).Leftovers(process.Table{Root: tree.Root}, use); (findings != nil) != want {
			t.Errorf("job %q: %v", id, findings)
		}
	}
}

func TestWhatAJobWithoutACgroupLeaves(t *testing.T) {
	tree := sim.Build(t, sim.Fixtures["cpu-only"]())
	tree.Process(90, "app", 1, "") // It starts at tick 9000.
	for name, c := range map[string]struct {
		jobStarted uint64
		inUseGiB   int
		want       string
	}{
		"a process from the job's first tick": {9000, 0, codes.ProcessLeft},
		"a process from the tick before":      {9001, 0, ""},
		"a process and memory give one fault": {9000, 40, codes.ProcessLeft},
		"memory beside an older process":      {9001, 40, codes.MemoryLeft},
	} {
		use := detect.Use{GPU: gres.GPU{Files: []string{"/dev/nvidia0"}}, Processes: map[int]int{90: 1}, Bytes: c.inUseGiB << 30}
		var got []string
		for _, f := range (Blame{ID: "6", Started: c.jobStarted}).Leftovers(process.Table{Root: tree.Root}, use) {
			got = append(got, f.Code)
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
