package jobs

import (
	"time"

	"github.com/gresgen/gresgen/internal/hardware/process"
)

// Moment is a time by the clock, and in seconds since the boot.
type Moment struct {
	Time   time.Time
	Uptime float64
}

// Now reads both clocks.
func Now() Moment { return Moment{time.Now().UTC(), process.Uptime()} }
