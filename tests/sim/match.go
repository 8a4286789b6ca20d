package sim

import (
	"strings"
	"testing"
)

// Match demands that got contains each of wants or, for one that starts with !, that it does not.
func Match(t testing.TB, got string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if text, absent := strings.CutPrefix(want, "!"); strings.Contains(got, text) == absent {
			t.Errorf("want %q in:\n%s", want, got)
		}
	}
}
