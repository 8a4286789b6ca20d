package site

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/gresgen/gresgen/gres"
)

func TestReleaseInSlurmdsFile(t *testing.T) {
	const banner = "\x00slurmd version %s started\x00"
	for content, want := range map[string]gres.Release{
		"\x7fELF\x00a.so.1\x0024.11.5" + banner:          "24.11",
		banner + "25.05.0-0rc1\x00":                      "25.05",
		banner + "24.11.5\x0010.10.0.1\x00":              "",
		banner + "x24.11.5\x00ab.cd.\x0024.":             "",
		"#!/bin/sh\nexec /opt/slurm/24.11.5/sbin/slurmd": "",
		"\x0024.11.5\x00":                                "",
	} {
		path := filepath.Join(t.TempDir(), "slurmd")
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		if got := releaseIn(path); got != want {
			t.Errorf("%q: got %q, want %q", content, got, want)
		}
	}
}
