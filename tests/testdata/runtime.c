/* A stand-in for libcuda.so.1 or, with -DHIP, for libamdhip64. It is built against the vendor's own header, so that the
 * signatures are theirs. It reads /run/runtime-stand-in, which has these lines:
 *
 *   gpu ADDRESS UUID          a GPU, in the runtime's order
 *   fault FUNCTION GPU WHAT   WHAT is a status or one of enum fault; GPU counts all the lines above, and -1 is any
 *   exclusive                 only one process at a time gets a GPU
 *   needs FILE                without this file, the start runs nvidia-modprobe
 *
 * It logs each copy to /run/runtime-stand-in.log. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>
#ifdef HIP
#define __HIP_PLATFORM_AMD__
#include <hip/hip_runtime_api.h>
#define VARIABLE "ROCR_VISIBLE_DEVICES"
#else
#include <cuda.h>
#define VARIABLE "CUDA_VISIBLE_DEVICES"
#endif

enum { MOST = 64 };
enum fault { HANG = -1, CRASH = -2, WRONG_BYTE = -3, SLOW = -4, NO_COPY = -5 };
enum status { INVALID_VALUE = 1, UNAVAILABLE = 46, NO_DEVICE = 100, INVALID_CONTEXT = 201, OPERATING_SYSTEM = 304, UNKNOWN = 999 };

static struct gpu {
	char address[32], uuid[64];
	int lock;
} gpus[MOST], *visible[MOST];
static struct { char function[64]; int gpu, what; } faults[MOST];
static int gpu_count, visible_count, fault_count, exclusive;
static __thread struct gpu *current;

/* The GPU's memory cannot be reached by its address, as on a real one. */
struct memory { struct gpu *gpu; char bytes[]; };
#define HIDE(memory) ((unsigned long)(memory) | 1UL << 62)
#define SHOW(address) ((struct memory *)((unsigned long)(address) & ~(1UL << 62)))

static int fault(const char *function, struct gpu *gpu)
{
	for (int i = 0; i < fault_count; i++) {
		if (strcmp(faults[i].function, function) || (faults[i].gpu >= 0 && gpu != &gpus[faults[i].gpu]))
			continue;
		while (faults[i].what == HANG)
			pause();
		if (faults[i].what == CRASH)
			*(volatile int *)0 = 0;
		if (faults[i].what == SLOW)
			return sleep(1); /* On a busy machine, a healthy copy can take 0.1 s. */
		return faults[i].what;
	}
	return 0;
}

/* These are the calls of the real runtimes that a sandbox is likely to forbid. */
static int may_use_the_system(void)
{
	char *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), temporary[] = "/tmp/comgr-XXXXXX";
	cpu_set_t cpus;
	int mode;
	return page != MAP_FAILED && !syscall(SYS_get_mempolicy, &mode, NULL, 0, NULL, 0) && !syscall(SYS_set_mempolicy, 0, NULL, 0) &&
	       !syscall(SYS_mbind, page, 4096, 0, NULL, 0, 0) && !mlock(page, 4096) && memfd_create("ring", 0) >= 0 &&
	       !sched_getaffinity(0, sizeof cpus, &cpus) && !sched_setaffinity(0, sizeof cpus, &cpus) &&
	       socket(AF_UNIX, SOCK_SEQPACKET, 0) >= 0 && write(open("/proc/thread-self/comm", O_WRONLY), "runtime", 7) == 7 &&
	       mkstemp(temporary) >= 0 && !unlink(temporary) && open("/dev/shm", O_TMPFILE | O_RDWR, 0600) >= 0;
}

static void choose_visible(char *choice)
{
	for (int i = 0; !choice && i < gpu_count; i++)
		visible[visible_count++] = &gpus[i];
	for (char *item; choice && (item = strsep(&choice, ","));)
		for (int i = 0; i < gpu_count; i++) {
			char number[16];
			snprintf(number, sizeof number, "%d", i);
			if (!strcmp(item, number) || !strcmp(item, gpus[i].uuid))
				visible[visible_count++] = &gpus[i];
		}
	for (int i = 0; i < visible_count; i++)
		if (!strncmp(visible[i]->uuid, "MIG-", 4))
			visible[0] = visible[i], visible_count = 1;
}

static int start(const char *function)
{
	FILE *script = fopen("/run/runtime-stand-in", "r");
	char line[256], needed[128] = "/";
	while (script && fgets(line, sizeof line, script)) {
		gpu_count += sscanf(line, "gpu %31s %63s", gpus[gpu_count].address, gpus[gpu_count].uuid) >= 1;
		fault_count += sscanf(line, "fault %63s %d %d", faults[fault_count].function, &faults[fault_count].gpu, &faults[fault_count].what) == 3;
		exclusive |= !strcmp(line, "exclusive\n");
		sscanf(line, "needs %127s", needed);
	}
	puts("a library may print");
	if (!may_use_the_system())
		return OPERATING_SYSTEM;
	if (access(needed, F_OK) && system("nvidia-modprobe -u -c 0"))
		return UNKNOWN;
	choose_visible(getenv(VARIABLE) ? strdup(getenv(VARIABLE)) : NULL);
	return fault(function, NULL) ?: visible_count ? 0 : NO_DEVICE;
}

static int allocate(const char *function, unsigned long *address, size_t size)
{
	struct memory *memory = calloc(1, sizeof *memory + size);
	memory->gpu = current;
	*address = HIDE(memory);
	return current ? fault(function, current) : INVALID_CONTEXT;
}

static int copy(const char *function, struct gpu *gpu, char *to, const char *from, size_t size)
{
	int what = gpu == current ? fault(function, gpu) : INVALID_CONTEXT, log = open("/run/runtime-stand-in.log", O_WRONLY | O_APPEND);
	dprintf(log, "%s %d\n", function, (int)(gpu - gpus));
	close(log);
	if (what != NO_COPY)
		memcpy(to, from, size);
	if (what == WRONG_BYTE)
		to[size - 1] = 'x', to[size - 2] = 'x';
	return what > 0 ? what : 0;
}

/* A copy between GPUs is done only once someone waits for it. */
static struct { struct memory *to, *from; size_t size; } pending;

static int begin_peer_copy(struct memory *to, struct gpu *to_gpu, struct memory *from, struct gpu *from_gpu, size_t size)
{
	pending.to = to, pending.from = from, pending.size = size;
	return to->gpu == to_gpu && from->gpu == from_gpu ? 0 : INVALID_VALUE;
}

static int finish_peer_copy(void) { return copy("peer", pending.to->gpu, pending.to->bytes, pending.from->bytes, pending.size); }

#ifdef HIP

hipError_t hipInit(unsigned flags) { return start(__func__); }
hipError_t hipGetDeviceCount(int *count) { *count = visible_count; return 0; }
hipError_t hipDeviceGetPCIBusId(char *text, int size, int gpu) { snprintf(text, size, "%s", visible[gpu]->address); return 0; }
const char *hipGetErrorName(hipError_t status) { return status == hipErrorOutOfMemory ? "hipErrorOutOfMemory" : "hipErrorUnknown"; }
hipError_t hipSetDevice(int gpu) { return fault(__func__, current = visible[gpu]); }
hipError_t hipMalloc(void **address, size_t size) { return allocate(__func__, (unsigned long *)address, size); }
hipError_t hipFree(void *address) { free(SHOW(address)); return 0; }
hipError_t hipHostMalloc(void **address, size_t size, unsigned flags) { *address = malloc(size); return flags; }
hipError_t hipHostFree(void *address) { free(address); return 0; }
hipError_t hipDeviceSynchronize(void) { return finish_peer_copy(); }

hipError_t hipMemcpy(void *to, const void *from, size_t size, hipMemcpyKind kind)
{
	if (kind == hipMemcpyHostToDevice)
		return copy("write", SHOW(to)->gpu, SHOW(to)->bytes, from, size);
	return kind == hipMemcpyDeviceToHost ? copy("read", SHOW(from)->gpu, to, SHOW(from)->bytes, size) : INVALID_VALUE;
}

hipError_t hipMemcpyPeer(void *to, int to_gpu, const void *from, int from_gpu, size_t size)
{
	return begin_peer_copy(SHOW(to), visible[to_gpu], SHOW(from), visible[from_gpu], size);
}

#else

/* A handle is not the GPU's number here, since the header does not promise that. */
#define GPU(device) visible[(device) - 100]

CUresult cuInit(unsigned flags) { return start(__func__); }
CUresult cuDeviceGetCount(int *count) { *count = visible_count; return 0; }
CUresult cuDeviceGet(CUdevice *device, int number) { *device = 100 + number; return 0; }
CUresult cuDeviceGetPCIBusId(char *text, int size, CUdevice device) { snprintf(text, size, "%s", GPU(device)->address); return 0; }
CUresult cuCtxSetCurrent(CUcontext context) { current = (struct gpu *)context; return 0; }
CUresult cuMemAlloc(CUdeviceptr *address, size_t size) { return allocate(__func__, (unsigned long *)address, size); }
CUresult cuMemFree(CUdeviceptr address) { free(SHOW(address)); return 0; }
CUresult cuMemAllocHost(void **address, size_t size) { *address = malloc(size); return current ? 0 : INVALID_CONTEXT; }
CUresult cuMemFreeHost(void *address) { free(address); return 0; }
CUresult cuMemcpyHtoD(CUdeviceptr to, const void *from, size_t size) { return copy("write", SHOW(to)->gpu, SHOW(to)->bytes, from, size); }
CUresult cuMemcpyDtoH(void *to, CUdeviceptr from, size_t size) { return copy("read", SHOW(from)->gpu, to, SHOW(from)->bytes, size); }
CUresult cuCtxSynchronize(void) { return finish_peer_copy(); }
CUresult cuCtxEnablePeerAccess(CUcontext peer, unsigned flags) { return fault(__func__, current); }

CUresult cuDeviceGetP2PAttribute(int *value, CUdevice_P2PAttribute attribute, CUdevice from, CUdevice to)
{
	*value = attribute == CU_DEVICE_P2P_ATTRIBUTE_NATIVE_ATOMIC_SUPPORTED && GPU(from) != GPU(to);
	return 0;
}

CUresult cuMemcpyPeer(CUdeviceptr to, CUcontext to_context, CUdeviceptr from, CUcontext from_context, size_t size)
{
	return begin_peer_copy(SHOW(to), (struct gpu *)to_context, SHOW(from), (struct gpu *)from_context, size);
}

CUresult cuDeviceGetUuid(CUuuid *uuid, CUdevice device)
{
	const char *text = GPU(device)->uuid + 4;
	for (int i = 0; i < 16 && sscanf(text += *text == '-', "%2hhx", (unsigned char *)&uuid->bytes[i]) == 1; i++)
		text += 2;
	return 0;
}

CUresult cuGetErrorName(CUresult status, const char **name)
{
	*name = status == CUDA_ERROR_SYSTEM_NOT_READY ? "CUDA_ERROR_SYSTEM_NOT_READY" : NULL;
	return *name ? 0 : INVALID_VALUE;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device)
{
	struct gpu *gpu = GPU(device);
	char path[64];
	snprintf(path, sizeof path, "/dev/shm/stand-in-%d", (int)(gpu - gpus));
	gpu->lock = exclusive ? open(path, O_CREAT | O_RDONLY, 0644) : -1;
	if (exclusive && flock(gpu->lock, LOCK_EX | LOCK_NB))
		return UNAVAILABLE;
	*context = (CUcontext)gpu;
	return fault(__func__, gpu);
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device)
{
	close(GPU(device)->lock);
	if (current == GPU(device))
		current = NULL;
	return 0;
}

#endif
