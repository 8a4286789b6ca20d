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

// choice is the fragment that a run has chosen.
type choice struct {
	check.Candidate
	// inPlace is set if the fragment is already in the run folder, and no file there must change.
	inPlace bool
}

// choose returns the best fragment. If reading the site's files hangs, it chooses without them.
func (h Hook) choose(ctx context.Context, view inspect.View, lookErr error, keepForJobs bool) choice {
	done := make(chan choice, 1)
	go func() { done <- h.chooseWith(ctx, h.judge(view), lookErr, keepForJobs) }()
	limit := 3 * time.Second
	if deadline, limited := ctx.Deadline(); limited {
		limit = min(limit, time.Until(deadline)*2/3)
	}
	select {
	case c := <-done:
		return c
	case <-time.After(limit):
		withoutFiles := view
		withoutFiles.Site.Config = nil
		return h.chooseWith(ctx, h.judge(withoutFiles), lookErr, keepForJobs)
	}
}

func (h Hook) chooseWith(ctx context.Context, j check.Judge, lookErr error, keepForJobs bool) choice {
	if lookErr != nil {
		return h.afterFailedLook(ctx, j, lookErr)
	}
	n := j.View.Node
	if e := h.GoodThisBoot(); e != nil && keepForJobs {
		if kept := j.Try(ctx, e.Node, e.Fragment); !kept.Kills() {
			lost := lostGPUs(e.Node.GPUs, n, h.Options.Policy)
			kept.Notes = []gres.Finding{{Severity: gres.Warning, Code: codes.FragmentKept, Device: lost[0].PCI,
				Message: "the GPU is lost, but the old fragment stays: the node is drained and still has jobs, " +
					"whose steps would hang with a new one",
				Remedy: "restart slurmd when the jobs have ended"}}
			return choice{kept, true}
		}
	}
	best := j.Best(ctx)
	if !h.SettingsUnreadable {
		return choice{Candidate: best}
	}
	if e := h.LastGood(); e != nil && stillMatches(e.Node, n) {
		if kept := j.Try(ctx, e.Node, e.Fragment); !best.Better(kept) {
			kept.Notes = []gres.Finding{{Severity: gres.Warning, Code: codes.FragmentKept,
				Message: "the last good fragment stays, because a setting that could change it is unreadable",
				Remedy:  "fix the setting, then restart slurmd"}}
			return choice{Candidate: kept}
		}
	}
	return choice{Candidate: best}
}

// afterFailedLook keeps this boot's fragment if it is still safe, and otherwise chooses one without GPUs.
func (h Hook) afterFailedLook(ctx context.Context, j check.Judge, cause error) choice {
	if e := h.GoodThisBoot(); e != nil && (errors.Is(cause, detect.ErrBlind) || stillMatches(e.Node, j.View.Node)) {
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
	n.Report(gres.Finding{Severity: gres.Error, Code: codes.DetectionFailed, Message: why,
		Remedy: "see `gresgen doctor`, then restart slurmd"})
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

// reported returns the node with every finding for the admin: what was found, what the hook did, and what harm remains.
func (c choice) reported(found *gres.Node, lookErr error) *gres.Node {
	n := *found
	n.Findings = slices.Concat(n.Findings, c.Notes)
	for _, harm := range c.Harms {
		said := slices.ContainsFunc(n.Findings, func(f gres.Finding) bool { return f.Code == harm.Code && f.Effect == harm.Effect })
		// If the fragment has no GPUs, the cause is reported already, and the invalid node only follows from it.
		if !said && (harm.Effect != gres.NodeInvalid || lookErr == nil && !gres.HasError(c.Notes)) {
			n.Report(harm)
		}
	}
	return &n
}
