package main

import (
	"errors"
	"testing"

	"github.com/gresgen/gresgen/internal/job/child"
)

func TestExecHasAShellsExitCodes(t *testing.T) {
	dir := t.TempDir()
	for command, want := range map[string]int{
		"gresgen-has-no-such-command": exitNotFound, dir + "/nothing": exitNotFound, dir: exitCannotRun,
		write(t, dir, "data", ""): exitCannotRun,
	} {
		var exit exitError
		if err := startProgram([]string{command}, child.Exec); !errors.As(err, &exit) || exit.code != want {
			t.Errorf("%s: got %v, code %d; want %d", command, err, exit.code, want)
		}
	}
	gresgen("", "exec").expect(t, exitUsage, "name a command")
}
