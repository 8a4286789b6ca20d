package conftext

import (
	"fmt"
	"testing"
)

func linesOf(t *testing.T, text string) []Line {
	t.Helper()
	s := Source{Substitutes: map[string]string{"f": text}}
	if err := s.Read("f"); err != nil {
		t.Fatal(err)
	}
	return s.Lines
}

func TestLogicalLines(t *testing.T) {
	for text, want := range map[string]string{
		"A=1 # B=2\n\nC=3":       "1:A=1|3:C=3|",
		"A=1 \\\n B=2":           "1:A=1  B=2|",
		"A=1 \\ # why\nB=2":      "1:A=1 B=2|",
		"A=1 # why \\\nB=2":      "1:A=1|2:B=2|",
		"A=1 \\\n\nB=2":          "1:A=1|3:B=2|",
		"A=1 \\":                 "1:A=1|",
		"A=x\\#y\\\\\r\nB=2\r\n": "1:A=x#y\\|2:B=2|",
	} {
		got := ""
		for _, l := range linesOf(t, text) {
			got += fmt.Sprintf("%d:%s|", l.Line, l.Text)
		}
		if got != want {
			t.Errorf("%q reads as %q, want %q", text, got, want)
		}
	}
}

func TestInheritance(t *testing.T) {
	cpus, features := []string{"cpus", "procs"}, []string{"feature", "features"}
	for _, c := range []struct {
		text  string
		names []string
		want  string
		from  int
	}{
		{"NodeName=a", cpus, "", 0},
		{"NodeName=DEFAULT CPUs=1\nNodeName=a CPUs=2", cpus, "2", 0},
		{"NodeName=default CPUs=1\nNodeName=DEFAULT Weight=5\nNodeName=a", cpus, "1", 1},
		{"NodeName=DEFAULT CPUs=1\nNodeName=DEFAULT CPUs=2\nNodeName=a\nNodeName=DEFAULT CPUs=3", cpus, "2", 2},
		{"NodeName=DEFAULT CPUs=1\nNodeName=a Procs=2", cpus, "1", 1},
		{"NodeName=DEFAULT Feature=x\nNodeName=a Features=y", features, "y", 0},
		{"NodeName=DEFAULT Features=x\nNodeName=a Features=\"\"", features, "", 0},
		{"NodeName=DEFAULT CPUs=1 junk\nPartitionName=DEFAULT CPUs=2\nNodeName=a", cpus, "", 0},
	} {
		got, from := NodeLines(linesOf(t, c.text))[0].Setting(c.names...), 0
		if got.Default != nil {
			from = got.Default.Line
		}
		if got.Value != c.want || from != c.from {
			t.Errorf("%q gives %q from line %d, want %q from line %d", c.text, got.Value, from, c.want, c.from)
		}
	}
}
