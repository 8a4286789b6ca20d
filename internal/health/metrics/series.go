package metrics

import (
	"slices"
	"strconv"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/hardware/detect"
	"github.com/gresgen/gresgen/internal/health"
	"github.com/gresgen/gresgen/internal/node/render"
	"github.com/gresgen/gresgen/internal/node/stored"
)

func (s sink) reading(name, help string, value *float64, pci string) {
	if value != nil {
		s.send(name, help, *value, "pci", pci)
	}
}

func (e *Exporter) collect(s sink, r *health.Report) {
	s.send("last_pass_timestamp_seconds", "When the last health pass ran.", float64(r.Time.UnixMilli())/1000)
	s.send("passes_total", "Health passes since the process started.", float64(e.passes.Load()))
	s.send("last_pass_success", "Whether the last pass could read the hardware.", oneIf(!r.Blind))
	s.send("gpus_expected", "GPUs, partitions and instances that the node should have.", float64(r.Expected))
	for _, f := range r.Findings {
		if f.Severity != gres.Info {
			s.send("finding", "A current finding; severity error is a confirmed fault.", 1,
				"pci", f.Device, "cause", f.Code, "severity", string(f.Severity))
		}
	}
	if r.Action.Kind != "" {
		s.send("drain_action", "What the last pass did about the node's state in Slurm.", 1, "action", r.Action.Kind)
	}
	events := map[[2]string]int{}
	for _, t := range r.Events {
		events[[2]string{t.Device, t.Name}] += t.Count
	}
	for key, count := range events {
		s.send("kernel_events_total", "The GPU drivers' records in the kernel's log since the boot.", float64(count),
			"pci", key[0], "code", key[1])
	}
	if r.Blind {
		return
	}
	s.send("gpus_present", "GPUs, partitions and instances that jobs can use.", float64(r.Present))
	s.send("node_healthy", "Whether the node has no confirmed fault.", oneIf(!gres.HasError(r.Findings)))
	for _, pci := range r.Watched {
		faulty := slices.ContainsFunc(r.Findings, func(f gres.Finding) bool { return f.Device == pci && f.Severity == gres.Error })
		s.send("gpu_healthy", "Whether the GPU has no confirmed fault.", oneIf(!faulty), "pci", pci)
	}
	s.inventory(r.Node)
	for _, v := range r.GPUs {
		s.vitals(v)
	}
	for _, job := range r.Jobs {
		s.job(job, r.Node)
	}
	for _, card := range r.Cards {
		for _, p := range card.Ports {
			labels := []string{"nic", p.NIC, "port", strconv.Itoa(p.Number), "pci", p.PCI}
			s.send("port_up", "Whether a port of an RDMA card is active.", oneIf(p.Up), labels...)
			if p.Up && p.Mbps > 0 {
				s.send("port_speed_bytes", "The rate of an active port, in bytes a second.", float64(p.Mbps)*1e6/8, labels...)
			}
		}
	}
}

func (s sink) job(job stored.Job, n *gres.Node) {
	for i, g := range n.GPUs {
		if slices.Contains(job.GPUs, render.FileName(g)) {
			s.send("gpu_job_info", "A job that holds a GPU, as the prolog has noted it.", 1,
				"index", strconv.Itoa(i), "pci", g.PCI, "job_id", job.ID)
		}
	}
	if job.User != "" {
		s.send("job_info", "The user and account of a job that holds GPUs.", 1, "job_id", job.ID, "user", job.User, "account", job.Account)
	}
}

func (s sink) inventory(n *gres.Node) {
	for i, g := range n.GPUs {
		s.send("gpu_info", "A GPU that jobs can use.", 1, "index", strconv.Itoa(i), "pci", g.PCI, "vendor", string(g.Vendor),
			"type", g.Type, "file", g.Files[len(g.Files)-1], "unique_id", g.UniqueID)
		if g.MemoryMiB > 0 {
			s.send("gpu_memory_bytes", "Memory of a GPU, partition or instance.", float64(g.MemoryMiB)*(1<<20),
				"index", strconv.Itoa(i), "pci", g.PCI)
		}
	}
	for _, d := range n.Drivers {
		s.send("driver_info", "A loaded GPU driver; the kernel's own has no version.", 1, "driver", d.Name, "version", d.Version)
	}
	for _, l := range n.Libraries {
		s.send("library_status", "How the last call to a vendor library ended.", 1,
			"library", l.Name, "status", l.Status, "version", l.Version)
	}
}

func (s sink) vitals(v detect.Vitals) {
	s.reading("gpu_temperature_celsius", "Junction temperature, or else the edge's or core's.", v.Celsius, v.PCI)
	s.reading("gpu_utilization_ratio", "The share of the time in which the GPU is busy.", v.Busy, v.PCI)
	s.reading("gpu_power_watts", "Power draw.", v.Watts, v.PCI)
	s.reading("gpu_memory_used_bytes", "Memory in use.", v.MemoryInUse, v.PCI)
	for block, counts := range v.Blocks {
		kinds := map[string]int{"correctable": counts.Correctable, "uncorrectable": counts.Uncorrectable, "deferred": counts.Deferred}
		for kind, count := range kinds {
			s.send("gpu_ecc_errors_total", "Errors since the driver loaded.", float64(count), "pci", v.PCI, "block", block, "kind", kind)
		}
	}
}
