package nvml

import (
	"math"
	"unsafe"
)

// Readings are the values that change while the GPU runs. Nil is unknown.
type Readings struct {
	Celsius       *float64 `json:"celsius,omitempty"`
	Watts         *float64 `json:"watts,omitempty"`
	MemoryInUse   *float64 `json:"memory_in_use,omitempty"`
	Busy          *float64 `json:"busy,omitempty"`
	Correctable   *float64 `json:"correctable,omitempty"`
	Uncorrectable *float64 `json:"uncorrectable,omitempty"`
	// Joules is the energy since the driver loaded.
	Joules   *float64 `json:"joules,omitempty"`
	Recovery Recovery `json:"recovery,omitzero"`
	// Slowdown holds the reasons for which the clocks are lowered, as NVML's bits.
	Slowdown *uint64 `json:"slowdown,omitempty"`

	Processes      []Process `json:"processes,omitempty"`
	ProcessesKnown bool      `json:"processes_known,omitempty"`
}

// Recovery is the state of the driver's own repairs. Nil is unknown.
type Recovery struct {
	RemapPending bool  `json:"remap_pending,omitempty"`
	RemapFailed  *bool `json:"remap_failed,omitempty"`
	// Action is the number of the recovery action that is due, or 0.
	Action *int `json:"action,omitempty"`
	// FabricPending is set while the GPU has yet to join its NVLink fabric. FabricStatus is the result; 0 is success.
	FabricPending bool `json:"fabric_pending,omitempty"`
	FabricStatus  *int `json:"fabric_status,omitempty"`
	// The rest comes from the fabric's health mask.
	RouteUnhealthy      bool `json:"route_unhealthy,omitempty"`
	FabricMisconfigured bool `json:"fabric_misconfigured,omitempty"`
	BandwidthDegraded   bool `json:"bandwidth_degraded,omitempty"`
}

// Process is one that computes on the GPU, or on its MIG instance GI and CI.
type Process struct {
	PID   int `json:"pid"`
	Bytes int `json:"bytes"`
	GI    int `json:"gi"`
	CI    int `json:"ci"`
}

// The layouts of nvmlUtilization_t, nvmlFieldValue_t, nvmlGpuFabricInfo_v2_t and nvmlProcessInfo_t.
type (
	utilization struct{ gpu, _ uint32 }
	fieldValue  struct {
		id     uint32
		_      [24]byte
		status uint32
		value  uint64
	}
	fabricInfo struct {
		version uint32
		_       [16]byte
		status  uint32
		_       uint32
		state   uint8
		health  uint32
	}
	processInfo struct {
		pid    uint32
		bytes  uint64
		gi, ci uint32
	}
)

func reading[T uint32 | uint64](q query, unit float64, function string, args ...uintptr) *float64 {
	raw, ok := get[T](q, function, args...)
	if value := float64(raw) / unit; ok {
		return &value
	}
	return nil
}

func (q query) read(gpu uintptr) {
	const core, corrected, uncorrected, sinceLoad = 0, 0, 1, 0
	q.Readings = Readings{
		Celsius:       reading[uint32](q, 1, "nvmlDeviceGetTemperature", gpu, core),
		Watts:         reading[uint32](q, 1000, "nvmlDeviceGetPowerUsage", gpu),
		Correctable:   reading[uint64](q, 1, "nvmlDeviceGetTotalEccErrors", gpu, corrected, sinceLoad),
		Uncorrectable: reading[uint64](q, 1, "nvmlDeviceGetTotalEccErrors", gpu, uncorrected, sinceLoad),
		Joules:        reading[uint64](q, 1000, "nvmlDeviceGetTotalEnergyConsumption", gpu),
		Recovery:      q.recovery(gpu),
	}
	// Drivers before 535 have only the second name.
	for _, function := range []string{"nvmlDeviceGetCurrentClocksEventReasons", "nvmlDeviceGetCurrentClocksThrottleReasons"} {
		if reasons, ok := get[uint64](q, function, gpu); ok {
			q.Readings.Slowdown = &reasons
			break
		}
	}
	if u, ok := get[utilization](q, "nvmlDeviceGetUtilizationRates", gpu); ok {
		busy := float64(u.gpu) / 100
		q.Readings.Busy = &busy
	}
	q.processes(gpu)
}

func (q query) recovery(gpu uintptr) Recovery {
	const recoveryActionField, fabricVersion, notStarted, inProgress, completed = 230, 2 << 24, 1, 2, 3
	var r Recovery
	var corrected, uncorrected, pending, failed uint32
	if q.ok(q.lib.Call("nvmlDeviceGetRemappedRows", gpu, uintptr(unsafe.Pointer(&corrected)), uintptr(unsafe.Pointer(&uncorrected)),
		uintptr(unsafe.Pointer(&pending)), uintptr(unsafe.Pointer(&failed)))) {
		hasFailed := failed != 0
		r.RemapPending, r.RemapFailed = pending != 0, &hasFailed
	}
	field := fieldValue{id: recoveryActionField}
	if q.ok(q.lib.Call("nvmlDeviceGetFieldValues", gpu, 1, uintptr(unsafe.Pointer(&field)))) && field.status == 0 {
		action := int(uint32(field.value))
		r.Action = &action
	}
	fabric := fabricInfo{version: fabricVersion | uint32(unsafe.Sizeof(fabricInfo{}))}
	if q.ok(q.lib.Call("nvmlDeviceGetGpuFabricInfoV", gpu, uintptr(unsafe.Pointer(&fabric)))) {
		r.FabricPending = fabric.state == notStarted || fabric.state == inProgress
		if status := int(fabric.status); fabric.state == completed {
			const isTrue, isCorrect = 1, 1
			r.FabricStatus = &status
			r.BandwidthDegraded, r.RouteUnhealthy = fabric.health&3 == isTrue, fabric.health>>4&3 == isTrue
			r.FabricMisconfigured = fabric.health>>8&0xf > isCorrect
		}
	}
	return r
}

func (q query) processes(gpu uintptr) {
	const unknownBytes = math.MaxUint64
	list := make([]processInfo, 1024)
	count := uint32(len(list))
	const function = "nvmlDeviceGetComputeRunningProcesses_v3"
	if !q.ok(q.lib.Call(function, gpu, uintptr(unsafe.Pointer(&count)), uintptr(unsafe.Pointer(&list[0])))) {
		return
	}
	q.Readings.ProcessesKnown = true
	for _, p := range list[:min(int(count), len(list))] {
		if p.bytes == unknownBytes {
			p.bytes = 0
		}
		q.Readings.Processes = append(q.Readings.Processes, Process{int(p.pid), int(p.bytes), int(p.gi), int(p.ci)})
	}
}
