package nvml

import (
	"slices"
	"sync"
	"time"
)

// Stall is a call on one GPU that has not returned.
type Stall struct {
	// Index is NVML's number for the GPU.
	Index int `json:"index"`
	// Function is "" if the GPU has not been asked yet.
	Function string `json:"function,omitempty"`
}

// HasStalled reports whether the description is cut short.
func (d Device) HasStalled() bool { return d.Stall != nil }

// Order names, by NVML's numbers, the GPUs on which a call has stalled before.
type Order struct {
	// Skip are left out, and Last are asked after all others, in case their calls hold a lock that the others need.
	Skip, Last []int
}

func (o Order) indexes(count int) []int {
	var first, last []int
	for i := range count {
		switch {
		case slices.Contains(o.Skip, i):
		case slices.Contains(o.Last, i):
			last = append(last, i)
		default:
			first = append(first, i)
		}
	}
	return append(first, last...)
}

// patience is how long one GPU may take before the next is asked beside it.
const patience = 200 * time.Millisecond

// describeAll asks one GPU after the other, so that the first with a Stall is the one that has held up any others.
func describeAll(indexes []int, soFar func([]Device), describe func(index int, d *Device, calling func(function string))) []Device {
	var mu sync.Mutex
	devices := make([]Device, len(indexes))
	for place, index := range indexes {
		devices[place].Stall = &Stall{Index: index}
	}
	publish := func(place int, d Device, stall *Stall) {
		mu.Lock()
		defer mu.Unlock()
		d.Stall = stall
		devices[place] = d
	}
	done, isSlow := make(chan struct{}, len(indexes)), false
	for started, ended := 0, 0; ended < len(indexes); {
		if place := started; place < len(indexes) {
			started++
			go func() {
				var d Device
				describe(indexes[place], &d, func(function string) { publish(place, d, &Stall{indexes[place], function}) })
				publish(place, d, nil)
				done <- struct{}{}
			}()
		}
		select {
		case <-done:
			ended++
		case <-time.After(patience):
			isSlow = true
		}
		if isSlow {
			mu.Lock()
			known := slices.Clone(devices)
			mu.Unlock()
			soFar(known)
		}
	}
	return devices
}
