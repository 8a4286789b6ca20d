package patch

import (
	"strings"
	"testing"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/slurm/conftext"
)

func TestFirstDifference(t *testing.T) {
	parse := func(text string) (lines []conftext.Line) {
		for i, line := range strings.Split(text, "|") {
			lines = append(lines, conftext.Parse(gres.Position{Line: i + 1}, line))
		}
		return lines
	}
	for after, want := range map[string]int{
		"A=1|B=2": 0, "A=1|GresTypes=gpu|B=2": 0, "A=1|B=3": 2, "A=1": 2, "A=1|B=2|C=3": 3, "A=1 Include x|B=2": 2,
		"A=1|Prolog=ours|B=2|PrologFlags=Alloc": 0, "A=1|Prolog=other|B=2": 2,
	} {
		at, differs := firstDifference(parse("A=1|B=2"), parse(after), []string{"Prolog=ours", "PrologFlags=Alloc"})
		if at.Line != want || differs != (want > 0) {
			t.Errorf("%q: got line %d, want %d", after, at.Line, want)
		}
	}
}
