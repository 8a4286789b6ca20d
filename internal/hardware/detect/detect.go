// Package detect reads a machine's GPUs from the kernel, asks the vendors' libraries, and joins the answers.
package detect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/hardware/layout"
	"github.com/gresgen/gresgen/internal/hardware/nvml"
	"github.com/gresgen/gresgen/internal/hardware/probe"
	"github.com/gresgen/gresgen/internal/hardware/sysfs"
	"github.com/gresgen/gresgen/internal/vendors"
)

// Machine is a live node or a snapshot.
type Machine struct {
	Files     *sysfs.Guard
	Libraries probe.Asker
	// Tap, if set, wraps the guarded files, and so sees time-outs too.
	Tap func(sysfs.FS) sysfs.FS
}

// Read runs job on the machine's files, under the terms of [sysfs.Watch].
func Read[T any](ctx context.Context, m Machine, job func(sysfs.FS) T) (T, error) {
	return sysfs.Watch(ctx, m.Files, func(fsys sysfs.FS) T {
		if m.Tap != nil {
			fsys = m.Tap(fsys)
		}
		return job(fsys)
	})
}

// Result is a node that has been through Select but has no name yet.
type Result struct {
	Node *gres.Node
	// Layout is the processors and network cards, as the planner needs them.
	Layout layout.Layout
	// Partial is set when a cgroup or an unreadable file may hide GPUs.
	Partial bool
	// Tried lists the paths searched for libraries that were not found.
	Tried    []string
	Readings map[string]nvml.Readings
	// Refusal is the [gres.ExclusionError] of a policy that would put jobs on the wrong GPUs, or nil.
	Refusal error

	found  []gres.GPU
	nvidia []nvml.Device
	bus    sysfs.Bus
}

var (
	// ErrNoLibrary means that the source is rsmi and there is no such library.
	ErrNoLibrary = errors.New("--source rsmi needs rocm-smi-lib")
	// ErrBlind means that detection ended early, so its result says nothing about any GPU.
	ErrBlind = errors.New("cannot read the hardware")
)

// Unreadable reports whether detection could not read something about the GPU at an address.
func Unreadable(n *gres.Node, address string) bool {
	return slices.ContainsFunc(n.Findings, func(f gres.Finding) bool { return f.Device == address && f.Code == codes.Unreadable })
}

// Run detects the GPUs. With an error, the result still holds all that was found.
func Run(ctx context.Context, m Machine, o Options) (Result, error) {
	result := Result{Node: gres.New(""), Partial: true}
	blind := func(err error) (Result, error) { return result, fmt.Errorf("%w: %w", ErrBlind, err) }
	if o.SkipLibraries {
		o.Source = Kernel
	}
	bus, err := readBus(ctx, m)
	if err != nil {
		return blind(err)
	}
	jobs := startSurveyors(ctx, m, o, bus)
	var awaitSurroundings func() (surroundings, error)
	if !o.SkipSurroundings {
		awaitSurroundings = startSurroundings(ctx, m, bus, o)
	}
	var all survey
	for _, j := range jobs {
		j.found, err = Read(ctx, m, func(fsys sysfs.FS) survey { return j.survey(fsys, j.input) })
		if err != nil {
			return blind(err)
		}
		if wanted := []string{j.vendor.Name, "all"}; j.vendor.Secondary && all.hasCards() && !slices.Contains(wanted, o.Policy.Vendor) {
			j.found.standBy(j.vendor)
		}
		all.add(j.found)
	}
	var around surroundings
	if awaitSurroundings != nil {
		bare, err := awaitSurroundings()
		if err == nil {
			around, err = Read(ctx, m, func(fsys sysfs.FS) surroundings { return bare.withGPUs(fsys, all.gpus, o.Extent) })
		}
		if err != nil {
			return blind(err)
		}
		all.gpus = around.gpus
	}

	n := result.Node
	n.CPU, n.MemoryMiB, n.NICs, n.Drivers = around.processors.CPU, around.memoryMiB, around.nics, all.drivers
	n.GPUMemoryMiB, n.Ports = all.systemMemoryMiB, around.ports
	result.Layout = around.layout
	var unidentified survey
	for _, address := range slices.Sorted(maps.Keys(bus.Unreadable)) {
		unidentified.unreadable(address, "whether this is a GPU", bus.Unreadable[address])
	}
	findings := slices.Concat(unidentified.findings, all.findings, confinement(all.gpus), around.findings)
	for _, j := range jobs {
		findings = append(findings, result.addAttempts(j.asked, j.input.attempts())...)
		if a := answer(j.input.attempts()); a != nil {
			findings = append(findings, j.confirm(j.found, *a)...)
		}
	}
	for _, f := range findings {
		n.Report(f)
	}
	result.Partial = all.confined || all.failure != nil || len(bus.Unreadable) > 0
	result.found, result.bus = all.gpus, bus
	result.Refusal = n.Select(all.gpus, o.Policy)
	return result, cmp.Or(all.libraryErr, all.failure)
}

func readBus(ctx context.Context, m Machine) (sysfs.Bus, error) {
	type scan struct {
		bus sysfs.Bus
		err error
	}
	s, late := Read(ctx, m, func(fsys sysfs.FS) scan {
		bus, err := sysfs.ReadBus(fsys)
		return scan{bus, err}
	})
	return s.bus, cmp.Or(late, s.err)
}

const defaultLibraryTimeout = 5 * time.Second

// job is one vendor's part of a detection.
type job struct {
	surveyor
	vendor vendors.Vendor
	asked  probe.Request
	input  input
	found  survey
}

// startSurveyors starts asking all the libraries at once, since each can take seconds.
func startSurveyors(ctx context.Context, m Machine, o Options, bus sysfs.Bus) []*job {
	var jobs []*job
	for _, v := range vendors.All {
		j := &job{vendor: v, surveyor: surveyors[gres.Vendor(v.Name)], input: input{o, bus, func() []probe.Attempt { return nil }}}
		if request, wanted := j.request(bus, o); wanted {
			request.Every = o.EveryLibrary
			j.asked, j.input.attempts = request, ask(ctx, m, request, cmp.Or(request.Timeout, o.LibraryTimeout, defaultLibraryTimeout))
		}
		jobs = append(jobs, j)
	}
	return jobs
}

func confinement(gpus []gres.GPU) []gres.Finding {
	var hidden []string
	for _, g := range gpus {
		if g.Omitted == gres.OmitConfined {
			hidden = append(hidden, g.PCI)
		}
	}
	if hidden == nil {
		return nil
	}
	return []gres.Finding{{Severity: gres.Warning, Code: codes.Confined,
		Message: "gresgen runs in a cgroup that hides all or part of " + strings.Join(slices.Compact(hidden), ", "),
		Remedy:  "this is normal in a container; otherwise run gresgen outside any job"}}
}
