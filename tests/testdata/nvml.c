/* A stand-in for libnvidia-ml.so.1, built against NVIDIA's own nvml.h so that
 * signatures and layouts are theirs. tests/sim/nvidia.go writes its script. */
#include <nvml.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { MAX_GPUS = 16, MAX_LINKS = 18, MAX_INSTANCES = 7, HANG = -1, CRASH = -2 };
enum { STALL_HANDLE = 1, STALL_POWER = 2 };

struct nvmlDevice_st {
	char bus[32];
	nvmlReturn_t status;
	int unreachable, mig;
	unsigned switch_links, peer_count, instance_count;
	char peers[MAX_LINKS][32];
	struct nvmlDevice_st *instances[MAX_INSTANCES];
	unsigned gi, ci;
	char profile[32];
	unsigned transient, remap_pending, remap_failed, recovery, fabric_state, fabric_status, pid, minor, fabric_health, slowdown, busy;
	/* With a period, in ms, the GPU works for the first busy percent of each, and has a ring of samples. */
	unsigned period, gpm, capped;
	unsigned stall, old_driver, fabric_summary;
	unsigned long long corrected, corrected_sram;
	unsigned long long used_mib, reserved_mib, millijoules;
	nvmlDeviceAttributes_t attributes;
};

static struct nvmlDevice_st gpus[MAX_GPUS];
static unsigned gpu_count;

static int read_value(nvmlDevice_t gpu, const char *line)
{
	return sscanf(line, "transient %u", &gpu->transient) == 1 || sscanf(line, "remap_pending %u", &gpu->remap_pending) == 1 ||
	       sscanf(line, "remap_failed %u", &gpu->remap_failed) == 1 || sscanf(line, "recovery %u", &gpu->recovery) == 1 ||
	       sscanf(line, "fabric_state %u", &gpu->fabric_state) == 1 || sscanf(line, "fabric_status %u", &gpu->fabric_status) == 1 ||
	       sscanf(line, "pid %u", &gpu->pid) == 1 || sscanf(line, "minor %u", &gpu->minor) == 1 ||
	       sscanf(line, "fabric_health %u", &gpu->fabric_health) == 1 || sscanf(line, "slowdown %u", &gpu->slowdown) == 1 ||
	       sscanf(line, "stall %u", &gpu->stall) == 1 || sscanf(line, "old_driver %u", &gpu->old_driver) == 1 ||
	       sscanf(line, "corrected %llu", &gpu->corrected) == 1 || sscanf(line, "corrected_sram %llu", &gpu->corrected_sram) == 1 ||
	       sscanf(line, "fabric_summary %u", &gpu->fabric_summary) == 1 || sscanf(line, "period %u", &gpu->period) == 1 ||
	       sscanf(line, "gpm %u", &gpu->gpm) == 1 || sscanf(line, "capped %u", &gpu->capped) == 1 ||
	       sscanf(line, "busy %u", &gpu->busy) == 1 || sscanf(line, "used_mib %llu", &gpu->used_mib) == 1 ||
	       sscanf(line, "reserved_mib %llu", &gpu->reserved_mib) == 1 || sscanf(line, "millijoules %llu", &gpu->millijoules) == 1;
}

nvmlReturn_t nvmlInit_v2(void)
{
	FILE *script = fopen("/proc/driver/nvml-stand-in", "r");
	char line[256], unreachable[8], mig[8];
	int result = NVML_ERROR_DRIVER_NOT_LOADED, status;
	unsigned delay = 0;
	nvmlDevice_t gpu = NULL;
	FILE *starts = fopen("/run/nvml-starts", "a");

	if (starts)
		fputs("start\n", starts), fclose(starts);
	puts("a banner on stdout, as the real libraries print");
	while (script && fgets(line, sizeof line, script)) {
		if (sscanf(line, "init %d", &result) == 1 || sscanf(line, "delay %u", &delay) == 1)
			continue;
		if (gpu && read_value(gpu, line))
			continue;
		if (!strncmp(line, "gpu ", 4)) {
			gpu = &gpus[gpu_count++];
			sscanf(line, "gpu %31s %d %7s %7s %u", gpu->bus, &status, unreachable, mig, &gpu->switch_links);
			gpu->status = (nvmlReturn_t)status;
			gpu->unreachable = unreachable[0] == 't';
			gpu->mig = mig[0] == 't';
			gpu->busy = 75, gpu->used_mib = 1024;
		} else if (gpu && !strncmp(line, "peer ", 5)) {
			sscanf(line, "peer %31s", gpu->peers[gpu->peer_count++]);
		} else if (gpu && !strncmp(line, "instance ", 9)) {
			nvmlDevice_t i = gpu->instances[gpu->instance_count++] = calloc(1, sizeof *i);
			sscanf(line, "instance %u %u %u %u %llu %31s", &i->gi, &i->ci, &i->attributes.gpuInstanceSliceCount,
			       &i->attributes.computeInstanceSliceCount, &i->attributes.memorySizeMB, i->profile);
			i->attributes.multiprocessorCount = 14 * i->attributes.computeInstanceSliceCount;
		}
	}
	sleep(delay);
	if (result == CRASH)
		abort();
	while (result == HANG)
		pause();
	return (nvmlReturn_t)result;
}

static unsigned long long microseconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	return now.tv_sec * 1000000ULL + now.tv_nsec / 1000;
}

nvmlReturn_t nvmlShutdown(void) { return NVML_SUCCESS; }

nvmlReturn_t nvmlSystemGetNVMLVersion(char *version, unsigned size)
{
	snprintf(version, size, "12.570.86.15");
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetCount_v2(unsigned *count)
{
	*count = gpu_count;
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t *gpu)
{
	*gpu = &gpus[index];
	while (gpus[index].stall == STALL_HANDLE)
		pause();
	return gpus[index].unreachable ? gpus[index].status : NVML_SUCCESS;
}

static nvmlReturn_t fill(nvmlPciInfo_t *pci, const char *bus)
{
	memset(pci, 0x55, sizeof *pci);
	sscanf(bus, "%x:%x:%x", &pci->domain, &pci->bus, &pci->device);
	snprintf(pci->busId, sizeof pci->busId, "%s", bus);
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetPciInfo_v3(nvmlDevice_t gpu, nvmlPciInfo_t *pci) { return fill(pci, gpu->bus); }

nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t gpu, char *name, unsigned size)
{
	snprintf(name, size, "NVIDIA Stand-In 1%s%s", gpu->profile[0] ? " MIG " : "", gpu->profile);
	return gpu->status;
}

nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t gpu, char *uuid, unsigned size)
{
	snprintf(uuid, size, "%s-%u-%u", gpu->bus[0] ? "GPU" : "MIG", gpu->gi, gpu->ci);
	return gpu->status;
}

nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t gpu, nvmlMemory_t *memory)
{
	*memory = (nvmlMemory_t){.total = 40ULL << 30, .used = (gpu->used_mib + gpu->reserved_mib) << 20};
	return gpu->status;
}

nvmlReturn_t nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t gpu, nvmlMemory_v2_t *memory)
{
	if (memory->version != nvmlMemory_v2)
		return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
	memory->total = 40ULL << 30, memory->reserved = gpu->reserved_mib << 20, memory->used = gpu->used_mib << 20;
	return gpu->status;
}

nvmlReturn_t nvmlDeviceGetTotalEnergyConsumption(nvmlDevice_t gpu, unsigned long long *millijoules)
{
	*millijoules = gpu->millijoules;
	return gpu->millijoules ? gpu->status : NVML_ERROR_NOT_SUPPORTED;
}

nvmlReturn_t nvmlDeviceGetCurrentClocksEventReasons(nvmlDevice_t gpu, unsigned long long *reasons)
{
	*reasons = gpu->slowdown;
	return gpu->status;
}

nvmlReturn_t nvmlDeviceGetCudaComputeCapability(nvmlDevice_t gpu, int *major, int *minor)
{
	*major = 8, *minor = 0;
	return gpu->status;
}

nvmlReturn_t nvmlDeviceGetTemperature(nvmlDevice_t gpu, nvmlTemperatureSensors_t sensor, unsigned *celsius)
{
	*celsius = 36;
	return sensor == NVML_TEMPERATURE_GPU ? gpu->status : NVML_ERROR_INVALID_ARGUMENT;
}

nvmlReturn_t nvmlDeviceGetTemperatureV(nvmlDevice_t gpu, nvmlTemperature_t *temperature)
{
	if (gpu->old_driver)
		return NVML_ERROR_FUNCTION_NOT_FOUND;
	if (temperature->version != nvmlTemperature_v1)
		return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
	temperature->temperature = 37;
	return temperature->sensorType == NVML_TEMPERATURE_GPU ? gpu->status : NVML_ERROR_INVALID_ARGUMENT;
}

nvmlReturn_t nvmlDeviceGetSerial(nvmlDevice_t gpu, char *serial, unsigned size)
{
	snprintf(serial, size, "165432100000%u", gpu->minor);
	return gpu->status;
}

nvmlReturn_t nvmlDeviceGetVbiosVersion(nvmlDevice_t gpu, char *version, unsigned size)
{
	snprintf(version, size, "92.00.19.00.10");
	return gpu->status;
}

nvmlReturn_t nvmlDeviceGetMemoryErrorCounter(nvmlDevice_t gpu, nvmlMemoryErrorType_t type, nvmlEccCounterType_t counter,
					     nvmlMemoryLocation_t location, unsigned long long *count)
{
	*count = gpu->corrected_sram;
	if (type != NVML_MEMORY_ERROR_TYPE_CORRECTED || counter != NVML_VOLATILE_ECC || location != NVML_MEMORY_LOCATION_SRAM)
		return NVML_ERROR_INVALID_ARGUMENT;
	return gpu->status;
}

nvmlReturn_t nvmlDeviceGetPowerUsage(nvmlDevice_t gpu, unsigned *milliwatts)
{
	*milliwatts = 61500;
	while (gpu->stall == STALL_POWER)
		pause();
	return gpu->status;
}

nvmlReturn_t nvmlDeviceGetTotalEccErrors(nvmlDevice_t gpu, nvmlMemoryErrorType_t type, nvmlEccCounterType_t counter, unsigned long long *count)
{
	*count = type == NVML_MEMORY_ERROR_TYPE_CORRECTED ? gpu->corrected : 3;
	return counter == NVML_VOLATILE_ECC ? gpu->status : NVML_ERROR_INVALID_ARGUMENT;
}

nvmlReturn_t nvmlDeviceGetPersistenceMode(nvmlDevice_t gpu, nvmlEnableState_t *mode)
{
	*mode = gpu->transient ? NVML_FEATURE_DISABLED : NVML_FEATURE_ENABLED;
	return gpu->status;
}

nvmlReturn_t nvmlDeviceGetUtilizationRates(nvmlDevice_t gpu, nvmlUtilization_t *rates)
{
	*rates = (nvmlUtilization_t){.gpu = gpu->busy, .memory = 20};
	return gpu->mig ? NVML_ERROR_NOT_SUPPORTED : gpu->status;
}

nvmlReturn_t nvmlDeviceGetRemappedRows(nvmlDevice_t gpu, unsigned *corrected, unsigned *uncorrected, unsigned *pending, unsigned *failed)
{
	*corrected = 1, *uncorrected = 2, *pending = gpu->remap_pending, *failed = gpu->remap_failed;
	return gpu->status;
}

nvmlReturn_t nvmlDeviceGetFieldValues(nvmlDevice_t gpu, int count, nvmlFieldValue_t *values)
{
	values->nvmlReturn = count == 1 && values->fieldId == NVML_FI_DEV_GET_GPU_RECOVERY_ACTION ? NVML_SUCCESS : NVML_ERROR_NOT_SUPPORTED;
	values->valueType = NVML_VALUE_TYPE_UNSIGNED_INT;
	values->value.uiVal = gpu->recovery;
	if (gpu->capped && (values->fieldId == NVML_FI_DEV_PERF_POLICY_POWER || values->fieldId == NVML_FI_DEV_PERF_POLICY_THERMAL)) {
		values->nvmlReturn = NVML_SUCCESS;
		values->valueType = NVML_VALUE_TYPE_UNSIGNED_LONG_LONG;
		values->value.ullVal = values->fieldId == NVML_FI_DEV_PERF_POLICY_POWER ? microseconds() * 10 * gpu->capped : 7;
	}
	return gpu->status;
}

nvmlReturn_t nvmlDeviceGetGpuFabricInfoV(nvmlDevice_t gpu, nvmlGpuFabricInfoV_t *info)
{
	if (info->version == nvmlGpuFabricInfo_v3 && !gpu->old_driver)
		info->healthSummary = gpu->fabric_summary;
	else if (info->version != nvmlGpuFabricInfo_v2)
		return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
	info->state = gpu->fabric_state;
	info->healthMask = gpu->fabric_health;
	info->status = (nvmlReturn_t)gpu->fabric_status;
	return gpu->status;
}

nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_v3(nvmlDevice_t gpu, unsigned *count, nvmlProcessInfo_t *list)
{
	*count = gpu->pid ? 1 : 0;
	list[0] = (nvmlProcessInfo_t){.pid = gpu->pid, .usedGpuMemory = 5ULL << 30, .gpuInstanceId = ~0U, .computeInstanceId = ~0U};
	return gpu->status;
}

/* Link 0 is invalid and link 1 is down, so that a caller has to go on past both. */
nvmlReturn_t nvmlDeviceGetNvLinkState(nvmlDevice_t gpu, unsigned link, nvmlEnableState_t *active)
{
	unsigned links = gpu->peer_count + gpu->switch_links;

	if (links == 0)
		return NVML_ERROR_NOT_SUPPORTED;
	*active = link == 1 ? NVML_FEATURE_DISABLED : NVML_FEATURE_ENABLED;
	return link == 0 || link >= links + 2 ? NVML_ERROR_INVALID_ARGUMENT : gpu->status;
}

nvmlReturn_t nvmlDeviceGetNvLinkRemoteDeviceType(nvmlDevice_t gpu, unsigned link, nvmlIntNvLinkDeviceType_t *type)
{
	*type = link - 2 < gpu->peer_count ? NVML_NVLINK_DEVICE_TYPE_GPU : NVML_NVLINK_DEVICE_TYPE_SWITCH;
	return gpu->status;
}

nvmlReturn_t nvmlDeviceGetNvLinkRemotePciInfo_v2(nvmlDevice_t gpu, unsigned link, nvmlPciInfo_t *pci)
{
	return fill(pci, link - 2 < gpu->peer_count ? gpu->peers[link - 2] : "FFFFFFFF:FF:FF.0");
}

nvmlReturn_t nvmlDeviceGetMigMode(nvmlDevice_t gpu, unsigned *current, unsigned *pending)
{
	*current = gpu->mig ? NVML_DEVICE_MIG_ENABLE : NVML_DEVICE_MIG_DISABLE;
	*pending = !*current;
	return gpu->status;
}

nvmlReturn_t nvmlDeviceGetMaxMigDeviceCount(nvmlDevice_t gpu, unsigned *count)
{
	*count = MAX_INSTANCES;
	return gpu->status;
}

/* Every other slot is empty. */
nvmlReturn_t nvmlDeviceGetMigDeviceHandleByIndex(nvmlDevice_t gpu, unsigned slot, nvmlDevice_t *instance)
{
	*instance = slot % 2 ? gpu->instances[slot / 2] : NULL;
	return *instance ? NVML_SUCCESS : NVML_ERROR_NOT_FOUND;
}

nvmlReturn_t nvmlDeviceGetGpuInstanceId(nvmlDevice_t instance, unsigned *id)
{
	*id = instance->gi;
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetComputeInstanceId(nvmlDevice_t instance, unsigned *id)
{
	*id = instance->ci;
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetAttributes_v2(nvmlDevice_t instance, nvmlDeviceAttributes_t *attributes)
{
	*attributes = instance->attributes;
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetHandleByPciBusId_v2(const char *bus, nvmlDevice_t *gpu)
{
	for (unsigned i = 0; i < gpu_count; i++) {
		if (!strcasecmp(gpus[i].bus + 4, bus))
			return nvmlDeviceGetHandleByIndex_v2(i, gpu);
	}
	return NVML_ERROR_NOT_FOUND;
}

nvmlReturn_t nvmlDeviceGetEnforcedPowerLimit(nvmlDevice_t gpu, unsigned *milliwatts)
{
	*milliwatts = 400000;
	return gpu->status;
}

nvmlReturn_t nvmlDeviceGetSamples(nvmlDevice_t gpu, nvmlSamplingType_t type, unsigned long long since, nvmlValueType_t *value_type,
				  unsigned *count, nvmlSample_t *samples)
{
	enum { RING = 100, STEP_MS = 100 };
	unsigned long long newest = microseconds() / 1000 / STEP_MS * STEP_MS;

	if (!gpu->period || gpu->mig)
		return NVML_ERROR_NOT_SUPPORTED;
	if (since || *count < RING)
		return NVML_ERROR_INVALID_ARGUMENT;
	*count = RING, *value_type = NVML_VALUE_TYPE_UNSIGNED_INT;
	for (unsigned i = 0; i < RING; i++) {
		unsigned long long end = newest - (RING - 1 - i) * STEP_MS;
		int works = (end - STEP_MS) % gpu->period < gpu->period * gpu->busy / 100;

		samples[i].timeStamp = end * 1000;
		samples[i].sampleValue.uiVal = works * (type == NVML_GPU_UTILIZATION_SAMPLES ? 100 : 50);
	}
	return gpu->status;
}

struct nvmlGpmSample_st {
	unsigned long long time;
	unsigned instance;
};

nvmlReturn_t nvmlGpmQueryDeviceSupport(nvmlDevice_t gpu, nvmlGpmSupport_t *support)
{
	support->isSupportedDevice = gpu->gpm;
	return support->version == NVML_GPM_SUPPORT_VERSION ? gpu->status : NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
}

nvmlReturn_t nvmlGpmSampleAlloc(nvmlGpmSample_t *sample)
{
	*sample = calloc(1, sizeof **sample);
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlGpmMigSampleGet(nvmlDevice_t gpu, unsigned instance, nvmlGpmSample_t sample)
{
	*sample = (struct nvmlGpmSample_st){microseconds(), instance};
	return gpu->status;
}

nvmlReturn_t nvmlGpmSampleGet(nvmlDevice_t gpu, nvmlGpmSample_t sample)
{
	return gpu->mig ? NVML_ERROR_NOT_SUPPORTED : nvmlGpmMigSampleGet(gpu, 0, sample);
}

/* Each instance is 60% busy, plus its number. */
nvmlReturn_t nvmlGpmMetricsGet(nvmlGpmMetricsGet_t *get)
{
	if (get->version != NVML_GPM_METRICS_GET_VERSION || get->sample2->time < get->sample1->time + 100000 ||
	    get->sample1->instance != get->sample2->instance)
		return NVML_ERROR_INVALID_ARGUMENT;
	for (unsigned i = 0; i < get->numMetrics; i++) {
		nvmlGpmMetric_t *metric = &get->metrics[i];

		metric->nvmlReturn = NVML_SUCCESS;
		if (metric->metricId == NVML_GPM_METRIC_GRAPHICS_UTIL)
			metric->value = 60 + get->sample1->instance;
		else if (metric->metricId == NVML_GPM_METRIC_ANY_TENSOR_UTIL)
			metric->value = 30;
		else if (metric->metricId == NVML_GPM_METRIC_DRAM_BW_UTIL)
			metric->value = 40;
		else
			metric->nvmlReturn = NVML_ERROR_NOT_SUPPORTED;
	}
	return NVML_SUCCESS;
}

/* Only Slurm's own plugin calls the rest. */

const char *nvmlErrorString(nvmlReturn_t status) { return status == NVML_SUCCESS ? "success" : "an error of the stand-in"; }

nvmlReturn_t nvmlSystemGetDriverVersion(char *version, unsigned size)
{
	snprintf(version, size, "570.86.15");
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMinorNumber(nvmlDevice_t gpu, unsigned *minor)
{
	*minor = gpu->minor;
	return gpu->status;
}

nvmlReturn_t nvmlDeviceGetCpuAffinity(nvmlDevice_t gpu, unsigned words, unsigned long *cpus)
{
	memset(cpus, 0, words * sizeof *cpus);
	cpus[0] = 0xffffffff;
	return gpu->status;
}

/* The label gives the function NVIDIA's name without its prototype. */
#define UNSUPPORTED(name) \
	nvmlReturn_t no_##name(void) __asm__(#name); \
	nvmlReturn_t no_##name(void) { return NVML_ERROR_NOT_SUPPORTED; }

UNSUPPORTED(nvmlDeviceGetApplicationsClock)
UNSUPPORTED(nvmlDeviceGetClockInfo)
UNSUPPORTED(nvmlDeviceGetGraphicsRunningProcesses_v3)
UNSUPPORTED(nvmlDeviceGetProcessUtilization)
UNSUPPORTED(nvmlDeviceGetSupportedGraphicsClocks)
UNSUPPORTED(nvmlDeviceResetApplicationsClocks)
UNSUPPORTED(nvmlDeviceResetGpuLockedClocks)
UNSUPPORTED(nvmlDeviceResetMemoryLockedClocks)
UNSUPPORTED(nvmlDeviceSetApplicationsClocks)
UNSUPPORTED(nvmlDeviceSetGpuLockedClocks)
UNSUPPORTED(nvmlDeviceSetMemoryLockedClocks)
UNSUPPORTED(nvmlDeviceGetSupportedMemoryClocks)

/* The sizes that internal/hardware/nvml relies on. */
_Static_assert(sizeof(nvmlPciInfo_t) == 68, "nvmlPciInfo_t");
_Static_assert(sizeof(nvmlMemory_v2_t) == 40, "nvmlMemory_v2_t");
_Static_assert(sizeof(nvmlMemory_t) == 24, "nvmlMemory_t");
_Static_assert(sizeof(nvmlDeviceAttributes_t) == 40, "nvmlDeviceAttributes_t");
_Static_assert(sizeof(nvmlFieldValue_t) == 40, "nvmlFieldValue_t");
_Static_assert(sizeof(nvmlGpuFabricInfo_v2_t) == 36, "nvmlGpuFabricInfo_v2_t");
_Static_assert(sizeof(nvmlGpuFabricInfo_v3_t) == 40, "nvmlGpuFabricInfo_v3_t");
_Static_assert(sizeof(nvmlTemperature_v1_t) == 12, "nvmlTemperature_v1_t");
_Static_assert(sizeof(nvmlProcessInfo_t) == 24, "nvmlProcessInfo_t");
_Static_assert(sizeof(nvmlSample_t) == 16, "nvmlSample_t");
_Static_assert(sizeof(nvmlGpmMetric_t) == 40, "nvmlGpmMetric_t");
_Static_assert(sizeof(nvmlGpmMetricsGet_t) == 24 + 40 * NVML_GPM_METRIC_MAX && NVML_GPM_METRIC_MAX <= 1024, "nvmlGpmMetricsGet_t");
