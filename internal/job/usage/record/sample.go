package record

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/hardware/detect"
	"github.com/gresgen/gresgen/internal/hardware/sysfs"
	"github.com/gresgen/gresgen/internal/job/usage"
	"github.com/gresgen/gresgen/internal/node/jobs"
	"github.com/gresgen/gresgen/internal/slurm/jobenv"
)

// period is the time between two updates of a running job's stored record.
func (c Config) period() time.Duration { return max(6*c.Interval, time.Second) }

// Sample is what the daemon has to do after a sample.
type Sample struct {
	NextStep time.Duration
	// Unannounced are the jobs that have come back without a prolog.
	Unannounced []jobs.PastRun
	// OfNVIDIA is what [Recorder.HeldByNVIDIAJobs] gave when the sample was taken.
	OfNVIDIA []string

	// hasJobs is set if there is anything to store, and isUrgent if a job has got its first figures or has a question due.
	hasJobs, isUrgent bool
}

// Sample looks at the jobs' processes, and reads the GPUs that jobs hold. It leaves the others asleep.
// step is the time since the last sample. With 0 it reads only counters, as when a job has come or gone.
func (r *Recorder) Sample(ctx context.Context, sensor *usage.Sensor, step time.Duration) (Sample, error) {
	s := Sample{NextStep: usage.Reading{}.NextStep(r.Interval)}
	registry, err := r.registry.Read()
	if err != nil || registry.IsAtRest(jobs.Now()) {
		sensor.Machine.Rest()
		s.hasJobs = r.hasUnsent()
		return s, err
	}
	looked := jobs.Now()
	running := sensor.Processes.Scan()
	steps := jobenv.Steps(r.Processes, running)
	held := heldGPUs(registry)
	s.OfNVIDIA = filesOfNVIDIA(held)
	reading := sensor.Sample(ctx, held, step, running)
	if ctx.Err() != nil {
		return s, nil
	}
	s.NextStep = reading.NextStep(r.Interval)
	return s, r.update(ctx, func(registry *jobs.Registry, ledger *usage.Ledger) {
		registry.See(steps, looked)
		holding := registry.Holding()
		s.isUrgent = slices.ContainsFunc(registry.Jobs, func(job *jobs.Job) bool { return job.IsDue(looked) }) ||
			slices.ContainsFunc(holding, func(job jobs.Job) bool {
				account := ledger.Accounts[job.Key()]
				return step > 0 && account != nil && len(account.Tallies) > 0 && !account.IsSampled()
			})
		ledger.Take(reading, holding)
		s.hasJobs, s.Unannounced = len(registry.Jobs) > 0 || r.hasUnsent(), registry.Unannounced(steps, looked)
	})
}

func heldGPUs(registry *jobs.Registry) (gpus []gres.GPU) {
	for _, job := range registry.Holding() {
		gpus = append(gpus, slices.DeleteFunc(slices.Clone(job.GPUs), func(g gres.GPU) bool { return g.PCI == "" })...)
	}
	return jobenv.Distinct(gpus)
}

// Changes tells of each write to the registry.
func (r *Recorder) Changes(ctx context.Context) <-chan struct{} { return r.registry.Changes(ctx) }

// HeldByNVIDIAJobs names the NVIDIA GPUs that jobs hold. NVML has to be opened or closed at once when they change.
func (r *Recorder) HeldByNVIDIAJobs() []string {
	registry, err := r.registry.Read()
	if err != nil {
		return nil
	}
	return filesOfNVIDIA(heldGPUs(registry))
}

func filesOfNVIDIA(gpus []gres.GPU) (files []string) {
	for _, g := range gpus {
		if g.Vendor == gres.NVIDIA {
			files = append(files, detect.OwnFile(g))
		}
	}
	return files
}

// Latest returns the last sample of each GPU that a job holds, by address, and each run's sums, by its key.
func (r *Recorder) Latest() (samples map[string]sysfs.Sensors, sums map[string][]jobs.Sums) {
	registry, registryErr := r.registry.Read()
	ledger, err := r.ledger.Read()
	if registryErr != nil || err != nil { // Only root can read them.
		return nil, nil
	}
	samples, sums = ledger.LastSamples(jobs.Now().Uptime-(3*r.Interval+30*time.Second).Seconds()), map[string][]jobs.Sums{}
	held := gres.Addresses(heldGPUs(registry))
	maps.DeleteFunc(samples, func(address string, _ sysfs.Sensors) bool { return !slices.Contains(held, address) })
	for _, job := range registry.Holding() {
		if account := ledger.Accounts[job.Key()]; account != nil {
			own := account.Sums()
			for i := 0; i < len(own) && job.Phase == jobs.Suspended; i++ {
				own[i].IdleFor, own[i].SpinningFor = 0, 0
			}
			sums[job.Key()] = own
		}
	}
	return samples, sums
}

// Schedule starts the daemon's stores, one at a time. The zero value is ready.
type Schedule struct {
	last         *Storing
	lastErr      error
	storePending bool
}

// Run starts a store if one is due, and returns what has gone wrong with the last.
func (s *Schedule) Run(r *Recorder, sample Sample) error {
	s.storePending = s.storePending || sample.isUrgent
	every := time.Hour // for old records
	if sample.hasJobs || s.lastErr != nil {
		every = r.period()
	}
	ended := s.last == nil || s.last.Ended()
	if s.last != nil && (ended || time.Since(s.last.Started) > 2*lockWait) {
		s.lastErr = s.last.Await(0)
	}
	if ended && (s.last == nil || s.storePending || time.Since(s.last.Started) >= every) {
		s.last, s.storePending = r.StartStoring(""), false
	}
	return s.lastErr
}
