package metrics

import (
	"slices"
	"strconv"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/hardware/detect"
	"github.com/gresgen/gresgen/internal/health/phase"
)

func (e *Exporter) collect(s sink, r *pass) {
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
	s.phase(r.Status)
	events := map[[2]string]int{}
	for _, t := range r.Events {
		events[[2]string{t.Device, t.Name}] += t.Count
	}
	for key, count := range events {
		s.send("kernel_events_total", "The GPU drivers' records in the kernel's log since the boot.", float64(count),
			"pci", key[0], "code", key[1])
	}
	s.usage(r.used)
	if r.Blind {
		return
	}
	s.send("gpus_present", "GPUs, partitions and instances that jobs can use.", float64(r.Present))
	s.send("node_healthy", "Whether the node has no confirmed fault, and is not barred.",
		oneIf(!gres.HasError(r.Findings) && r.Status.Phase != phase.Barred))
	for _, pci := range r.Watched {
		faulty := slices.ContainsFunc(r.Findings, func(f gres.Finding) bool { return f.Device == pci && f.Severity == gres.Error })
		s.send("gpu_healthy", "Whether the GPU has no confirmed fault.", oneIf(!faulty), "pci", pci)
	}
	s.inventory(r.Node)
	for _, v := range r.GPUs {
		s.vitals(v)
	}
	for _, job := range r.Jobs {
		s.job(job, r.used.Sums[job.Key()], r.Node)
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

func (s sink) inventory(n *gres.Node) {
	for i, g := range n.GPUs {
		s.send("gpu_info", "A GPU that jobs can use.", 1, "index", strconv.Itoa(i), "pci", g.PCI, "vendor", string(g.Vendor),
			"type", g.Type, "file", detect.OwnFile(g), "unique_id", g.UniqueID)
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
	s.known("gpu_temperature_celsius", "Junction temperature, or else the edge's or core's.", v.Celsius, "pci", v.PCI)
	s.known("gpu_utilization_ratio", "The share of the time in which the GPU is busy.", v.Busy, "pci", v.PCI)
	s.known("gpu_power_watts", "Power draw.", v.Watts, "pci", v.PCI)
	s.known("gpu_memory_used_bytes", "Memory in use.", v.MemoryInUse, "pci", v.PCI)
	for block, counts := range v.Blocks {
		kinds := map[string]int{"correctable": counts.Correctable, "uncorrectable": counts.Uncorrectable, "deferred": counts.Deferred}
		for kind, count := range kinds {
			s.send("gpu_ecc_errors_total", "Errors since the driver loaded.", float64(count), "pci", v.PCI, "block", block, "kind", kind)
		}
	}
}
