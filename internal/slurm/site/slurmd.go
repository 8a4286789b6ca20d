package site

import (
	"bytes"
	"context"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/gresgen/gresgen/gres"
)

func slurmdPath() string {
	if program, err := exec.LookPath("slurmd"); err == nil {
		return program
	}
	return "/usr/sbin/slurmd" // Ordinary users lack that folder in their PATH.
}

// runSlurmd runs the installed slurmd with arguments that make it exit at once, and returns what it prints.
func (s Source) runSlurmd(ctx context.Context, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, s.Control.Timeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, slurmdPath(), args...)
	cmd.WaitDelay = 100 * time.Millisecond
	out, err := cmd.Output()
	return string(out), err
}

// installedRelease returns the release of slurmd or, on a machine without it, of scontrol. It is "" if neither reports one.
func (s Source) installedRelease(ctx context.Context) gres.Release {
	if release := releaseIn(slurmdPath()); release != "" {
		return release
	}
	version, err := s.runSlurmd(ctx, "-V")
	if err != nil && s.Conf != "" {
		version, _ = s.Control.Version(ctx) // On failure the release stays unknown.
	}
	release, _ := gres.ParseRelease(version)
	return release
}

// releaseIn reads the release from slurmd's own file, because running `slurmd -V` costs a third of a whole detection.
// It is "" for a wrapper script, and unless the file holds exactly one version.
func releaseIn(program string) gres.Release {
	const maxBytes = 1 << 20
	if info, err := os.Stat(program); err != nil || !info.Mode().IsRegular() || info.Size() > maxBytes {
		return ""
	}
	data, _ := os.ReadFile(program) // On failure the release stays unknown.
	if !bytes.Contains(data, []byte("\x00slurmd version %s started\x00")) {
		return ""
	}
	// The version is a C string such as 24.11.5. Looking only at each dot is many times faster than a regexp.
	var found []gres.Release
	for dot := len("\x0024"); dot+len(".11.") < len(data); dot++ {
		skip := bytes.IndexByte(data[dot:len(data)-len(".11.")], '.')
		if skip < 0 {
			break
		}
		dot += skip
		if data[dot-3] != 0 || data[dot+3] != '.' {
			continue
		}
		if text := string(data[dot-2 : dot+3]); strings.Trim(text, "0123456789") == "." {
			found = append(found, gres.Release(text))
		}
	}
	if len(found) != 1 {
		return ""
	}
	return found[0]
}

// fetchFiles has slurmd bring its cache of the controller's files up to date, and reports whether it did.
// The controller gives gres.conf to nobody else.
//
// slurmd -G fetches first and then looks up its node. Under a name that no node has it stops there,
// before it reads gres.conf or loads a GPU library, either of which could hang.
func (s Source) fetchFiles(ctx context.Context, spoolDir string) bool {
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
