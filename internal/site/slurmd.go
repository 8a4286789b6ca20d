package site

import (
	"context"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/gresgen/gresgen/gres"
)

// runSlurmd runs the installed slurmd in one of the ways that end at once, and returns what it prints.
func (s Slurm) runSlurmd(ctx context.Context, args ...string) (string, error) {
	program, err := exec.LookPath("slurmd")
	if err != nil {
		program = "/usr/sbin/slurmd" // Ordinary users lack that folder in their PATH.
	}
	ctx, cancel := context.WithTimeout(ctx, s.Control.Timeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.WaitDelay = 100 * time.Millisecond
	out, err := cmd.Output()
	return string(out), err
}

// installedRelease returns the release of slurmd or, on a machine without it, of scontrol. It is "" if neither tells.
func (s Slurm) installedRelease(ctx context.Context) gres.Release {
	version, err := s.runSlurmd(ctx, "-V")
	if err != nil && s.Conf != "" {
		version, _ = s.Control.Version(ctx) // No version is no release.
	}
	release, _ := gres.ParseRelease(version)
	return release
}

// fetchFiles has slurmd bring its cache of the controller's files up to date, and reports whether it did.
// The controller gives gres.conf to nobody else.
//
// slurmd -G fetches first and then looks up its node. Under a name that no node has it stops there,
// before it reads gres.conf or loads a GPU library, either of which could hang.
func (s Slurm) fetchFiles(ctx context.Context, spoolDir string) bool {
	if os.Geteuid() != 0 || spoolDir == "" || strings.Contains(spoolDir, "%n") { // With %n the cache would go to the wrong folder.
		return false
	}
	args := []string{"-G", "-N", "gresgen-fetches-the-configuration", "-L", os.DevNull}
	if s.Control.Server != "" {
		args = append(args, "--conf-server", s.Control.Server)
	}
	before, _ := os.Stat(runningCache) // There may be none yet.
	_, _ = s.runSlurmd(ctx, args...)   // It always ends with an error.
	after, err := os.Stat(runningCache)
	return err == nil && (before == nil || !after.ModTime().Equal(before.ModTime()))
}
