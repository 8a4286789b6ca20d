package doctor

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/node/inspect"
	"github.com/gresgen/gresgen/internal/slurm/site"
)

// Outputs are the settings that say where records and metrics go. Each is "" unless the site has set it.
type Outputs struct {
	UsageDir, Listen, Textfile string
	// Interval is the time between two writes of the textfile.
	Interval time.Duration
	// Backlog has the findings about records that have not reached UsageDir.
	Backlog []gres.Finding
}

// setUp returns the step for the whole set-up, and its parts. fragment has the findings of the hook and the fragment.
func (d Doctor) setUp(ctx context.Context, v inspect.View, byHand bool, fragment []gres.Finding) (Step, []Part) {
	conf, release := v.Site.Settings(), v.Node.SlurmRelease
	_, recordErr := d.Health.Accepted(nil)
	s := &setUp{Rules: d.Health.Rules, Outputs: d.Outputs, fragment: fragment, byHand: byHand, hasRecord: recordErr == nil, conf: conf,
		prolog: conf.Use(site.Prolog, release), epilog: conf.Use(site.Epilog, release),
		healthCheck: conf.Use(site.HealthCheck, release), mail: conf.Use(site.Mail, release),
		isController: conf.IsController(), release: release, scriptDir: scriptDir()}
	// A dynamic node has no line in slurm.conf.
	s.isNode = len(v.Node.All()) > 0 || v.Site.Declared != nil && v.Site.Declared.Listed
	if daemon, runs := d.Health.Daemon(ctx); runs {
		s.hasDaemon, s.daemonExports = true, daemon.Exports
		s.Drain, s.Undrain = s.Drain || daemon.Drain, s.Undrain || daemon.Undrain
	}
	if s.Textfile != "" {
		s.textfileTrouble = s.tryTextfile()
	}
	parts := s.parts()
	on := 0
	for _, part := range parts {
		if part.State == On {
			on++
		}
	}
	return Step{Name: codes.StepSetUp, Summary: fmt.Sprintf("%d of %d parts are on", on, len(parts)), Findings: s.findings}, parts
}

// scriptDir returns the folder of the scripts that came with this program or, without any, the packages'.
func scriptDir() string {
	program, _ := os.Executable() // Without it, the usual places are tried.
	for _, prefix := range []string{filepath.Dir(filepath.Dir(program)), "/usr/local"} {
		if dir := filepath.Join(prefix, "libexec/gresgen"); runnable(dir+"/"+site.Prolog.Name) == nil {
			return dir
		}
	}
	return "/usr/libexec/gresgen"
}

// tryTextfile says why the textfile cannot be written, or returns "". It writes nothing.
func (s *setUp) tryTextfile() string {
	cannot := "cannot write the textfile " + s.Textfile + ": "
	// Another user cannot tell what root may write.
	err := unix.Access(filepath.Dir(s.Textfile)+"/", unix.W_OK)
	if err != nil && (os.Geteuid() == 0 || !errors.Is(err, fs.ErrPermission)) {
		return cannot + err.Error()
	}
	info, err := os.Stat(s.Textfile)
	switch {
	case err == nil && info.IsDir():
		return cannot + "it is a folder"
	case s.hasDaemon && (errors.Is(err, fs.ErrNotExist) || err == nil && time.Since(info.ModTime()) > 3*s.Interval+time.Minute):
		return "the daemon does not write the textfile " + s.Textfile + "; its unit may forbid that, or it has not reloaded its settings"
	}
	return ""
}
