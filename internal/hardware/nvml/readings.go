package nvml

import (
	"math"
	"unsafe"
)

// Readings are the values that change while the GPU runs. Nil is unknown.
type Readings struct {
	Load
	Correctable   *float64 `json:"correctable,omitempty"`
	Uncorrectable *float64 `json:"uncorrectable,omitempty"`
	// CorrectableSRAM is the part of Correctable that was in the chip's own memory.
	CorrectableSRAM *float64 `json:"correctable_sram,omitempty"`
	Recovery        Recovery `json:"recovery,omitzero"`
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
	// FabricUnhealthy is the driver's own summary, which older drivers lack.
	FabricUnhealthy bool `json:"fabric_unhealthy,omitempty"`
}

// Process is one that computes on the GPU, or on its MIG instance GI and CI.
type Process struct {
	PID   int `json:"pid"`
	Bytes int `json:"bytes"`
	GI    int `json:"gi"`
	CI    int `json:"ci"`
}

// The layouts of nvmlTemperature_v1_t, nvmlUtilization_t, nvmlFieldValue_t, nvmlGpuFabricInfo_v3_t and nvmlProcessInfo_t.
type (
	temperature struct {
		version, sensor uint32
		celsius         int32
	}
	utilization struct{ gpu, memory uint32 }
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
		summary uint8 // Version 2 ends before this.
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

// read starts with the errors, since a GPU that has many of them is the one on which later calls stall.
func (q query) read(gpu uintptr) {
	const corrected, uncorrected, sinceLoad, sram = 0, 1, 0, 7
	r := &q.Readings
	r.Correctable = reading[uint64](q, 1, "nvmlDeviceGetTotalEccErrors", gpu, corrected, sinceLoad)
	r.Uncorrectable = reading[uint64](q, 1, "nvmlDeviceGetTotalEccErrors", gpu, uncorrected, sinceLoad)
	r.CorrectableSRAM = reading[uint64](q, 1, "nvmlDeviceGetMemoryErrorCounter", gpu, corrected, sinceLoad, sram)
	q.recovery(gpu)
	q.fabric(gpu)
	q.load(gpu)
	// Drivers before 535 have only the second name.
	for _, function := range []string{"nvmlDeviceGetCurrentClocksEventReasons", "nvmlDeviceGetCurrentClocksThrottleReasons"} {
		if reasons, ok := get[uint64](q, function, gpu); ok {
			q.Readings.Slowdown = &reasons
			break
		}
	}
	q.processes(gpu)
}

func (q query) celsius(gpu uintptr) *float64 {
	const core = 0
	t := temperature{version: 1<<24 | uint32(unsafe.Sizeof(temperature{})), sensor: core}
	if !q.ok(q.call("nvmlDeviceGetTemperatureV", gpu, uintptr(unsafe.Pointer(&t)))) {
		return reading[uint32](q, 1, "nvmlDeviceGetTemperature", gpu, core) // Older drivers have only this.
	}
	celsius := float64(t.celsius)
	return &celsius
}

func (q query) recovery(gpu uintptr) {
	const recoveryActionField = 230
	r := &q.Readings.Recovery
	var corrected, uncorrected, pending, failed uint32
	if q.ok(q.call("nvmlDeviceGetRemappedRows", gpu, uintptr(unsafe.Pointer(&corrected)), uintptr(unsafe.Pointer(&uncorrected)),
		uintptr(unsafe.Pointer(&pending)), uintptr(unsafe.Pointer(&failed)))) {
		hasFailed := failed != 0
		r.RemapPending, r.RemapFailed = pending != 0, &hasFailed
	}
	field := fieldValue{id: recoveryActionField}
	if q.ok(q.call("nvmlDeviceGetFieldValues", gpu, 1, uintptr(unsafe.Pointer(&field)))) && field.status == 0 {
		action := int(uint32(field.value))
		r.Action = &action
	}
}

func (q query) fabric(gpu uintptr) {
	const notStarted, inProgress, completed = 1, 2, 3
	const isTrue, isCorrect, unhealthy, limited = 1, 1, 2, 3
	const version3, version2 = 3<<24 | unsafe.Sizeof(fabricInfo{}), 2<<24 | unsafe.Offsetof(fabricInfo{}.summary)
	for _, version := range []uintptr{version3, version2} {
		info := fabricInfo{version: uint32(version)}
		if !q.ok(q.call("nvmlDeviceGetGpuFabricInfoV", gpu, uintptr(unsafe.Pointer(&info)))) {
			continue
		}
		r := &q.Readings.Recovery
		r.FabricPending = info.state == notStarted || info.state == inProgress
		if status := int(info.status); info.state == completed {
			r.FabricStatus = &status
			r.BandwidthDegraded, r.RouteUnhealthy = info.health&3 == isTrue || info.summary == limited, info.health>>4&3 == isTrue
			r.FabricMisconfigured, r.FabricUnhealthy = info.health>>8&0xf > isCorrect, info.summary == unhealthy
		}
		return
	}
}

func (q query) processes(gpu uintptr) {
	const unknownBytes = math.MaxUint64
	list := make([]processInfo, 1024)
	count := uint32(len(list))
	const function = "nvmlDeviceGetComputeRunningProcesses_v3"
	if !q.ok(q.call(function, gpu, uintptr(unsafe.Pointer(&count)), uintptr(unsafe.Pointer(&list[0])))) {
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
