package main

import (
	"os"
	"strings"
	"testing"
)

func TestHelpPutsEachCommandInAGroup(t *testing.T) {
	for _, cmd := range (&app{}).rootCommand().Commands() {
		if cmd.GroupID == "" {
			t.Errorf("%s is in no group", cmd.Name())
		}
	}
	gresgen("", "--help").expect(t, 0,
		"For a job's user:\n", "For a node's admin:\n  detect", "For a cluster:\n", "Called by Slurm", "5  prolog")
}

func TestHelpOfHealthNamesEachScript(t *testing.T) {
	scripts, err := os.ReadDir("../../packaging/slurm")
	if err != nil || len(scripts) == 0 {
		t.Fatal(scripts, err)
	}
	help := gresgen("", "health", "--help").out
	for _, script := range scripts {
		if !strings.Contains(help, "\n  "+script.Name()+" ") {
			t.Errorf("no line for %s in:\n%s", script.Name(), help)
		}
	}
}

func TestCheckOfAFileSaysToUseFrom(t *testing.T) {
	gresgen("", "check", "c1.snapshot").expect(t, exitUsage, "--from c1.snapshot")
}
