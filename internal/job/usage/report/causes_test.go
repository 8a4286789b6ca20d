package report

import (
	"strings"
	"testing"
	"time"

	"github.com/gresgen/gresgen/internal/job/usage"
	"github.com/gresgen/gresgen/tests/sim"
)

// shaped runs for five hours on four GPUs. Each digit is the use in tenths for a tenth of that time.
func shaped(digits string) usage.Job {
	j := job(0, 0, 0, 0)
	j.End = j.Start.Add(5 * time.Hour)
	for i := range j.GPUs {
		g := &j.GPUs[i]
		g.Seconds, g.MeasuredSeconds, *g.MemoryPeak = 5*3600, 5*3600, 40<<30
		for _, digit := range digits {
			use := float64(digit-'0') / 10
			g.Timeline, *g.Busy = append(g.Timeline, &use, &use, &use), *g.Busy+use/10
		}
		g.MemoryBandwidth, g.Tensor, g.Celsius = known(*g.Busy/3), known(0), known(60)
		g.PowerLimited, g.HeatLimited, g.Spinning = known(0), known(0), known(0)
	}
	return j
}

func known(value float64) *float64 { return &value }

func TestCauses(t *testing.T) {
	each := func(change func(*usage.GPU)) func(*usage.Job) {
		return func(j *usage.Job) {
			for i := range j.GPUs {
				change(&j.GPUs[i])
			}
		}
	}
	const busy = "9999999999"
	for _, c := range []struct {
		name, shape string
		change      func(*usage.Job)
		want        string
	}{
		{"well", busy, nil, ""},
		{"late", "0009999999", nil, "started late|first 90 min|!starved|!ended"},
		{"ends idle", "9999900000", nil, "ended idle|!starved|!late"},
		{"idle now", "9999900000", func(j *usage.Job) { j.State = usage.Running }, "have been idle|!ended"},
		{"a pause is no late start", "9999009999", nil, ""},
		{"starved", "3434343434", nil, "waited for 65%|starved of input|!slice"},
		{"hung", busy, func(j *usage.Job) { j.SpinningFor = 7200 }, "probably hung since|last 2 h 0 min"},
		{"a last barrier", busy, func(j *usage.Job) { j.SpinningFor = 60 }, ""},
		{"ranks wait", busy, each(func(g *usage.GPU) { g.Spinning = known(0.4) }), "For 40% of the time|!hung"},
		{"bound by memory", busy, each(func(g *usage.GPU) { g.MemoryBandwidth = known(0.8) }), "bound by memory|89%"},
		{"dense work", busy, each(func(g *usage.GPU) { g.MemoryBandwidth, g.Tensor = known(0.8), known(0.7) }), ""},
		{"all at the power limit", busy, each(func(g *usage.GPU) { g.PowerLimited = known(0.9) }), ""},
		{"shared", "3434343434", each(func(g *usage.GPU) { g.Caveats = []usage.Caveat{usage.Shared} }), ""},
		{"suspended", "9999900000", func(j *usage.Job) { j.SuspendedSeconds = 9000 }, ""},
		{"one at the heat limit", busy, func(j *usage.Job) { j.GPUs[2].HeatLimited = known(0.4) }, "Heat slowed gpu2|40%|site's trouble"},
		{"one with less power", busy, func(j *usage.Job) { j.GPUs[2].PowerLimited = known(0.8) }, "limit slowed gpu2|site's trouble"},
		{"one with more to do", busy, func(j *usage.Job) { j.GPUs[2].PowerLimited, j.GPUs[2].Joules = known(0.8), known(9000) }, ""},
		{"one is hotter", busy, func(j *usage.Job) { j.GPUs[2].Celsius = known(82) }, "gpu2 ran hotter|82 °C against 60 °C"},
		{"another type is hotter", busy, func(j *usage.Job) { j.GPUs[2].Celsius, j.GPUs[2].Type = known(82), "other" }, ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			j := shaped(c.shape)
			if c.change != nil {
				c.change(&j)
			}
			got := strings.Join(append(causes(j), heldBack(j)...), "\n")
			if c.want == "" && got != "" {
				t.Errorf("it says: %s", got)
			}
			sim.Match(t, got, strings.Split(c.want, "|")...)
		})
	}
}

func TestTextDrawsTheTimeline(t *testing.T) {
	j := shaped("0013579990")
	j.GPUs[0].Timeline[29] = nil
	sim.Match(t, text(Job(j, false)), "______▁▁▁▃▃▃▅▅▅▆▆▆█████████__?")
}
