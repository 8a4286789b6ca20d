package usage

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/hardware/detect"
)

// work is what a GPU does for a while. Its shares are those while it is busy.
type work struct {
	seconds, bandwidth, watts float64
	// It is busy for the first duty of each period. Without a period it is always busy.
	period, duty float64
}

var idle = work{watts: 140, period: 1}

func (w work) lasting(seconds float64) work {
	w.seconds = seconds
	return w
}

// firmware has the true sums of some work, up to any time.
type firmware []work

func (f firmware) upTo(at float64) (busy, traffic, joules float64) {
	for _, w := range f {
		seconds := min(max(at, 0), w.seconds)
		own := seconds
		if w.period > 0 {
			own = math.Floor(seconds/w.period)*w.period*w.duty + min(math.Mod(seconds, w.period), w.period*w.duty)
		}
		busy, traffic, joules, at = busy+own, traffic+own*w.bandwidth, joules+own*w.watts+(seconds-own)*idle.watts, at-w.seconds
	}
	return busy, traffic, joules
}

// The ways in which a vendor tells of the work.
const (
	byCounter = "counter"
	byRing    = "ring"
	byGlimpse = "glimpse"
)

func (f firmware) load(at float64, how string) detect.Load {
	busy, traffic, joules := f.upTo(at)
	between := func(from, to float64) (busy, traffic float64) {
		b0, t0, _ := f.upTo(from)
		b1, t1, _ := f.upTo(to)
		return (b1 - b0) / (to - from), (t1 - t0) / (to - from)
	}
	count := func(seconds float64) []detect.Counter { // It wraps early in each job.
		wrapped := (1<<32 - 50_000 + uint64(seconds*1e5)) % (1 << 32)
		return []detect.Counter{{Count: wrapped, PerUnit: 1e5, Is32Bits: true, LongestGap: 42949}}
	}
	now, _ := between(at-0.001, at)
	now = math.Round(now)
	part := detect.Part{Busy: detect.Gauge{Glimpse: &now}}
	switch how {
	case byCounter:
		part.Busy.Counters, part.Bandwidth.Counters = count(busy), count(traffic)
	case byRing:
		for i := 71.0; i >= 0; i-- {
			to := (math.Floor(at*6) - i) / 6
			busy, traffic := between(to-1.0/6, to)
			part.Busy.Spans = append(part.Busy.Spans, detect.Span{From: 1000 + to - 1.0/6, To: 1000 + to, Share: busy})
			part.Bandwidth.Spans = append(part.Bandwidth.Spans, detect.Span{From: 1000 + to - 1.0/6, To: 1000 + to, Share: traffic})
		}
	}
	load := detect.Load{LimitWatts: pointer(750.0), Energy: &detect.Counter{Count: 1<<40 + uint64(joules*1000), PerUnit: 1000},
		Parts: map[string]detect.Part{whole.Files[0]: part}}
	if at == 0 {
		load.Watts, load.Busy = &idle.watts, &now
	}
	return load
}

// measure plays a job under a daemon with the default interval, which is away between two times.
func (f firmware) measure(how string, awayFrom, awayUntil float64) GPU {
	var s scene
	var end float64
	for _, w := range f {
		end += w.seconds
	}
	g := whole
	if how == byRing {
		g.Vendor = gres.NVIDIA
	}
	s.start("1", 0, f.load(0, how), g)
	for at := 0.0; ; {
		step := Reading{GPUs: []gres.GPU{g}}.NextStep(10 * time.Second).Seconds()
		at += step
		if at >= end {
			break
		} else if at < awayFrom || at > awayUntil {
			s.Take(reading(at, step, f.load(at, how), g), s.Holding())
		}
	}
	s.finish("1", end, f.load(end, how))
	return s.ended[0].GPUs[0]
}

func TestUseIsTrueForAnyPeriod(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	periods := []float64{0.05, 1, 2.5, 5, 10, 20, 30, 60}
	for range 40 {
		periods = append(periods, math.Exp(random.Float64()*9-3))
	}
	for _, period := range periods {
		f := firmware{{seconds: 600, bandwidth: 0.5, watts: 700, period: period, duty: 0.05 + 0.9*random.Float64()}}
		busy, traffic, _ := f.upTo(600)
		for name, g := range map[string]GPU{
			"a counter": f.measure(byCounter, 0, 0), "a ring": f.measure(byRing, 0, 0),
			"a counter, with the daemon away for a while": f.measure(byCounter, 100, 400), "a counter alone": f.measure(byCounter, 0, 600),
		} {
			if math.Abs(*g.Busy-busy/600) > 0.01 || math.Abs(*g.MemoryBandwidth-traffic/600) > 0.01 || g.MeasuredSeconds < 599 {
				t.Errorf("%s, for a period of %g s: use %g and traffic %g, want %g and %g",
					name, period, *g.Busy, *g.MemoryBandwidth, busy/600, traffic/600)
			}
		}
	}
}

func TestGlimpsesDoNotFallInStepWithALoad(t *testing.T) {
	g := firmware{{seconds: 200_000, watts: 700, period: 10, duty: 0.2}}.measure(byGlimpse, 0, 0)
	if math.Abs(*g.Busy-0.2) > 0.02 || g.MemoryBandwidth != nil || g.Spinning != nil { // The error of chance is 0.003.
		t.Errorf("use %g, want 0.2; traffic %v and spinning %v, want none", *g.Busy, g.MemoryBandwidth, g.Spinning)
	}
}

func TestSpinningAndIdleness(t *testing.T) {
	training, spin := work{seconds: 2000, bandwidth: 0.4, watts: 700}, work{seconds: 2000, watts: 160}
	for _, c := range []struct {
		name string
		firmware
		// Each is in thousands of seconds.
		spun, spinningFor, idleFor float64
	}{
		{"training", firmware{training}, 0, 0, 0},
		{"it hangs", firmware{training, spin}, 2, 2, 0},
		{"it hangs, and is killed", firmware{training, spin, idle.lasting(25)}, 2, 2, 0},
		{"it hangs, and goes on", firmware{spin, training}, 2, 0, 0},
		{"it ends idle", firmware{training, idle.lasting(1000)}, 0, 0, 1},
		{"frugal work with memory traffic", firmware{{seconds: 2000, bandwidth: 0.05, watts: 170}}, 0, 0, 0},
		{"frugal work in the caches", firmware{{seconds: 2000, watts: 260}}, 0, 0, 0},
		{"short bursts", firmware{{seconds: 2000, watts: 400, period: 1, duty: 0.05}}, 0, 0, 0},
	} {
		for _, how := range []string{byCounter, byRing} {
			g := c.measure(how, 0, 0)
			thousands := func(spun, spinningFor, idleFor float64) string {
				return fmt.Sprintf("%.1f %.1f %.1f", spun, spinningFor, idleFor)
			}
			got := thousands(*g.Spinning*g.Seconds/1000, g.SpinningFor/1000, g.IdleFor/1000)
			if want := thousands(c.spun, c.spinningFor, c.idleFor); got != want {
				t.Errorf("%s, by %s: %s, want %s", c.name, how, got, want)
			}
		}
	}
	if g := (firmware{idle.lasting(4000)}).measure(byGlimpse, 1000, 2000); g.IdleFor < 2900 {
		t.Errorf("after a gap in the readings, the GPU has been idle for only %g s", g.IdleFor)
	}
	if g := (firmware{training, spin}).measure(byCounter, 0, 4000); g.Spinning != nil {
		t.Errorf("two readings alone say that it spun for %g of the time", *g.Spinning)
	}
}

func TestTimelineOfAnyLength(t *testing.T) {
	for _, third := range []float64{1000, 3000, 200_000} {
		timeline := firmware{idle.lasting(third), {seconds: third, watts: 700}, idle.lasting(third)}.measure(byCounter, 0, 0).Timeline
		for i, part := range timeline {
			if want := float64(i / 10 % 2); len(timeline) != 30 || i%10 != 0 && i%10 != 9 && *part != want || math.Abs(*part-want) > 0.2 {
				t.Errorf("thirds of %g s: part %d of %d is %g", third, i, len(timeline), *part)
			}
		}
	}
	if short := (firmware{{seconds: 40}}).measure(byCounter, 0, 0).Timeline; len(short) < 3 || len(short) > 9 {
		t.Errorf("%d parts for 3 to 9 readings", len(short))
	}
	if gap := (firmware{{seconds: 3000}}).measure(byGlimpse, 1000, 2000).Timeline; gap[15] != nil || *gap[5] != 1 {
		t.Errorf("the time without a daemon is %v", gap[15])
	}
}
