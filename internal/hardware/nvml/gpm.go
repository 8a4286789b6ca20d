package nvml

import (
	"cmp"
	"time"
	"unsafe"
)

// GPM is what the performance monitors of a GPU or a MIG instance have counted between two times, in µs since 1970.
// They exist from Hopper on. Each figure is a mean from 0 to 1, or nil.
type GPM struct {
	From      uint64   `json:"from"`
	To        uint64   `json:"to"`
	Busy      *float64 `json:"busy,omitempty"`
	Tensor    *float64 `json:"tensor,omitempty"`
	Bandwidth *float64 `json:"bandwidth,omitempty"`
}

// The layouts of nvmlGpmSupport_t, nvmlGpmMetric_t and nvmlGpmMetricsGet_t. The last has room for more metrics than any release has.
type (
	gpmSupport struct{ version, isSupported uint32 }
	gpmMetric  struct {
		id, status uint32
		value      float64
		_          [3]uintptr
	}
	gpmMetrics struct {
		version, count uint32
		first, second  uintptr
		metrics        [1024]gpmMetric
	}
)

// monitor holds the last sample of one GPU's or instance's performance monitors, and room for the next.
type monitor struct {
	last, next uintptr
	// takenAt is zero until last holds a sample.
	takenAt time.Time
}

func (q query) hasGPM(gpu uintptr) bool {
	support := gpmSupport{version: 1}
	return q.ok(q.call("nvmlGpmQueryDeviceSupport", gpu, uintptr(unsafe.Pointer(&support)))) && support.isSupported != 0
}

const wholeGPU = -1

// read returns the means since the last call. The first call, and one that follows it too soon, return nil.
func (m *monitor) read(q query, gpu uintptr, instance int) *GPM {
	const shortest = 110 * time.Millisecond // The monitors are updated every 100 ms.
	const anyWork, multiprocessors, tensor, bandwidth = 1, 2, 5, 10
	for _, sample := range []*uintptr{&m.last, &m.next} {
		if *sample == 0 {
			*sample, _ = get[uintptr](q, "nvmlGpmSampleAlloc")
		}
	}
	if m.last == 0 || m.next == 0 || time.Since(m.takenAt) < shortest {
		return nil
	}
	var status int
	if instance == wholeGPU {
		status = q.call("nvmlGpmSampleGet", gpu, m.next)
	} else {
		status = q.call("nvmlGpmMigSampleGet", gpu, uintptr(instance), m.next)
	}
	if !q.ok(status) {
		return nil
	}
	from := m.takenAt
	m.last, m.next, m.takenAt = m.next, m.last, time.Now()
	get := &gpmMetrics{version: 1, count: 4, first: m.next, second: m.last}
	for i, id := range []uint32{anyWork, multiprocessors, tensor, bandwidth} {
		get.metrics[i].id = id
	}
	if from.IsZero() || !q.ok(q.call("nvmlGpmMetricsGet", uintptr(unsafe.Pointer(get)))) {
		return nil
	}
	share := func(i int) *float64 {
		value := get.metrics[i].value / 100
		if get.metrics[i].status != 0 || !(value >= 0 && value <= 1.05) { // NaN is neither.
			return nil
		}
		return &value
	}
	to := uint64(m.takenAt.UnixMicro())
	return &GPM{From: to - uint64(m.takenAt.Sub(from).Microseconds()), To: to, Busy: cmp.Or(share(0), share(1)), Tensor: share(2),
		Bandwidth: share(3)}
}
