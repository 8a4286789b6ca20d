package metrics

import (
	"slices"
	"strconv"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/node/jobs"
)

// Usage is what the node's records add to a health pass.
type Usage struct {
	// Sums is by each run's key.
	Sums map[string][]jobs.Sums
	// Waiting and Dropped count the records that have not reached usage_dir.
	Waiting, Dropped int
}

func (s sink) usage(u Usage) {
	s.send("records_waiting", "Jobs' records that wait on the node, because usage_dir cannot be written.", float64(u.Waiting))
	s.send("records_dropped_total", "Jobs' records that the node has given up.", float64(u.Dropped))
}

func (s sink) job(job jobs.Job, sums []jobs.Sums, n *gres.Node) {
	if !job.HoldsGPUs() {
		return
	}
	for i, g := range n.GPUs {
		if !job.Has(g) {
			continue
		}
		labels := []string{"index", strconv.Itoa(i), "pci", g.PCI, "job_id", job.ID}
		s.send("gpu_job_info", "A job that holds a GPU, as the prolog has noted it.", 1, labels...)
		var own jobs.Sums
		if at := slices.IndexFunc(sums, func(other jobs.Sums) bool { return slices.Equal(other.Files, g.Files) }); at >= 0 {
			own = sums[at]
		}
		s.jobsGPU(own, labels)
	}
	if job.User != "" {
		s.send("job_info", "The user and account of a job that holds GPUs.", 1, "job_id", job.ID, "user", job.User, "account", job.Account)
	}
}

func (s sink) jobsGPU(sums jobs.Sums, labels []string) {
	s.send("gpu_job_idle_for_seconds", "How long a job's GPU has been idle; 0 if unknown.", sums.IdleFor, labels...)
	s.send("gpu_job_spinning_for_seconds", "How long a job's GPU has been spinning; 0 if unknown.", sums.SpinningFor, labels...)
	s.known("gpu_job_measured_seconds_total", "The time for which a job's use of a GPU has been measured.", sums.Measured, labels...)
	s.known("gpu_job_busy_seconds_total", "The part of that in which the GPU was busy.", sums.Busy, labels...)
	s.known("gpu_job_memory_bandwidth_seconds_total", "The use of its memory's interface, times the seconds.", sums.Bandwidth, labels...)
	s.known("gpu_job_tensor_seconds_total", "The use of its matrix units, times the seconds.", sums.Tensor, labels...)
	s.known("gpu_job_power_limited_seconds_total", "The time in which the power limit held its clock down.", sums.PowerLimited, labels...)
	s.known("gpu_job_heat_limited_seconds_total", "The time in which heat held its clock down.", sums.HeatLimited, labels...)
	s.known("gpu_job_spinning_seconds_total", "The time in which it was busy at about idle power, with no memory traffic.", sums.Spinning,
		labels...)
	s.known("gpu_job_energy_joules_total", "The job's share of its energy.", sums.Joules, labels...)
}

func (s sink) known(name, help string, value *float64, labels ...string) {
	if value != nil {
		s.send(name, help, *value, labels...)
	}
}
