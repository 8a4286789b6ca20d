package nvml

import (
	"slices"
	"sync"
	"time"
	"unsafe"

	"github.com/gresgen/gresgen/internal/hardware/dl"
)

// Watch asks for the load of some GPUs.
type Watch struct {
	Addresses []string `json:"addresses"`
	// SkipGPM leaves the performance monitors alone.
	SkipGPM bool `json:"skip_gpm,omitempty"`
}

// Watcher reads GPUs' load again and again. It touches only those that it is asked about, so that the others can be reset.
type Watcher struct {
	*Library
	gpus map[string]*watched
}

type watched struct {
	// inUse is held while the GPU is read, which may be for ever.
	inUse    sync.Mutex
	handle   uintptr
	monitors map[int]*monitor
}

// Read returns the GPUs that have answered in time. keepsState is set if the next call gains from being in this process.
func (w *Watcher) Read(watch Watch) (devices []Device, keepsState bool) {
	const patience = 3 * time.Second
	if w.gpus == nil {
		w.gpus = map[string]*watched{}
	}
	type result struct {
		Device
		keepsState bool
	}
	results, asked := make(chan result, len(watch.Addresses)), 0
	for _, address := range watch.Addresses {
		if w.gpus[address] == nil {
			w.gpus[address] = &watched{monitors: map[int]*monitor{}}
		}
		if g := w.gpus[address]; g.inUse.TryLock() {
			asked++
			go func() {
				r := result{Device: Device{PCI: address}}
				r.keepsState = g.read(query{w.lib, &r.Device, func(string) {}}, watch.SkipGPM)
				g.inUse.Unlock()
				results <- r
			}()
		}
	}
	for timeout := time.After(patience); len(devices) < asked; {
		select {
		case r := <-results:
			devices, keepsState = append(devices, r.Device), keepsState || r.keepsState
		case <-timeout:
			return devices, true
		}
	}
	return devices, keepsState || asked < len(watch.Addresses) // Each new process would get stuck on the same GPU.
}

func (g *watched) read(q query, skipGPM bool) (keepsState bool) {
	if g.handle == 0 {
		g.handle = q.handleAt(q.PCI)
	}
	if g.handle == 0 {
		return false
	}
	q.load(g.handle)
	q.MemoryMiB, q.Readings.MemoryInUse = q.memory(g.handle)
	q.mig(g.handle)
	if skipGPM || !q.hasGPM(g.handle) {
		mode, known := get[uint32](q, "nvmlDeviceGetPersistenceMode", g.handle)
		return known && mode == 0 // Each new process would start the GPU again.
	}
	read := func(instance int) *GPM {
		if g.monitors[instance] == nil {
			g.monitors[instance] = &monitor{}
		}
		return g.monitors[instance].read(q, g.handle, instance)
	}
	if len(q.Instances) == 0 {
		q.Readings.GPM = read(wholeGPU)
	}
	for i, instance := range q.Instances { // The compute instances of one GPU instance share its monitors.
		first := slices.IndexFunc(q.Instances, func(other Instance) bool { return other.GI == instance.GI })
		q.Instances[i].GPM = q.Instances[first].GPM
		if first == i {
			q.Instances[i].GPM = read(instance.GI)
		}
	}
	return true
}

// handleAt returns 0 if there is no such GPU.
func (q query) handleAt(address string) (handle uintptr) {
	busID := append([]byte(address), 0)
	if q.call("nvmlDeviceGetHandleByPciBusId_v2", uintptr(unsafe.Pointer(&busID[0])), uintptr(unsafe.Pointer(&handle))) == 0 {
		return handle
	}
	count, _ := dl.Get[uint32](q.lib, "nvmlDeviceGetCount_v2") // If NVML does not take the address, each GPU is asked for its own.
	for index := range uintptr(min(count, 1024)) {
		handle, _ := dl.Get[uintptr](q.lib, "nvmlDeviceGetHandleByIndex_v2", index)
		if handle == 0 {
			continue
		}
		if info, status := dl.Get[pciInfo](q.lib, "nvmlDeviceGetPciInfo_v3", handle); status == 0 && info.address() == address {
			return handle
		}
	}
	return 0
}
