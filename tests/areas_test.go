package tests

import (
	"slices"
	"strings"
	"testing"
)

// areas gives each part of the source its level. It may import its own area, and those of a lower level.
var areas = map[string]int{
	"words": 0, "hardware": 1, "slurm": 2, "node": 3, "health": 4, "job": 4, "cluster": 4, "config": 5, "agent": 6, "cmd": 7, "tests": 8,
}

// areaOf takes a path within the module.
func areaOf(path string) string {
	top, _, _ := strings.Cut(strings.TrimPrefix(path, "internal/"), "/")
	switch {
	case slices.Contains([]string{"codes", "fileio", "ranges", "vendors", "wording", "gres"}, top):
		return "words"
	case top == "rsmi":
		return "hardware"
	case top == "slurmconf":
		return "slurm"
	}
	return top
}

func TestImportsFollowTheAreas(t *testing.T) {
	const module = "github.com/gresgen/gresgen/"
	checked := 0
	for line := range strings.Lines(run(t, repo, "go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./...")) {
		paths := slices.DeleteFunc(words(line), func(path string) bool { return !strings.HasPrefix(path, module) })
		if len(paths) == 0 { // a line about a download
			continue
		}
		own := areaOf(strings.TrimPrefix(paths[0], module))
		if _, known := areas[own]; !known {
			t.Errorf("%s is in no area; see docs/architecture.md", paths[0])
		}
		for _, path := range paths[1:] {
			checked++
			if other := areaOf(strings.TrimPrefix(path, module)); other != own && areas[other] >= areas[own] {
				t.Errorf("%s imports %s, but the area %s may not use %s", paths[0], path, own, other)
			}
		}
	}
	if checked == 0 {
		t.Error("found no import")
	}
}
