package health

import (
	"context"
	"errors"
	"slices"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/hardware/detect"
)

// nvmlBackoff skips NVML on most passes if persistence mode is off, since each call then starts and stops the GPUs.
type nvmlBackoff struct {
	// passes counts down to the next that asks NVML.
	passes int
	// answer is the node from NVML's last answer.
	answer *gres.Node
	// wanted is set while a fault needs NVML to confirm it or to end it.
	wanted bool
}

const passesWithoutNVML = 19

func lacksPersistence(f gres.Finding) bool { return f.Code == codes.NoPersistence }

// detectGPUs finds the GPUs for a pass. For AMD's it reads only the kernel.
func (m *Monitor) detectGPUs(ctx context.Context, inUse *gres.Node) (detect.Result, error) {
	o := m.Options.With(detect.Extent{SkipConfirmation: true, SkipSurroundings: true})
	o.Previous = inUse
	if o.Source == detect.RSMI {
		o.Source = detect.Auto
	}
	backsOff := m.backoff.passes > 0 && !m.backoff.wanted
	if backsOff {
		o.Source, o.Previous = detect.Kernel, m.backoff.answer
	}
	result, err := detect.Run(ctx, m.Machine, o)
	switch n := result.Node; {
	case backsOff:
		m.backoff.passes--
		n.Libraries = m.backoff.answer.Libraries
		n.Findings = append(n.Findings, m.backoff.answer.Findings[slices.IndexFunc(m.backoff.answer.Findings, lacksPersistence)])
	case slices.ContainsFunc(n.Findings, lacksPersistence):
		answer := *n
		answer.Findings = slices.Clone(n.Findings)
		m.backoff.passes, m.backoff.answer = passesWithoutNVML, &answer
	default:
		m.backoff.passes = 0
	}
	if inUse != nil && !errors.Is(err, detect.ErrBlind) {
		result.Reselect(o.Policy, inUse.Declared, inUse)
	}
	return result, err
}
