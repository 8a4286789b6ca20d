package site

import (
	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
)

// LastKnown is what the hook knew of Slurm when it last did well. It stands in when Slurm cannot be asked.
type LastKnown struct {
	Node               *gres.Node
	SpoolDir           string
	ControllersRelease bool
}

// remembered returns the site as the hook last knew it, when Slurm cannot tell it because of cause.
func (s Source) remembered(cause error) (Site, bool) {
	m := s.LastKnown()
	if m == nil || m.Node.Declared == nil || s.Name != "" && s.Name != m.Node.Name {
		return Site{}, false
	}
	declared := *m.Node.Declared
	declared.GresConfUnread = true
	site := Site{Name: m.Node.Name, Declared: &declared, SpoolDir: m.SpoolDir, Findings: []gres.Finding{standIn(cause, "the declaration that the hook saw last")}}
	if m.ControllersRelease {
		site.Release, site.ControllersRelease = m.Node.SlurmRelease, true
	}
	return site, true
}

func standIn(cause error, source string) gres.Finding {
	return gres.Finding{Severity: gres.Warning, Code: codes.SlurmRemembered, Message: cause.Error() + "; going by " + source,
		Remedy: "if the node's line has changed since, restart slurmd once Slurm answers"}
}
