package signal

import (
	"testing"

	"github.com/gresgen/gresgen/internal/codes"
)

// A fault that no signal claims would keep its node drained until `accept`.
func TestEachFaultHasOneSignal(t *testing.T) {
	owners := map[string]int{}
	for _, s := range all() {
		for code := range s.Faults() {
			owners[code]++
		}
	}
	for code, facts := range codes.Table {
		want := 0
		if facts.Class == codes.Fault || facts.Class == codes.Failure || facts.Class == codes.Optional {
			want = 1
		}
		if owners[code] != want {
			t.Errorf("%s is of class %s, and %d signals claim it", code, facts.Class, owners[code])
		}
	}
}
