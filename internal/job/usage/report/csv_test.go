package report

import (
	"strings"
	"testing"

	"github.com/gresgen/gresgen/internal/job/usage"
	"github.com/gresgen/gresgen/tests/sim"
)

func TestCSV(t *testing.T) {
	for name, want := range map[string]string{
		"train": "train", `a,"b"`: `"a,""b"""`, "=cmd()": "'=cmd()", "-1": "'-1", "+1": "'+1",
		" @x": "' @x", //nolint:gocritic // A spreadsheet skips the space.
	} {
		j := job(-1)
		j.Name = name
		var got strings.Builder
		if err := WriteCSV(&got, Envelope{}, []usage.Job{j}); err != nil {
			t.Fatal(err)
		}
		sim.Match(t, got.String(), "\n7,,u1,,"+want+",finished,2026-03-14T12:00:00Z,2026-03-14T12:01:30Z,c1,,gpu0,,90,0,,,,,,")
	}
}

func TestGroupsCSV(t *testing.T) {
	var got strings.Builder
	joules := 7.2e6
	groups := []usage.Group{{Keys: []string{"=x", "ann"}, GPUHours: 2, Joules: &joules, Jobs: 3}}
	if err := WriteGroupsCSV(&got, Envelope{By: "account,user", Partial: []string{"Why."}}, groups); err != nil {
		t.Fatal(err)
	}
	sim.Match(t, got.String(), "account,user,gpu_hours,measured_gpu_hours,idle_gpu_hours,busy,energy_joules,energy_kwh,jobs,partial\n"+
		"'=x,ann,2,0,,,7200000,2.000000,3,Why.\n")
}
