// Package metrics shows the last health pass to Prometheus. A scrape never touches the hardware.
package metrics

import (
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/detect"
	"github.com/gresgen/gresgen/internal/health"
)

// Exporter holds the last report.
type Exporter struct {
	registry *prometheus.Registry
	report   atomic.Pointer[health.Report]
	passes   atomic.Int64
}

// New returns an exporter with no report yet.
func New() *Exporter {
	e := &Exporter{registry: prometheus.NewRegistry()}
	e.registry.MustRegister(collector{e})
	return e
}

// Update replaces the report.
func (e *Exporter) Update(r health.Report) {
	e.passes.Add(1)
	e.report.Store(&r)
}

// WriteTextfile writes a file for node_exporter's textfile collector, by rename.
func (e *Exporter) WriteTextfile(path string) error {
	return prometheus.WriteToTextfile(path, e.registry)
}

// Server answers GET /metrics and nothing else.
func (e *Exporter) Server() *http.Server {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(e.registry, promhttp.HandlerOpts{MaxRequestsInFlight: 4, DisableCompression: true}))
	return &http.Server{Handler: mux, ReadHeaderTimeout: 5 * time.Second, ReadTimeout: 5 * time.Second,
		WriteTimeout: 10 * time.Second, IdleTimeout: time.Minute, MaxHeaderBytes: 16 << 10}
}

// collector describes nothing in advance, as its series come and go with the GPUs.
type collector struct{ *Exporter }

func (collector) Describe(chan<- *prometheus.Desc) {}

// sink sends each series once. Labels are name, value, name, value.
type sink struct {
	out  chan<- prometheus.Metric
	sent map[string]bool
}

func (s sink) send(name, help string, value float64, labels ...string) {
	key := name + "\x00" + strings.Join(labels, "\x00")
	if s.sent[key] {
		return
	}
	s.sent[key] = true
	var names, values []string
	for pair := range slices.Chunk(labels, 2) {
		names, values = append(names, pair[0]), append(values, strings.ToValidUTF8(pair[1], "?"))
	}
	kind := prometheus.GaugeValue
	if strings.HasSuffix(name, "_total") {
		kind = prometheus.CounterValue
	}
	s.out <- prometheus.MustNewConstMetric(prometheus.NewDesc("gresgen_"+name, help, names, nil), kind, value, values...)
}

func (s sink) reading(name, help string, value *float64, pci string) {
	if value != nil {
		s.send(name, help, *value, "pci", pci)
	}
}

func oneIf(b bool) float64 {
	if b {
		return 1
	}
	return 0
}

func (c collector) Collect(out chan<- prometheus.Metric) {
	r := c.report.Load()
	if r == nil {
		return
	}
	s := sink{out, map[string]bool{}}
	s.send("last_pass_timestamp_seconds", "When the last health pass ran.", float64(r.Time.UnixMilli())/1000)
	s.send("passes_total", "Health passes since the process started.", float64(c.passes.Load()))
	s.send("last_pass_success", "Whether the last pass could read the hardware.", oneIf(!r.Blind))
	s.send("gpus_expected", "GPUs, partitions and instances that the node should have.", float64(r.Expected))
	for _, f := range r.Findings {
		if f.Severity != gres.Info {
			s.send("finding", "A current finding; severity error is a confirmed fault.", 1, "pci", f.Device, "cause", f.Code, "severity", string(f.Severity))
		}
	}
	if r.Action.Kind != "" {
		s.send("drain_action", "What the last pass did about the node's state in Slurm.", 1, "action", r.Action.Kind)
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
	for _, v := range r.Vitals {
		s.vitals(v)
	}
}

func (s sink) inventory(n *gres.Node) {
	for i, g := range n.GPUs {
		s.send("gpu_info", "A GPU that jobs can use.", 1, "index", strconv.Itoa(i), "pci", g.PCI, "vendor", string(g.Vendor),
			"type", g.Type, "file", g.Files[len(g.Files)-1], "unique_id", g.UniqueID)
		if g.MemoryMiB > 0 {
			s.send("gpu_memory_bytes", "Memory of a GPU, partition or instance.", float64(g.MemoryMiB)*(1<<20), "index", strconv.Itoa(i), "pci", g.PCI)
		}
	}
	for _, d := range n.Drivers {
		s.send("driver_info", "A loaded GPU driver; the kernel's own has no version.", 1, "driver", d.Name, "version", d.Version)
	}
	for _, l := range n.Libraries {
		s.send("library_status", "How the last call to a vendor library ended.", 1, "library", l.Name, "status", l.Status, "version", l.Version)
	}
}

func (s sink) vitals(v detect.Vitals) {
	s.reading("gpu_temperature_celsius", "Junction temperature, or else the edge's or core's.", v.Celsius, v.PCI)
	s.reading("gpu_power_watts", "Power draw.", v.Watts, v.PCI)
	s.reading("gpu_memory_used_bytes", "Memory in use.", v.MemoryInUse, v.PCI)
	for block, counts := range v.Blocks {
		for kind, count := range map[string]int{"correctable": counts.Correctable, "uncorrectable": counts.Uncorrectable, "deferred": counts.Deferred} {
			s.send("gpu_ecc_errors_total", "Errors since the driver loaded.", float64(count), "pci", v.PCI, "block", block, "kind", kind)
		}
	}
}
