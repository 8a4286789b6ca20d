package main

import (
	"testing"

	"github.com/gresgen/gresgen/tests/sim"
)

func TestApplyGoesOnPastABadSetting(t *testing.T) {
	dir, from := t.TempDir(), snapshotOf(t, "mi210")
	config := write(t, dir, "gresgen.conf", "shrads = 2\ncores = no")
	gresgen("", "apply", "--config", config, "--from", from, "--dir", dir).expect(t, exitUsage, "gresgen.conf:1", `the nearest is "shards"`)
	sim.Match(t, contentOf(t, dir+"/gres.conf"), "File=/dev/dri/renderD131 ", "!Cores=")
}
