package tests

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/ranges"
	"github.com/gresgen/gresgen/tests/sim"
)

// seeds returns those of the quick set, or the range that a variable names, as in SITES=0-999.
func seeds(t *testing.T, variable, quick string) []int {
	list, err := ranges.Parse(cmp.Or(os.Getenv(variable), quick))
	if err != nil {
		t.Fatal(err)
	}
	return list
}

func TestGeneratedSites(t *testing.T) {
	t.Parallel()
	for _, seed := range seeds(t, "SITES", "0-59,231") { // 231 has typed shards on GPUs without a type.
		t.Run(strconv.Itoa(seed), func(t *testing.T) {
			t.Parallel()
			s := generate(uint64(seed))
			t.Log(s)
			h := s.start(t)
			if s.hooked {
				h.Run(words("gresgen apply --wait 0")...)
			}
			outcome, why := h.Verdict()
			complain := func(problem string) {
				t.Errorf("%s\n%s-- Slurm: %s: %s", problem, h.Get(fragment), outcome, why)
			}
			t.Log("outcome:", outcome)
			h.Put(settings, noController+"source = kernel") // check refuses to run on a wrong setting.
			if problem := checkAgrees(t, h, outcome); problem != "" {
				complain(problem)
			}
			if problem := hookDoesNoHarm(h, s, outcome); problem != "" {
				complain(problem)
			}
		})
	}
}

// checkAgrees demands that check fails where Slurm does, and predicts no failure that does not happen.
func checkAgrees(t *testing.T, h *sim.Host, outcome sim.Outcome) (problem string) {
	code, findings := findingsOf(t, h, "check")
	if outcome != sim.Idle && code != 1 {
		return fmt.Sprint("check exits ", code, findings)
	}
	for _, f := range findings {
		// A daemon that dies never gets as far as the next thing that would go wrong.
		overtaken := f.Effect != gres.SlurmdDies && (outcome == sim.SlurmdDies || outcome == sim.ControllerDies)
		if f.Effect != "" && string(f.Effect) != string(outcome) && !overtaken {
			return "check is wrong: " + f.String()
		}
	}
	return ""
}

// hookDoesNoHarm demands an idle node where one can be had, and never a worse outcome than that of an empty fragment.
func hookDoesNoHarm(h *sim.Host, s *site, outcome sim.Outcome) (problem string) {
	if !s.hooked || outcome == sim.Idle {
		return ""
	}
	// The site's own lines are beyond the hook's help if they name a lost GPU, or suit another declaration.
	ownLines := slices.Contains(s.mistakes, "own lines") ||
		slices.ContainsFunc(s.lines, func(line string) bool { return strings.Contains(line, "File=/dev/") }) && len(s.mistakes) > 0
	if !s.hopeless && !ownLines {
		return "the node could have been idle"
	}
	written := h.Get(fragment)
	defer h.Put(fragment, written)
	h.Put(fragment, "")
	bare, _ := h.Verdict()
	if outcome == sim.SlurmdDies && bare != sim.SlurmdDies || !s.hopeless && bare == sim.Idle {
		return fmt.Sprint("with an empty fragment: ", bare)
	}
	return ""
}
