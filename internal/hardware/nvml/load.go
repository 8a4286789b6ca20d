package nvml

import (
	"cmp"
	"slices"
	"unsafe"
)

// Load is the part of the readings that tells how hard a GPU works. Nil is unknown.
type Load struct {
	Celsius     *float64 `json:"celsius,omitempty"`
	Watts       *float64 `json:"watts,omitempty"`
	LimitWatts  *float64 `json:"limit_watts,omitempty"`
	MemoryInUse *float64 `json:"memory_in_use,omitempty"`
	// Busy and MemoryBusy are glimpses, from 0 to 1.
	Busy       *float64 `json:"busy,omitempty"`
	MemoryBusy *float64 `json:"memory_busy,omitempty"`
	BusyRing   Ring     `json:"busy_ring,omitzero"`
	MemoryRing Ring     `json:"memory_ring,omitzero"`
	// These count since the driver loaded.
	Joules       *float64 `json:"joules,omitempty"`
	PowerLimitNS *uint64  `json:"power_limit_ns,omitempty"`
	HeatLimitNS  *uint64  `json:"heat_limit_ns,omitempty"`
	GPM          *GPM     `json:"gpm,omitempty"`
}

// Ring is the driver's own samples of the last 12 seconds or so, the oldest first. Its times are in µs since 1970.
type Ring struct {
	Times   []uint64 `json:"times"`
	Percent []uint32 `json:"percent"`
}

// sample has the layout of nvmlSample_t.
type sample struct {
	time  uint64
	value uint32
	_     uint32
}

// load reads all but the memory and the performance monitors.
func (q query) load(gpu uintptr) {
	const busyRing, memoryRing, atPowerLimit, atHeatLimit = 1, 2, 74, 75
	l := &q.Readings.Load
	l.Celsius = q.celsius(gpu)
	l.Watts = reading[uint32](q, 1000, "nvmlDeviceGetPowerUsage", gpu)
	l.LimitWatts = reading[uint32](q, 1000, "nvmlDeviceGetEnforcedPowerLimit", gpu)
	l.Joules = reading[uint64](q, 1000, "nvmlDeviceGetTotalEnergyConsumption", gpu)
	if u, ok := get[utilization](q, "nvmlDeviceGetUtilizationRates", gpu); ok {
		busy, memory := float64(u.gpu)/100, float64(u.memory)/100
		l.Busy, l.MemoryBusy = &busy, &memory
	}
	l.BusyRing, l.MemoryRing = q.ring(gpu, busyRing), q.ring(gpu, memoryRing)
	l.PowerLimitNS, l.HeatLimitNS = q.counter(gpu, atPowerLimit), q.counter(gpu, atHeatLimit)
}

func (q query) counter(gpu uintptr, id uint32) *uint64 {
	field := fieldValue{id: id}
	if !q.ok(q.call("nvmlDeviceGetFieldValues", gpu, 1, uintptr(unsafe.Pointer(&field)))) || field.status != 0 {
		return nil
	}
	return &field.value
}

func (q query) ring(gpu, kind uintptr) (r Ring) {
	const sinceEver = 0
	samples := make([]sample, 512)
	var valueType uint32
	count := uint32(len(samples))
	if !q.ok(q.call("nvmlDeviceGetSamples", gpu, kind, sinceEver, uintptr(unsafe.Pointer(&valueType)), uintptr(unsafe.Pointer(&count)),
		uintptr(unsafe.Pointer(&samples[0])))) {
		return r
	}
	samples = samples[:min(int(count), len(samples))]
	slices.SortFunc(samples, func(a, b sample) int { return cmp.Compare(a.time, b.time) })
	for _, s := range samples {
		r.Times, r.Percent = append(r.Times, s.time), append(r.Percent, s.value)
	}
	return r
}
