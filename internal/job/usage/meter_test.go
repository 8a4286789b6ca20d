package usage

import (
	"math"
	"testing"

	"github.com/gresgen/gresgen/internal/hardware/detect"
)

func TestCounted(t *testing.T) {
	const unknown = -1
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
		{"comes back after reading 0", 0, 1 << 50, 10, unknown},
		{"may have wrapped unseen", 5_000, 905_000, 101, unknown},
	} {
		count := func(n uint64) *detect.Counter { return &detect.Counter{Count: n, PerJoule: 1000, LongestGap: 100} }
		got, known := counted(count(c.before), count(c.now), c.gap)
		if known != (c.want != unknown) || known && got != c.want {
			t.Errorf("a counter that %s: %g J, known: %t; want %g", c.name, got, known, c.want)
		}
	}
}
