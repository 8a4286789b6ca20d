package check

import (
	"fmt"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/fileio"
	"github.com/gresgen/gresgen/internal/node/inspect"
)

// Upgraded reports a Slurm release that treats Links or Cores differently from the one that the fragment was written for.
// written is the node behind the fragment, or nil.
func Upgraded(written *gres.Node, view inspect.View) []gres.Finding {
	if written == nil || written.SlurmRelease == "" {
		return nil
	}
	was, is := written.SlurmRelease, view.Node.SlurmRelease
	linksChanged := !was.SortsLinksBackwards() && is.SortsLinksBackwards()
	coresChanged := !was.NeedsWholeSockets() && is.NeedsWholeSockets() || !was.NeedsOneSocket() && is.NeedsOneSocket()
	if !linksChanged && !coresChanged {
		return nil
	}
	// A release that comes only from --slurm-release or slurm_release may be one that the site has not installed yet.
	assumed := is != view.Site.Release
	linksHarm := linksChanged && !written.Slurm.OmitLinks && view.Node.Slurm.OmitLinks

	f := gres.Finding{Severity: gres.Info, Code: codes.SlurmUpgraded, Message: "the fragment was written for Slurm " + string(was)}
	switch {
	case linksHarm && assumed:
		f.Severity = gres.Warning
		f.Message += fmt.Sprintf("; after an upgrade to %s, Slurm would apply its Links backwards", is)
		f.Remedy = fmt.Sprintf("once the controller runs %s, update slurm_release if it is set, and restart slurmd; "+
			"the hook then leaves Links out", is)
	case linksHarm:
		f.Severity = gres.Warning
		f.Message += fmt.Sprintf(", but Slurm is now %s, which applies its Links backwards", is)
		f.Remedy = "restart slurmd; the hook then leaves Links out"
	case assumed:
		f.Message += fmt.Sprintf("; after an upgrade to %s, it would still be right", is)
	default:
		f.Message += fmt.Sprintf(", and is still right now that Slurm is %s", is)
	}
	return []gres.Finding{f}
}

// ShareRemedy gives backwards Links in the fragment the remedy from [Upgraded],
// because their usual one, to restart slurmd now, does nothing before the upgrade.
func ShareRemedy(findings, upgraded []gres.Finding, fragment string) {
	for _, u := range upgraded {
		for i, f := range findings {
			if f.Code == codes.LinksBackwards && u.Remedy != "" && fileio.Same(f.File, fragment) {
				findings[i].Remedy = u.Remedy
			}
		}
	}
}
