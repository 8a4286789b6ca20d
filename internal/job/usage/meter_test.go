package usage

import (
	"math"
	"testing"

	"github.com/gresgen/gresgen/internal/hardware/detect"
)

const unknown = -1

func TestCountedEnergy(t *testing.T) {
	const falseWrap = 262_144_000
	for _, c := range []struct {
		name        string
		before, now uint64
		gap, want   float64
	}{
		{"rises", 5_000, 905_000, 10, 900},
		{"stands still", 5_000, 5_000, 10, 0},
		{"is always 0", 0, 0, 10, unknown},
		{"wraps at 32 bits", math.MaxUint32 - 99_999, 800_000, 10, 900},
		{"wraps at 64 bits", math.MaxUint64 - 99_999, 800_000, 10, 900},
		{"is reset", 1 << 40, 300_000, 10, 300},
		{"is reset below 32 bits", 1 << 31, 300_000, 10, 300},
		{"falls to what no GPU uses in the time", 1 << 50, 1 << 40, 10, unknown},
		{"rises by more than this GPU can draw", 5_000, 20_005_000, 10, unknown},
		{"gains a wrap that never was", 5_000, 905_000 + falseWrap, 10, 900},
		{"comes back after reading 0", 0, 1 << 50, 10, unknown},
		{"may have wrapped unseen", 5_000, 905_000, 101, unknown},
	} {
		count := func(n uint64) detect.Counter {
			return detect.Counter{Count: n, PerUnit: 1000, LongestGap: 100, Is32Bits: n <= math.MaxUint32, FalseWrap: falseWrap}
		}
		got, known := (&meter{LimitWatts: 300}).counted(count(c.before), count(c.now), c.gap)
		if known != (c.want != unknown) || known && got != c.want {
			t.Errorf("a counter that %s: %g J, known: %t; want %g", c.name, got, known, c.want)
		}
	}
}

func TestCountedTime(t *testing.T) {
	amd := func(count uint64) detect.Counter {
		return detect.Counter{Count: count, PerUnit: 1e5, Is32Bits: true, LongestGap: 42949}
	}
	sleep := func(count uint64) detect.Counter {
		return detect.Counter{Count: count, PerUnit: 1000, CountsRest: true, FalseWrap: 5_497_558, LongestGap: 5497}
	}
	limit := func(count, ticks uint64) detect.Counter {
		return detect.Counter{Count: count, Ticks: &ticks, Is32Bits: true}
	}
	for _, c := range []struct {
		name        string
		before, now detect.Counter
		gap, want   float64
	}{
		{"use rises", amd(7), amd(250_007), 10, 0.25},
		{"use wraps", amd(1<<32 - 50_000), amd(200_000), 10, 0.25},
		{"use may have wrapped twice", amd(7), amd(9), 50_000, unknown},
		{"use is reset", amd(1 << 30), amd(9), 10, unknown},
		{"use outruns the clock", amd(7), amd(2_000_007), 10, unknown},
		{"sleep rises", sleep(100), sleep(7_600), 10, 0.25},
		{"sleep gains a wrap that never was", sleep(100), sleep(7_600 + 5_497_558), 10, 0.25},
		{"sleep is reset", sleep(100_000), sleep(100), 10, unknown},
		{"a limit goes by its ticks", limit(10, 100), limit(35, 200), 10, 0.25},
		{"a limit's ticks wrap", limit(10, 1<<32-50), limit(35, 50), 10, 0.25},
		{"a limit outruns its ticks", limit(10, 100), limit(135, 200), 10, unknown},
	} {
		if got, known := shareBetween(c.before, c.now, c.gap); known != (c.want != unknown) || known && got != c.want {
			t.Errorf("%s: %g, known: %t; want %g", c.name, got, known, c.want)
		}
	}
}
