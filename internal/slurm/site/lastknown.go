package site

import (
	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
)

// LastKnown is what the hook stored about Slurm on its last successful run. It is used when Slurm cannot be asked.
type LastKnown struct {
	Node               *gres.Node
	SpoolDir           string
	ControllersRelease bool
}

// remembered returns the site that the hook last stored. cause is why Slurm's own is unavailable.
func (s Source) remembered(cause error) (Site, bool) {
	m := s.LastKnown()
	if m == nil || m.Node.Declared == nil || s.Name != "" && s.Name != m.Node.Name {
		return Site{}, false
	}
	declared := *m.Node.Declared
	declared.GresConfUnread = true
	site := Site{Name: m.Node.Name, Declared: &declared, SpoolDir: m.SpoolDir,
		Findings: []gres.Finding{staleSourceWarning(cause, "the node's line as the hook last saw it")}}
	if m.ControllersRelease {
		site.Release, site.ControllersRelease = m.Node.SlurmRelease, true
	}
	return site, true
}

func staleSourceWarning(cause error, source string) gres.Finding {
	return gres.Finding{Severity: gres.Warning, Code: codes.SlurmRemembered, Message: cause.Error() + "; using " + source,
		Remedy: "if the node's line has changed since, restart slurmd once Slurm answers"}
}
