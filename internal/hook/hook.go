// Package hook writes the node's files before slurmd starts.
package hook

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/detect"
	"github.com/gresgen/gresgen/internal/inspect"
	"github.com/gresgen/gresgen/internal/rundir"
	"github.com/gresgen/gresgen/internal/sysfs"
	"github.com/gresgen/gresgen/internal/wording"
	"github.com/gresgen/gresgen/slurmconf"
)

// Hook is one run of `gresgen apply`.
type Hook struct {
	inspect.Inspector
	Dir  rundir.Dir
	Wait time.Duration
	// Modprobe is NVIDIA's helper that makes device files, or "" to do without.
	Modprobe string
	// Shielded reports whether jobs are running on a node that is drained and will stay so. It may be nil.
	Shielded func(ctx context.Context, node string) bool
}

// Outcome is what a run did. Its findings are the node's and the hook's own.
type Outcome struct {
	inspect.View
	Changed []string
}

// Apply leaves a fragment that slurmd can read, whatever error it returns.
func (h Hook) Apply(ctx context.Context) (Outcome, error) {
	if err := h.Dir.Prepare(); err != nil {
		return Outcome{}, err
	}
	previous := h.Dir.Node(nil)
	h.Options.Previous = previous
	waited := h.awaitGPUs(ctx)
	view, err := h.Look(ctx, inspect.Publish)
	out := Outcome{View: view}
	n := view.Node
	n.Findings = append(n.Findings, waited...)
	if err != nil {
		return out, h.Fail(ctx, n.Name, err)
	}
	if previous != nil {
		n.Missing = losses(rundir.Expected(previous), n, h.Options.Policy)
		if lost := losses(previous.GPUs, n, h.Options.Policy); len(lost) > 0 && h.filesExist(ctx) && h.Shielded != nil && h.Shielded(ctx, n.Name) {
			n.Report(gres.Finding{Severity: gres.Warning, Code: codes.FragmentKept, Device: lost[0].PCI,
				Message: "the GPU is lost, but the node is drained and has jobs, whose steps would hang under a new fragment; the old one stays",
				Remedy:  "restart slurmd when the jobs have ended"})
			return out, nil
		}
	}
	out.Changed, err = h.publish(ctx, n, slurmconf.Fragment(n))
	return out, err
}

// Fail keeps the last fragment if it is still safe, and else writes one without GPUs. It returns cause, and says which.
func (h Hook) Fail(ctx context.Context, name string, cause error) error {
	// Detection may have used up the deadline.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), Grace/2)
	defer cancel()
	if err := h.Dir.Prepare(); err != nil {
		return errors.Join(cause, err)
	}
	previous := h.Dir.Node(nil)
	if previous != nil && len(previous.GPUs) > 0 && h.filesExist(ctx) && h.stillHolds(ctx, previous) {
		return fmt.Errorf("%w; the last fragment stays", cause)
	}
	if !gres.IsNodeName(name) {
		name = "localhost"
	}
	n := gres.New(name)
	n.Slurm.AutoDetectOff = gres.ScopeNone
	why := wording.Printable(cause.Error())
	n.Report(gres.Finding{Severity: gres.Error, Code: codes.DetectionFailed, Message: why, Remedy: "see `gresgen doctor`, then restart slurmd"})
	if previous != nil {
		n.Missing = rundir.Expected(previous)
	}
	if _, err := h.publish(ctx, n, fmt.Sprintf("%s# No GPUs, because detection failed: %.500s.\n", slurmconf.FragmentHeader, why)); err != nil {
		return errors.Join(cause, err)
	}
	return fmt.Errorf("%w; the fragment has no GPUs", cause)
}

// Grace is the time that a run may take past its deadline, to leave a readable fragment.
const Grace = time.Second

// filesExist reports whether slurmd could start from the fragment on disk.
func (h Hook) filesExist(ctx context.Context) bool {
	conf, err := slurmconf.ReadGresConf(h.Dir.Fragment(), "", nil)
	if err != nil || len(conf.Problems) > 0 {
		return false
	}
	exist, err := detect.Read(ctx, h.Machine, func(fsys sysfs.FS) bool {
		return !slices.ContainsFunc(conf.Records, func(r slurmconf.Record) bool {
			return slices.ContainsFunc(r.Files, func(file string) bool {
				_, err := fsys.Read(sysfs.Device, file)
				return err != nil && !errors.Is(err, os.ErrPermission)
			})
		})
	})
	return exist && err == nil
}

// stillHolds reports whether nothing that can be read contradicts the previous node.
func (h Hook) stillHolds(ctx context.Context, previous *gres.Node) bool {
	result, err := h.glance(ctx)
	if errors.Is(err, detect.ErrBlind) {
		return true
	}
	now := result.Node.All()
	for _, g := range previous.GPUs {
		entries := gres.At(now, g.PCI)
		same := func(e gres.GPU) bool {
			return slices.Equal(e.Files, g.Files) && !e.Omitted.Failed() && e.Mode() == g.Mode()
		}
		if !detect.Unreadable(result.Node, g.PCI) && !slices.ContainsFunc(entries, same) {
			return false
		}
	}
	return true
}

// glance is a detection of the GPUs alone, without any library.
func (h Hook) glance(ctx context.Context) (detect.Result, error) {
	return detect.Run(ctx, h.Machine, h.Options.At(detect.Glance))
}

// losses returns the entries of before whose GPU has since failed, vanished or lost a partition.
func losses(before []gres.GPU, now *gres.Node, p gres.Policy) []gres.GPU {
	var lost []gres.GPU
	all := now.All()
	for _, pci := range gres.Addresses(before) {
		was, is := gres.At(before, pci), gres.At(all, pci)
		failed := len(is) == 0 || slices.ContainsFunc(is, func(g gres.GPU) bool { return g.Omitted.Failed() }) ||
			len(is) < len(was) && is[0].Omitted == "" && was[0].MIG == nil && is[0].Mode() == was[0].Mode()
		if failed && !p.Excludes(was[0]) {
			lost = append(lost, was...)
		}
	}
	for i := range lost {
		lost[i].Links = nil // They refer to the old list.
	}
	return lost
}
