package usage

import (
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/hardware/detect"
	"github.com/gresgen/gresgen/internal/hardware/kmsg"
	"github.com/gresgen/gresgen/internal/hardware/process"
	"github.com/gresgen/gresgen/internal/node/jobs"
)

// Reading is one look at some GPUs.
type Reading struct {
	jobs.Moment
	GPUs []gres.GPU
	detect.Loads
	// Step is the seconds since the last sample. It is 0 for a reading at a job's start or end, whose glimpses show nothing of its work.
	Step float64
	// Log is nil if the kernel's log could not be read.
	Log *Log
}

// Log is the GPU drivers' events so far, and the number of the kernel's next record.
type Log struct {
	Events []kmsg.Tally
	Next   uint64
}

// Sensor takes the readings of the prolog, the epilog, the daemon and the wrapper.
type Sensor struct {
	Machine   detect.Machine
	Options   detect.Options
	KernelLog string
	// Processes finds the profilers. The daemon also finds the jobs' steps with it.
	Processes process.Scanner

	log kmsg.Log
}

// ReadAtEdge is the reading at a job's start or end, to which a GPU that does not answer may add only some time.
// A detection that has just been made, or nil, spares asking NVML again.
func (s *Sensor) ReadAtEdge(ctx context.Context, limit time.Duration, gpus []gres.GPU, recent *detect.Result) Reading {
	return s.read(ctx, limit, detect.LoadRequest{GPUs: gpus, Depth: detect.Full, Recent: recent}, nil)
}

// Sample is a reading while jobs run. step is the time since the last.
// A list of the processes that has just been made, or nil, spares reading them again.
func (s *Sensor) Sample(ctx context.Context, gpus []gres.GPU, step time.Duration, running []process.Info) Reading {
	r := s.read(ctx, 10*time.Second, detect.LoadRequest{GPUs: gpus, Depth: detect.Sample}, running)
	r.Step = step.Seconds()
	return r
}

// profilers are the programs that use NVIDIA's performance monitors, by the first 15 letters of their names, as the kernel has them.
var profilers = []string{"nv-hostengine", "dcgm-exporter", "ncu", "nv-nsight-cu-cl", "nsys", "nsight-sys", "nvprof"}

func (s *Sensor) read(ctx context.Context, limit time.Duration, request detect.LoadRequest, running []process.Info) Reading {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	r := Reading{GPUs: request.GPUs}
	if events, err := s.log.Read(ctx, s.KernelLog); err == nil { // Most users may not read it.
		r.Log = &Log{events, s.log.Next}
	}
	if request.Recent == nil && r.hasNVIDIA() {
		if running == nil {
			running = s.Processes.Scan()
		}
		isProfiler := func(p process.Info) bool { return slices.Contains(profilers, p.Name) }
		request.BesideProfiler = slices.ContainsFunc(running, isProfiler)
	}
	r.Loads = detect.ReadLoads(ctx, s.Machine, s.Options, request)
	r.Moment = jobs.Now()
	return r
}

func (r Reading) hasNVIDIA() bool {
	return slices.ContainsFunc(r.GPUs, func(g gres.GPU) bool { return g.Vendor == gres.NVIDIA })
}

// Close lets go of the kernel's log, and of NVML.
func (s *Sensor) Close() {
	s.log.Close()
	s.Machine.Rest()
}

// NextStep returns the time to the next sample. It is irregular, so that glimpses cannot fall in step with a job's own rhythm.
func (r Reading) NextStep(interval time.Duration) time.Duration {
	const ring = 10 * time.Second // NVML's ring holds a little more.
	longest := interval * 3 / 2
	if r.hasNVIDIA() {
		longest = min(longest, max(interval, ring))
	}
	return interval/2 + rand.N(longest-interval/2+1)
}

// secondsCoveredBySample returns how much of a gap between two readings one glimpse may stand for.
// Of a long gap, as when the daemon was away, the rest stays unknown.
func secondsCoveredBySample(gap, step float64) float64 {
	if gap > 3*step+1 {
		return step
	}
	return max(gap, 0)
}
