package rsmi_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/gresgen/gresgen/rsmi"
)

// The calls themselves are tested against three real releases in ../tests.
func TestOpenTellsMissingFromBroken(t *testing.T) {
	if _, err := rsmi.Open(t.TempDir()); !errors.Is(err, rsmi.ErrNotFound) || !strings.Contains(err.Error(), "librocm_smi64.so*") {
		t.Errorf("an empty folder: %v", err)
	}
	if _, err := rsmi.Open("rsmi.go"); err == nil || errors.Is(err, rsmi.ErrNotFound) {
		t.Errorf("a file that is no library: %v", err)
	}
}
