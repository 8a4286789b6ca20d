// Package nvml calls NVIDIA's management library without cgo. Use it only in a child process.
package nvml

import (
	"fmt"
	"strings"

	"github.com/gresgen/gresgen/internal/hardware/dl"
)

// Status is an nvmlReturn_t other than success.
type Status int

// The statuses that we act on.
const (
	invalidArgument Status = 2
	notSupported    Status = 3
	notFound        Status = 6
	GPULost         Status = 15
	ResetRequired   Status = 16
	VersionMismatch Status = 18
)

func (s Status) Error() string {
	name := map[Status]string{
		invalidArgument: "invalid argument", notSupported: "not supported", 4: "no permission", notFound: "not found",
		9: "driver not loaded", GPULost: "GPU lost", ResetRequired: "reset required", VersionMismatch: "driver and library do not match",
	}[s]
	return strings.TrimSuffix(fmt.Sprintf("NVML status %d: %s", int(s), name), ": ")
}

// Required are the functions without which the library is of no use, and Optional the others that we call.
var (
	Required = []string{"nvmlInit_v2", "nvmlShutdown", "nvmlDeviceGetCount_v2", "nvmlDeviceGetHandleByIndex_v2", "nvmlDeviceGetPciInfo_v3"}
	Optional = []string{
		"nvmlSystemGetNVMLVersion", "nvmlDeviceGetName", "nvmlDeviceGetUUID", "nvmlDeviceGetMemoryInfo",
		"nvmlDeviceGetCudaComputeCapability",
		"nvmlDeviceGetPersistenceMode", "nvmlDeviceGetTemperature", "nvmlDeviceGetPowerUsage", "nvmlDeviceGetTotalEccErrors",
		"nvmlDeviceGetNvLinkState", "nvmlDeviceGetNvLinkRemotePciInfo_v2", "nvmlDeviceGetNvLinkRemoteDeviceType",
		"nvmlDeviceGetMigMode", "nvmlDeviceGetMaxMigDeviceCount", "nvmlDeviceGetMigDeviceHandleByIndex",
		"nvmlDeviceGetGpuInstanceId", "nvmlDeviceGetComputeInstanceId", "nvmlDeviceGetAttributes_v2",
		"nvmlDeviceGetUtilizationRates", "nvmlDeviceGetRemappedRows", "nvmlDeviceGetFieldValues", "nvmlDeviceGetGpuFabricInfoV",
		"nvmlDeviceGetComputeRunningProcesses_v3", "nvmlDeviceGetMemoryInfo_v2", "nvmlDeviceGetTotalEnergyConsumption",
		"nvmlDeviceGetCurrentClocksEventReasons", "nvmlDeviceGetCurrentClocksThrottleReasons",
		"nvmlDeviceGetTemperatureV", "nvmlDeviceGetMemoryErrorCounter", "nvmlDeviceGetSerial", "nvmlDeviceGetVbiosVersion",
		"nvmlDeviceGetEnforcedPowerLimit", "nvmlDeviceGetSamples", "nvmlDeviceGetHandleByPciBusId_v2",
		"nvmlGpmQueryDeviceSupport", "nvmlGpmSampleAlloc", "nvmlGpmSampleGet", "nvmlGpmMigSampleGet", "nvmlGpmMetricsGet",
	}
)

// Library is an open NVML.
type Library struct{ lib *dl.Library }

// Open loads the library at path.
func Open(path string) (*Library, error) {
	lib, err := dl.Open(path, Required...)
	if err != nil {
		return nil, err
	}
	lib.Missing(Optional...) // With every symbol looked up now, several threads can call at once.
	return &Library{lib}, nil
}

// Init connects to the driver. Its error is a [Status].
func (l *Library) Init() error {
	if status := l.lib.Call("nvmlInit_v2"); status != 0 {
		return Status(status)
	}
	return nil
}

// Shutdown undoes Init.
func (l *Library) Shutdown() { l.lib.Call("nvmlShutdown") }

// Version returns the library's version, or "".
func (l *Library) Version() string {
	version, _ := dl.GetString(l.lib, "nvmlSystemGetNVMLVersion")
	return version
}

// Devices describes every GPU, in no promised order. It returns only once every call has.
// While one is slow, it goes on with the other GPUs, and keeps telling soFar what it has.
func (l *Library) Devices(order Order, soFar func([]Device)) ([]Device, error) {
	const most = 1024
	count, status := dl.Get[uint32](l.lib, "nvmlDeviceGetCount_v2")
	if status != 0 {
		return nil, Status(status)
	}
	return describeAll(order.indexes(int(min(count, most))), soFar, func(index int, d *Device, calling func(string)) {
		q := query{l.lib, d, calling}
		if handle, ok := get[uintptr](q, "nvmlDeviceGetHandleByIndex_v2", uintptr(index)); ok {
			q.describe(handle)
		}
	}), nil
}
