package usage

import (
	"context"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/hardware/detect"
	"github.com/gresgen/gresgen/internal/hardware/kmsg"
)

// Reading is one look at some GPUs.
type Reading struct {
	Time time.Time
	// Uptime is in seconds. Unlike Time, it is never set back.
	Uptime float64
	GPUs   []gres.GPU
	detect.Loads
	// Step is the seconds between samples. It is 0 for a reading at a job's start or end, which shows nothing of the job's work.
	Step float64
	// Log is nil if the kernel's log could not be read.
	Log *Log
}

// Log is the GPU drivers' events so far, and the number of the kernel's next record.
type Log struct {
	Events []kmsg.Tally
	Next   uint64
}

// Sensor takes readings.
type Sensor struct {
	Machine   detect.Machine
	Options   detect.Options
	KernelLog string

	log kmsg.Log
}

// Read reads some GPUs within a time limit. A detection that has just been made, or nil, spares asking NVML again.
func (s *Sensor) Read(ctx context.Context, limit time.Duration, gpus []gres.GPU, recent *detect.Result) Reading {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	r := Reading{GPUs: gpus}
	if events, err := s.log.Read(ctx, s.KernelLog); err == nil { // Most users may not read it.
		r.Log = &Log{events, s.log.Next}
	}
	r.Loads = detect.ReadLoads(ctx, s.Machine, s.Options, gpus, recent)
	var uptime unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &uptime) // Linux has had this clock since 2.6.39.
	r.Time, r.Uptime = time.Now(), time.Duration(uptime.Nano()).Seconds()
	return r
}

// Close lets go of the kernel's log.
func (s *Sensor) Close() { s.log.Close() }

// NextStep returns the time to the next sample. It spares GPUs that each reading starts and stops.
func (r Reading) NextStep(interval time.Duration) time.Duration {
	if r.Costly {
		return 6 * interval
	}
	return interval
}

// credit returns how much of a gap between two readings one sample may stand for. Of a long gap, as when the daemon was away,
// the rest stays unknown.
func credit(gap, step float64) float64 {
	if gap > 2*step+1 {
		return step
	}
	return max(gap, 0)
}
