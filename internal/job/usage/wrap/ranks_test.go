package wrap

import (
	"fmt"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/fileio"
	"github.com/gresgen/gresgen/internal/job/usage"
	"github.com/gresgen/gresgen/internal/slurm/jobenv"
	"github.com/gresgen/gresgen/tests/sim"
)

func TestTheLastRankReportsForAll(t *testing.T) {
	lateWait = 0
	for name, c := range map[string]struct {
		count int
		gpus  [][]gres.GPU
	}{
		"alone":                {1, [][]gres.GPU{{gpu(0), gpu(1)}}},
		"a GPU each":           {2, [][]gres.GPU{{gpu(1)}, {gpu(0)}}},
		"the same GPUs":        {3, [][]gres.GPU{{gpu(0), gpu(1)}, {gpu(0), gpu(1)}, {gpu(1)}}},
		"a rank never arrives": {3, [][]gres.GPU{{gpu(0)}, {gpu(1)}}},
	} {
		tree, parent := sim.Build(t, sim.Fixtures["mi210"]()), t.TempDir()
		count := func(joules uint64) {
			tree.PutEnergy(sim.Address(0), 3, 1<<40+joules<<16)
			tree.PutEnergy(sim.Address(1), 3, 1<<40+joules<<16)
		}
		count(0)
		var meters []*Meter
		for i, gpus := range c.gpus {
			ranks, err := Join(parent, "7.0", jobenv.Rank{Index: i, Count: c.count})
			must(t, err)
			meters = append(meters, &Meter{Sensor: &usage.Sensor{Machine: tree.Machine()}, Interval: time.Millisecond,
				GPUs: gpus, Ranks: ranks,
				Covers: Covers(jobenv.NoVariables, gpus, nil)})
			must(t, meters[i].Start(t.Context()))
		}
		count(50)
		for i, m := range meters {
			record, err := m.Stop(t.Context())
			must(t, err)
			if (record != nil) != (i == len(meters)-1) || record != nil && (len(record.GPUs) != 2 || *record.Total.Joules != 100) {
				t.Errorf("%s: rank %d reports %+v", name, i, record)
			}
		}
		if left, _ := os.ReadDir(parent); len(left) > 0 {
			t.Errorf("%s: %v is left", name, left)
		}
	}
}

func TestRanksMeetOnlyInTheirOwnFolder(t *testing.T) {
	parent := t.TempDir()
	must(t, os.Symlink(t.TempDir(), fmt.Sprintf("%s/gresgen-usage-%d-7.0", parent, os.Getuid())))
	_, err := Join(parent, "7.0", jobenv.Rank{Count: 2})
	sim.Match(t, fmt.Sprint(err), "not this user's own folder")
}

// Each case spoils the ranks' meeting, before a rank's first update or before its last. It must still get to report.
func TestARankThatLosesTouchReportsForItself(t *testing.T) {
	remove := func(dir string) { must(t, os.RemoveAll(dir)) }
	hold := func(dir string) {
		release, err := fileio.Lock(t.Context(), dir, 0)
		must(t, err)
		t.Cleanup(release)
	}
	nothing := func(string) {}
	for name, c := range map[string]struct{ atStart, atEnd func(dir string) }{
		"the folder is removed": {nothing, remove}, "a stopped rank has the lock": {nothing, hold},
		"it has it at the start": {hold, nothing},
	} {
		synctest.Test(t, func(t *testing.T) {
			ranks, err := Join(t.TempDir(), "7.0", jobenv.Rank{Count: 2})
			must(t, err)
			dir := string(ranks.(*together).LedgerDir)
			var started, reported *usage.Ledger
			c.atStart(dir)
			must(t, ranks.Update(t.Context(), func(l *usage.Ledger) { started = l }))
			c.atEnd(dir)
			err = ranks.Leave(t.Context(), func(l *usage.Ledger, isLast bool) {
				if isLast {
					reported = l
				}
			})
			if _, living := ranks.(*together).census(t.Context()); started == nil || reported != started || err == nil || living > 0 {
				t.Errorf("%s: started %p, reported %p, %d living: %v", name, started, reported, living, err)
			}
		})
	}
}
