package detect

import (
	"cmp"
	"context"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/hardware/nvml"
	"github.com/gresgen/gresgen/internal/hardware/probe"
	"github.com/gresgen/gresgen/internal/hardware/process"
	"github.com/gresgen/gresgen/internal/hardware/sysfs"
)

func watchNVML(ctx context.Context, m Machine, o Options, watch nvml.Watch) (devices []nvml.Device, trouble string) {
	if o.Source == Kernel {
		return nil, "only NVML can measure NVIDIA's GPUs, and the setting source = kernel rules it out"
	}
	attempts := ask(ctx, m, probe.Request{Library: probe.NVML, Path: o.NVMLLib, Watch: &watch},
		cmp.Or(o.LibraryTimeout, defaultLibraryTimeout))()
	if a := answer(attempts); a != nil {
		return a.NVIDIA, ""
	}
	for _, a := range attempts {
		trouble = strings.TrimSuffix("NVML did not answer: "+string(a.Status)+": "+a.Detail, ": ")
	}
	return nil, trouble
}

func (nvidiaSurveyor) loads(_ sysfs.FS, gpus []gres.GPU, _ Depth, devices []nvml.Device) map[string]Load {
	loads := map[string]Load{}
	// NVML's times are those of the clock, in µs.
	boot := float64(time.Now().UnixMicro())/1e6 - process.Uptime()
	uptime := func(stamp uint64) float64 { return float64(stamp)/1e6 - boot }
	for _, d := range devices {
		parts, r := gres.At(gpus, d.PCI), d.Readings
		if parts == nil {
			continue
		}
		load := Load{
			Sensors:    sysfs.Sensors{Celsius: r.Celsius, Watts: r.Watts, MemoryInUse: r.MemoryInUse, Busy: r.Busy},
			LimitWatts: r.LimitWatts, PowerLimited: nanoseconds(r.PowerLimitNS), HeatLimited: nanoseconds(r.HeatLimitNS),
			Parts: map[string]Part{},
		}
		if r.Joules != nil {
			load.Energy = &Counter{Count: uint64(math.Round(*r.Joules * 1000)), PerUnit: 1000}
		}
		for _, g := range parts {
			if g.MIG == nil {
				part := Part{MemoryInUse: r.MemoryInUse, MemorySize: d.MemoryMiB << 20,
					Busy:      Gauge{Spans: ringSpans(r.BusyRing, uptime), Glimpse: r.Busy},
					Bandwidth: Gauge{Spans: ringSpans(r.MemoryRing, uptime), Glimpse: r.MemoryBusy}}
				load.Parts[OwnFile(g)] = part.withGPM(r.GPM, uptime)
			}
			for _, i := range d.Instances {
				if g.MIG != nil && i.GI == g.MIG.GPUInstance && i.CI == g.MIG.ComputeInstance {
					part := Part{MemoryInUse: i.MemoryInUse, MemorySize: i.MemoryMiB << 20}
					isSibling := func(other nvml.Instance) bool { return other.GI == i.GI && other.CI != i.CI }
					part.BusyIsOfWhole = slices.ContainsFunc(d.Instances, isSibling)
					load.Parts[OwnFile(g)] = part.withGPM(i.GPM, uptime)
				}
			}
		}
		loads[d.PCI] = load
	}
	return loads
}

func nanoseconds(count *uint64) Gauge {
	if count == nil {
		return Gauge{}
	}
	return Gauge{Counters: []Counter{{Count: *count, PerUnit: 1e9}}}
}

// ringSpans lets each of the driver's samples stand for the time since the one before, unless the driver has paused.
func ringSpans(ring nvml.Ring, uptime func(uint64) float64) (spans []Span) {
	const longestPause = 2
	for i := 1; i < min(len(ring.Times), len(ring.Percent)); i++ {
		from, to := uptime(ring.Times[i-1]), uptime(ring.Times[i])
		if to > from && to-from <= longestPause && ring.Percent[i] <= 100 {
			spans = append(spans, Span{from, to, float64(ring.Percent[i]) / 100})
		}
	}
	return spans
}

// withGPM prefers the performance monitors' means, which are exact.
func (p Part) withGPM(gpm *nvml.GPM, uptime func(uint64) float64) Part {
	if gpm == nil {
		return p
	}
	for gauge, share := range map[*Gauge]*float64{&p.Busy: gpm.Busy, &p.Bandwidth: gpm.Bandwidth, &p.Tensor: gpm.Tensor} {
		if share != nil {
			// The ring may have what came before the monitors' first sample.
			span := Span{uptime(gpm.From), uptime(gpm.To), *share}
			gauge.Spans = append(slices.DeleteFunc(gauge.Spans, func(s Span) bool { return s.To > span.From }), span)
		}
	}
	return p
}
