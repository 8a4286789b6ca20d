package metrics

import (
	"slices"
	"testing"
	"time"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/health"
	"github.com/gresgen/gresgen/internal/health/phase"
)

func TestABarredNodeIsNotHealthy(t *testing.T) {
	e := New()
	e.Update(health.Report{Node: &gres.Node{},
		Status: phase.Status{Phase: phase.Barred, Since: time.Unix(60, 0), Why: "a", Next: "b", NeedsPerson: true}}, Usage{})
	got := samples(e, "node_")
	for _, want := range []string{"node_healthy 0", "node_needs_person 1", `node_phase{phase="barred"} 1`,
		`node_phase{phase="in-service"} 0`, `node_phase_start_timestamp_seconds{next="b",phase="barred",why="a"} 60`} {
		if !slices.Contains(got, want) {
			t.Errorf("no %s in %q", want, got)
		}
	}
}
