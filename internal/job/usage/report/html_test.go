package report

import (
	"slices"
	"strings"
	"testing"

	"github.com/gresgen/gresgen/internal/job/usage"
	"github.com/gresgen/gresgen/tests/sim"
)

func TestHTMLKeepsNamesText(t *testing.T) {
	const name = `"><script>x</script><a href=//x>%s`
	j := shaped("0013579990")
	j.Name, j.User, j.Partition, j.Result, j.Trouble, j.Alias = name, name, name, name, name, name
	j.GPUs[0].Node, j.GPUs[0].Device, j.GPUs[0].Type = name, name, name
	j.Faults = []usage.Fault{{Node: name, Meaning: name, Cause: usage.Hardware}}
	group := usage.Group{Name: name, Keys: []string{name}, GPUHours: 2}
	month := Groups(usage.Period{}, []usage.By{usage.ByAccount}, []usage.Group{group}, group)
	month.Days = []usage.Group{group}
	for _, s := range []Section{Job(j, false), Running([]usage.Job{j}), Array(name, rows(j)), List(usage.Period{}, rows(j)), month} {
		sim.Match(t, HTML(s), "&lt;script&gt;", "!<script", "!<a ", "!%!", "!src=", "!url(")
	}
}

func TestHTMLDraws(t *testing.T) {
	page := HTML(Job(shaped("0000099999"), false))
	sim.Match(t, page, `<path class="u0" d="M0 0H0.5v.9H0z`, `<path class="u9" d="M0.5 0H1v.9H0.5z`, "started late")

	days := []usage.Group{{Name: "2026-03-01", GPUHours: 8, MeasuredHours: 8, IdleHours: known(2)}, {Name: "2026-03-04", GPUHours: 4}}
	sim.Match(t, HTML(Section{Days: days}), "2026-03-01: 8.00 GPU-hours held, 6.00 used", `class="u8" x="0.1" width=".8" y="25.00"`,
		`class="ux" x="3.1" width=".8" y="50.00"`)
}

func TestHTMLOfALargeJobCanBeMailed(t *testing.T) {
	page := HTML(Job(large(512), false))
	longest := slices.MaxFunc(strings.Split(page, "\n"), func(a, b string) int { return len(a) - len(b) })
	if len(page) > 200<<10 || len(longest) > 998 {
		t.Errorf("%d bytes, with a line of %d", len(page), len(longest))
	}
}
