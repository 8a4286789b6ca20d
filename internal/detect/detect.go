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
	"github.com/gresgen/gresgen/internal/nvml"
	"github.com/gresgen/gresgen/internal/probe"
	"github.com/gresgen/gresgen/internal/sysfs"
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

// Source is where AMD GPUs are taken from.
type Source string

// The sources.
const (
	Auto   Source = "auto"   // the kernel, with the libraries as witnesses
	Kernel Source = "kernel" // no library at all
	RSMI   Source = "rsmi"
)

// Options steer one detection.
type Options struct {
	Source           Source
	RSMILib, NVMLLib string
	LibraryTimeout   time.Duration
	Policy           gres.Policy
	// NoWitness leaves rocm-smi-lib unasked where it would only confirm.
	NoWitness bool
	// EveryLibrary tries each installed copy of a library.
	EveryLibrary bool
	// GPUsOnly skips processors, memory and network cards.
	GPUsOnly bool
	// Previous, from earlier in this boot, stands in for what a failing NVML cannot tell.
	Previous *gres.Node
}

// Result is a node that has been through Select but has no name yet.
type Result struct {
	Node *gres.Node
	// Partial is set when a cgroup or an unreadable file may hide GPUs.
	Partial bool
	// Tried is where libraries were looked for in vain.
	Tried    []string
	Readings map[string]nvml.Readings
}

var (
	// ErrNoLibrary means that the source is rsmi and there is no such library.
	ErrNoLibrary = errors.New("--source rsmi needs rocm-smi-lib")
	// ErrBlind means that detection ended early, so its result says nothing about any GPU.
	ErrBlind = errors.New("cannot read the hardware")
)

// survey is what one stage of detection found.
type survey struct {
	gpus     []gres.GPU // with Links over this list
	drivers  []gres.Driver
	findings []gres.Finding
	confined bool
	// failure is set when the list of GPUs cannot be trusted to be whole.
	failure error
}

func (s *survey) report(severity gres.Severity, code, device, message, remedy string) {
	s.findings = append(s.findings, gres.Finding{Severity: severity, Code: code, Device: device, Message: message, Remedy: remedy})
}

// unreadable reports a fact that detection can do without.
func (s *survey) unreadable(device, fact string, err error) {
	if err != nil {
		s.report(gres.Warning, "unreadable", device, fmt.Sprintf("%s unknown: %v", fact, err), "if this lasts, look at `dmesg` for a GPU reset")
	}
}

// Unreadable reports whether detection could not read something about the GPU at an address.
func Unreadable(n *gres.Node, address string) bool {
	return slices.ContainsFunc(n.Findings, func(f gres.Finding) bool { return f.Device == address && f.Code == "unreadable" })
}

// Run detects the GPUs. With an error, the result still holds all that was found.
func Run(ctx context.Context, m Machine, o Options) (Result, error) {
	result := Result{Node: gres.New(""), Partial: true}
	blind := func(err error) (Result, error) { return result, fmt.Errorf("%w: %w", ErrBlind, err) }
	type busScan struct {
		sysfs.Bus
		err error
	}
	scan, err := Read(ctx, m, func(fsys sysfs.FS) busScan {
		bus, err := sysfs.ReadBus(fsys)
		return busScan{bus, err}
	})
	err = cmp.Or(err, scan.err)
	if err != nil {
		return blind(err)
	}
	bus := scan.Bus
	rocm := ask(ctx, m, o, probe.RSMI, o.Source == RSMI || o.Source == Auto && !o.NoWitness && bus.Has(gres.AMD))
	cuda := ask(ctx, m, o, probe.NVML, o.Source != Kernel && bus.Has(gres.NVIDIA))

	var source *probe.Attempt
	var sourceErr error
	if o.Source == RSMI {
		source, sourceErr = requireAnswer(rocm(), bus)
	}
	amd, err := Read(ctx, m, func(fsys sysfs.FS) survey { return surveyAMD(fsys, bus, source) })
	if err != nil {
		return blind(err)
	}
	nvmlAttempts := cuda()
	nvidia, err := Read(ctx, m, func(fsys sysfs.FS) survey { return surveyNVIDIA(fsys, bus, answer(nvmlAttempts), o.Previous) })
	if err != nil {
		return blind(err)
	}
	found := joinVendors(amd.gpus, nvidia.gpus)
	var around surroundings
	if !o.GPUsOnly {
		around, err = Read(ctx, m, func(fsys sysfs.FS) surroundings { return surveySurroundings(fsys, bus, found) })
		if err != nil {
			return blind(err)
		}
		found = around.gpus
	}

	n := result.Node
	n.CPU, n.MemoryMiB, n.NICs, n.Drivers = around.cpu, around.memoryMiB, around.nics, slices.Concat(amd.drivers, nvidia.drivers)
	var doubts survey
	for _, address := range slices.Sorted(maps.Keys(bus.Unreadable)) {
		doubts.unreadable(address, "whether this is a GPU is", bus.Unreadable[address])
	}
	for _, f := range slices.Concat(doubts.findings, amd.findings, nvidia.findings, confinement(found), around.findings) {
		n.Report(f)
	}
	result.addAttempts(probe.RSMI, rocm(), o.RSMILib)
	result.addAttempts(probe.NVML, nvmlAttempts, o.NVMLLib)
	if witness := answer(rocm()); witness != nil && amd.failure == nil && !amd.confined {
		compareRSMI(n, amd.gpus, witness.AMD)
	}
	result.Partial = amd.confined || nvidia.confined || amd.failure != nil || nvidia.failure != nil || len(bus.Unreadable) > 0
	return result, cmp.Or(sourceErr, amd.failure, nvidia.failure, n.Select(found, o.Policy))
}

// joinVendors makes one list, and widens each GPU's Links to it.
func joinVendors(amd, nvidia []gres.GPU) []gres.GPU {
	all := slices.Concat(amd, nvidia)
	for i, g := range all {
		switch {
		case g.Links == nil:
		case i < len(amd):
			all[i].Links = slices.Concat(g.Links, make([]int, len(nvidia)))
		default:
			all[i].Links = slices.Concat(make([]int, len(amd)), g.Links)
		}
	}
	return all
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
	return []gres.Finding{{Severity: gres.Warning, Code: "confined",
		Message: "this view is confined by a cgroup, which hides all or part of " + strings.Join(slices.Compact(hidden), ", "),
		Remedy:  "in a container that is as it should be; otherwise run gresgen outside any job"}}
}
