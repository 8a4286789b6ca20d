package hook

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/hardware/detect"
	"github.com/gresgen/gresgen/internal/node/check"
	"github.com/gresgen/gresgen/internal/node/inspect"
	"github.com/gresgen/gresgen/internal/node/stored"
	"github.com/gresgen/gresgen/internal/wording"
)

// choice is the fragment that a run ends with.
type choice struct {
	check.Candidate
	// inPlace is set if the run folder has it already, and is to stay as it is.
	inPlace bool
}

// choose returns the best fragment. If the site's files block, it does without them.
func (h Hook) choose(ctx context.Context, view inspect.View, lookErr error, keepForJobs bool) choice {
	done := make(chan choice, 1)
	go func() { done <- h.chooseWith(ctx, h.judge(view), lookErr, keepForJobs) }()
	patience := 3 * time.Second
	if deadline, limited := ctx.Deadline(); limited {
		patience = min(patience, time.Until(deadline)*2/3)
	}
	select {
	case c := <-done:
		return c
	case <-time.After(patience):
		blind := view
		blind.Site.Config = nil
		return h.chooseWith(ctx, h.judge(blind), lookErr, keepForJobs)
	}
}

func (h Hook) chooseWith(ctx context.Context, j check.Judge, lookErr error, keepForJobs bool) choice {
	if lookErr != nil {
		return h.afterFailedLook(ctx, j, lookErr)
	}
	n := j.View.Node
	if e := h.GoodThisBoot(); e != nil && keepForJobs {
		if kept := j.Try(ctx, e.Node, e.Fragment); !kept.Kills() {
			kept.Notes = []gres.Finding{{Severity: gres.Warning, Code: codes.FragmentKept, Device: losses(e.Node.GPUs, n, h.Options.Policy)[0].PCI,
				Message: "the GPU is lost, but the node is drained and has jobs, whose steps would hang under a new fragment; the old one stays",
				Remedy:  "restart slurmd when the jobs have ended"}}
			return choice{kept, true}
		}
	}
	best := j.Best(ctx)
	if !h.SettingsUnreadable {
		return choice{Candidate: best}
	}
	if e := h.LastGood(); e != nil && holds(e.Node, n) {
		if kept := j.Try(ctx, e.Node, e.Fragment); !best.Better(kept) {
			kept.Notes = []gres.Finding{{Severity: gres.Warning, Code: codes.FragmentKept,
				Message: "the last good fragment stays, because a setting that could change it is unreadable", Remedy: "mend the setting, then restart slurmd"}}
			return choice{Candidate: kept}
		}
	}
	return choice{Candidate: best}
}

// afterFailedLook keeps this boot's fragment if it is still safe, and else has one without GPUs.
func (h Hook) afterFailedLook(ctx context.Context, j check.Judge, cause error) choice {
	if e := h.GoodThisBoot(); e != nil && (errors.Is(cause, detect.ErrBlind) || holds(e.Node, j.View.Node)) {
		if kept := j.Try(ctx, e.Node, e.Fragment); !kept.Kills() {
			return choice{kept, true}
		}
	}
	n := gres.New(j.View.Node.Name)
	if !gres.IsNodeName(n.Name) {
		n.Name = "localhost"
	}
	n.Slurm.AutoDetectOff, n.Declared = gres.ScopeNone, j.View.Node.Declared
	why := wording.Printable(cause.Error())
	n.Report(gres.Finding{Severity: gres.Error, Code: codes.DetectionFailed, Message: why, Remedy: "see `gresgen doctor`, then restart slurmd"})
	if previous := h.Options.Previous; previous != nil {
		n.Missing = stored.EverListed(previous)
	}
	return choice{Candidate: j.WithoutGPUs(ctx, n, "detection failed: "+why)}
}

func (c choice) summary() string {
	if c.inPlace {
		return "the last fragment stays"
	}
	return "the fragment has no GPUs"
}

// reported returns the node with all that the admin should hear: what was found, what the hook did, and what harm remains.
func (c choice) reported(found *gres.Node, lookErr error) *gres.Node {
	n := *found
	n.Findings = slices.Concat(n.Findings, c.Notes)
	for _, harm := range c.Harms {
		said := slices.ContainsFunc(n.Findings, func(f gres.Finding) bool { return f.Code == harm.Code && f.Effect == harm.Effect })
		// That a node without GPUs is invalid goes without saying.
		if !said && (harm.Effect != gres.NodeInvalid || lookErr == nil && !gres.HasError(c.Notes)) {
			n.Report(harm)
		}
	}
	return &n
}
