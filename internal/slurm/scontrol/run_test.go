package scontrol

import (
	"strings"
	"testing"
	"time"
)

// On a busy node, gresgen may get to read the answer long after scontrol has ended.
func TestAnAnswerThatIsReadLate(t *testing.T) {
	lines := 0
	err := Client{Program: "seq", Timeout: time.Minute}.run(t.Context(), func(string) {
		if lines == 0 {
			time.Sleep(300 * time.Millisecond)
		}
		lines++
	}, "10000")
	if err != nil || lines != 10000 {
		t.Errorf("%d lines, and %v", lines, err)
	}
}

func TestFailures(t *testing.T) {
	for name, c := range map[string]struct {
		script  string
		timeout time.Duration
		want    string
	}{
		"a complaint":        {"echo Invalid user id >&2; exit 1", time.Minute, "Invalid user id (exit status 1)"},
		"a line without end": {"cat /dev/zero", time.Minute, "token too long"},
		"a wrapper's child that never ends": {"while echo; do sleep 0.1; done & wait", 200 * time.Millisecond,
			"no answer from the controller in time"},
	} {
		err := Client{Program: "sh", Timeout: c.timeout}.run(t.Context(), func(string) {}, "-c", c.script)
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", name, err, c.want)
		}
	}
}
