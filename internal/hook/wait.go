package hook

import (
	"context"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/sysfs"
	"github.com/gresgen/gresgen/internal/wording"
)

const pollInterval = 250 * time.Millisecond

// awaitGPUs returns when no GPU on the bus is still coming up, or with a finding when the wait is over.
func (h Hook) awaitGPUs(ctx context.Context) []gres.Finding {
	giveUp := time.Now().Add(h.Wait)
	asked := map[string]bool{}
	for lastCount := -1; ; {
		poll, cancel := context.WithTimeout(ctx, max(time.Until(giveUp), pollInterval))
		result, _ := h.glance(poll) // The detection that counts comes next, and reports any error.
		cancel()
		n := result.Node
		var pending []gres.GPU
		for _, g := range n.LeftOut {
			if h.comingUp(g) {
				pending = append(pending, g)
			}
		}
		if h.makeNVIDIAFiles(ctx, pending, asked) {
			continue
		}
		// Missing partitions may never come, so they are waited for only while their number grows.
		growing := len(n.GPUs) != lastCount && slices.ContainsFunc(n.Findings, func(f gres.Finding) bool { return f.Code == codes.PartitionsMissing })
		lastCount = len(n.GPUs)
		left := time.Until(giveUp)
		switch {
		case len(pending) == 0 && (!growing || left <= 0):
			return nil
		case left <= 0 || ctx.Err() != nil:
			return []gres.Finding{{Severity: gres.Warning, Code: codes.WaitOver,
				Message: "stopped waiting for " + wording.List(gres.Addresses(pending)),
				Remedy:  "raise wait if the driver is slow, or name a GPU that will never come up in exclude"}}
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
