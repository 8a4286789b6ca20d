package hook

import (
	"context"
	"errors"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/hardware/detect"
	"github.com/gresgen/gresgen/internal/hardware/sysfs"
	"github.com/gresgen/gresgen/internal/node/inspect"
	"github.com/gresgen/gresgen/internal/slurm/site"
	"github.com/gresgen/gresgen/internal/wording"
)

const pollInterval = 250 * time.Millisecond

// settleTime is how long udev may take to make the remaining device files once the first one exists.
const settleTime = 3 * time.Second

// awaitAndLook waits for the GPUs, and then looks. While there is time, it looks again after a read that was too slow:
// NVIDIA's driver blocks reads of its files for seconds while it starts a GPU.
func (h Hook) awaitAndLook(ctx context.Context) (inspect.View, error) {
	giveUp := time.Now().Add(h.Wait)
	lastRetry := time.Now().Add(timeForReads(ctx, giveUp))
	hasGPUs, waited := h.awaitGPUs(ctx, giveUp)
	// A node without GPUs has no reason to wait for the controller.
	request := inspect.Request{Slurm: site.Query{FetchFiles: true, WaitForController: hasGPUs}, AlwaysAskRelease: hasGPUs}
	view, err := h.Look(ctx, request)
	for errors.Is(err, syscall.ETIMEDOUT) && time.Until(lastRetry) > pollInterval && ctx.Err() == nil {
		time.Sleep(pollInterval)
		h.Machine.Files.Patience = max(h.Machine.Files.Patience, min(2*h.Machine.Files.Patience, time.Until(lastRetry)))
		if _, still := h.detectGPUs(ctx); !errors.Is(still, syscall.ETIMEDOUT) {
			h.Slurm = inspect.Known(view.Site)
			_, waited = h.awaitGPUs(ctx, giveUp)
			view, err = h.Look(ctx, request)
		}
	}
	view.Node.Findings = append(view.Node.Findings, waited...)
	return view, err
}

// timeForReads is how long slow reads may take from now: the rest of the wait, or two thirds of the time
// until the deadline if that is more. A short wait setting must not make a slow read cost the node its GPUs.
func timeForReads(ctx context.Context, giveUp time.Time) time.Duration {
	allowed := max(time.Until(giveUp), pollInterval)
	if deadline, limited := ctx.Deadline(); limited {
		return max(allowed, time.Until(deadline)*2/3)
	}
	return allowed
}

// detectGPUs looks at the GPUs alone, without any library.
func (h Hook) detectGPUs(ctx context.Context) (detect.Result, error) {
	return detect.Run(ctx, h.Machine, h.Options.With(detect.Extent{SkipLibraries: true, SkipSurroundings: true}))
}

// awaitGPUs returns when no GPU on the bus can still come up, or with a finding when the wait is over.
func (h Hook) awaitGPUs(ctx context.Context, giveUp time.Time) (hasGPUs bool, findings []gres.Finding) {
	asked := map[string]bool{}
	var lastChange time.Time
	for lastCount := -1; ; {
		poll, cancel := context.WithTimeout(ctx, timeForReads(ctx, giveUp))
		result, _ := h.detectGPUs(poll) // The full detection follows, and reports any error.
		cancel()
		n := result.Node
		hasGPUs = len(n.All()) > 0 || result.Partial
		pending := slices.DeleteFunc(slices.Clone(n.LeftOut), func(g gres.GPU) bool { return !h.comingUp(g) })
		if h.makeNVIDIAFiles(ctx, pending, asked) {
			continue
		}
		changed := len(n.GPUs) != lastCount
		if changed {
			lastCount, lastChange = len(n.GPUs), time.Now()
		}
		// Where some GPUs have their files and no more come, this is a container that was given only those.
		if len(n.GPUs) > 0 && time.Since(lastChange) >= settleTime {
			pending = slices.DeleteFunc(pending, func(g gres.GPU) bool { return g.Omitted == gres.OmitNoDeviceFile })
		}
		// Missing partitions may never come, so they are waited for only while their number grows.
		growing := changed && slices.ContainsFunc(n.Findings, func(f gres.Finding) bool { return f.Code == codes.PartitionsMissing })
		left := time.Until(giveUp)
		switch {
		case len(pending) == 0 && (!growing || left <= 0):
			return hasGPUs, nil
		case left <= 0 || ctx.Err() != nil:
			return hasGPUs, []gres.Finding{{Severity: gres.Warning, Code: codes.WaitOver,
				Message: "stopped waiting for " + wording.List(gres.Addresses(pending)),
				Remedy:  "if the driver is slow, raise the wait setting; if the GPU will never come up, add it to the exclude setting"}}
		}
		select {
		case <-time.After(min(pollInterval, left)):
		case <-ctx.Done():
		}
	}
}

func (h Hook) comingUp(g gres.GPU) bool {
	vendor := h.Options.Policy.Vendor
	return slices.Contains([]gres.Omission{gres.OmitNoDriver, gres.OmitNotReady, gres.OmitNoDeviceFile}, g.Omitted) &&
		(vendor == "" || vendor == "all" || vendor == string(g.Vendor))
}

// makeNVIDIAFiles has the driver's helper make the device files, which otherwise appear only on first use.
// It asks once for each, and reports whether it asked.
func (h Hook) makeNVIDIAFiles(ctx context.Context, pending []gres.GPU, asked map[string]bool) (ran bool) {
	const controlMinor = "255"
	ctx, cancel := context.WithTimeout(ctx, max(h.Wait/2, Grace))
	defer cancel()
	run := func(flag, value string) {
		if !asked[value] && h.Modprobe != "" {
			asked[value], ran = true, true
			cmd := exec.CommandContext(ctx, h.Modprobe, flag, value)
			done := make(chan error, 1)
			go func() { done <- cmd.Run() }()
			select {
			case <-done: // If it failed or is not installed, the file stays missing, and that is reported.
			case <-ctx.Done():
			}
		}
	}
	for _, g := range pending {
		if g.Vendor != gres.NVIDIA || g.Omitted != gres.OmitNoDeviceFile {
			continue
		}
		digits := strings.TrimPrefix(g.Files[0], "/dev/nvidia")
		run("-c", controlMinor)
		run("-c", digits)
		if minor, err := strconv.Atoi(digits); err == nil && g.MIG != nil {
			for _, capability := range sysfs.MIGCapabilities(minor, g.MIG.GPUInstance, g.MIG.ComputeInstance) {
				run("-f", capability)
			}
		}
	}
	return ran
}
