package main

import (
	"testing"
	"time"

	"github.com/gresgen/gresgen/tests/sim"
)

func TestHookTimes(t *testing.T) {
	none, minute := time.Duration(0), time.Minute
	for _, c := range []struct {
		wait                    *time.Duration
		timeout, deadline, want time.Duration
	}{
		{nil, 0, 30 * time.Second, 20 * time.Second},
		{nil, 6 * time.Second, 6 * time.Second, 4 * time.Second},
		{&none, 0, 10 * time.Second, 0},
		{&minute, 5 * time.Second, 65 * time.Second, time.Minute},
	} {
		if deadline, wait := (&settings{wait: c.wait, timeout: c.timeout}).hookTimes(); deadline != c.deadline || wait != c.want {
			t.Errorf("%+v: got %s and %s", c, deadline, wait)
		}
	}
}

func TestApplyGoesOnPastABadSetting(t *testing.T) {
	dir, from := t.TempDir(), snapshotOf(t, "mi210")
	config := write(t, dir, "gresgen.conf", "shrads = 2\ncores = no")
	gresgen("", "apply", "--config", config, "--from", from, "--dir", dir).expect(t, exitUsage, "gresgen.conf:1", `the nearest is "shards"`)
	sim.Match(t, contentOf(t, dir+"/gres.conf"), "File=/dev/dri/renderD131 ", "!Cores=")
}
