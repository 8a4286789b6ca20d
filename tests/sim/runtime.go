package sim

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/gresgen/gresgen/internal/hardware/gpuruntime"
)

// Runtime stands in for CUDA or HIP within a test's own process.
type Runtime struct {
	Path string
	// Lists has what each start lists, as ADDRESS or ADDRESS=UUID words. The last one repeats.
	Lists []string
	// Failures is keyed by a step: "start", "copy 1" or "copy 0>1".
	Failures map[string]*gpuruntime.Failure
	// Slow is the steps that take three times as long.
	Slow []string
	// Steps has what was done. A start is followed by the variables that choose GPUs.
	Steps []string

	options gpuruntime.Options
	starts  int
}

// Start is a [gpuruntime.Starter].
func (r *Runtime) Start(_ context.Context, o gpuruntime.Options) (gpuruntime.Session, *gpuruntime.Failure) {
	r.options, r.starts = o, r.starts+1
	failure := r.step("start")
	for _, variable := range o.Env {
		if strings.Contains(variable, "_VISIBLE_DEVICES=") {
			r.Steps = append(r.Steps, variable)
		}
	}
	if failure != nil {
		return nil, failure
	}
	return r, nil
}

func (r *Runtime) step(name string) *gpuruntime.Failure {
	r.Steps = append(r.Steps, name)
	if r.Failures[name] == nil {
		return nil
	}
	failure := *r.Failures[name]
	failure.Vendor, failure.Library = r.options.Vendor, r.Path
	return &failure
}

// Library implements [gpuruntime.Session].
func (r *Runtime) Library() string { return r.Path }

// Devices implements [gpuruntime.Session].
func (r *Runtime) Devices() (devices []gpuruntime.Device) {
	for word := range strings.FieldsSeq(r.Lists[min(r.starts, len(r.Lists))-1]) {
		address, uuid, _ := strings.Cut(word, "=")
		devices = append(devices, gpuruntime.Device{PCI: address, UUID: uuid})
	}
	return devices
}

// Copy implements [gpuruntime.Session].
func (r *Runtime) Copy(_ context.Context, gpu int) (gpuruntime.Speed, *gpuruntime.Failure) {
	name, speed := fmt.Sprint("copy ", gpu), 24e9
	if slices.Contains(r.Slow, name) {
		speed /= 3
	}
	return gpuruntime.Speed{ToGPU: speed, FromGPU: speed}, r.step(name)
}

// CopyBetween implements [gpuruntime.Session].
func (r *Runtime) CopyBetween(_ context.Context, from, to int) *gpuruntime.Failure {
	return r.step(fmt.Sprintf("copy %d>%d", from, to))
}

// Close implements [gpuruntime.Session].
func (*Runtime) Close() {}
