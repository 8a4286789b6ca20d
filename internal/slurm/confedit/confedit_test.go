package confedit

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/slurm/conftext"
)

// open returns a file with some text under edit, and the place of its first line.
func open(t *testing.T, text string) (*Files, gres.Position) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "f")
	var source conftext.Source
	var files Files
	if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
	if err := source.Read(path); err != nil {
		t.Fatal(err)
	}
	if err := files.Open(path, source.Lines); err != nil {
		t.Fatal(err)
	}
	return &files, gres.Position{File: path, Line: 1}
}

func TestEdits(t *testing.T) {
	edits := map[string]func(*Files, gres.Position){
		"set":    func(f *Files, at gres.Position) { f.Set(at, []string{"A=new", "C=3"}) },
		"split":  func(f *Files, at gres.Position) { f.Set(at, []string{"A=x"}, []string{"A=y"}) },
		"prefix": func(f *Files, at gres.Position) { f.Prefix(at, "N=1") },
		"remove": (*Files).Remove,
		"before": func(f *Files, at gres.Position) { f.InsertBefore(at, "N=1") },
		"after":  func(f *Files, at gres.Position) { f.InsertAfter(at, "N=1") },
		"append": func(f *Files, at gres.Position) { f.Append(at.File, "N=1", "M=2") },
	}
	for _, c := range []struct{ edit, text, want string }{
		{"set", "a = \"old\"\tB=2  # why\nA=1\n", "a = \"new\"\tB=2 C=3  # why\nA=1\n"},
		{"set", "A=\"\" \\\r\n B=x\\#y", "A=\"new\" \\\r\n B=x\\#y C=3\r\n"},
		{"split", "A=1 \\", "A=x \\\n\nA=y \\\n\n"},
		{"prefix", "\ufeff  A=1\n", "  N=1 A=1\n"},
		{"remove", "A=1 \\ # one\n B=2 # two\nC=3", "# one\n# two\nC=3"},
		{"before", "\ufeffA=1", "N=1\nA=1"},
		{"after", "A=1 \\\n B=2\nC=3", "A=1 \\\n B=2\nN=1\nC=3"},
		{"after", "A=1 \\\n", "A=1 \\\n\nN=1\n"},
		{"append", "A=1\r\nB=2", "A=1\r\nB=2\r\nN=1\r\nM=2\r\n"},
		{"append", "", "N=1\nM=2\n"},
	} {
		files, at := open(t, c.text)
		edits[c.edit](files, at)
		if got := files.Texts()[at.File]; got != c.want {
			t.Errorf("%s in %q gives %q, want %q", c.edit, c.text, got, c.want)
		}
	}
}

func TestDiff(t *testing.T) {
	const head, three = "--- a/f\n+++ b/f\n", " #\n #\n #\n"
	between := func(comments int) string { return "A=1\n" + strings.Repeat("#\n", comments) + "B=2" }
	const first, last = "-A=1\n", "-B=2\n\\ No newline at end of file\n+B=2\n+C=3\n"
	for comments, want := range map[int]string{
		0: head + "@@ -1,2 +1,2 @@\n" + first + last,
		6: head + "@@ -1,8 +1,8 @@\n" + first + three + three + last,
		8: head + "@@ -1,4 +1,3 @@\n" + first + three + "@@ -7,4 +6,5 @@\n" + three + last,
	} {
		files, at := open(t, between(comments))
		if diff, _, err := files.Diff(filepath.Dir(at.File)); diff != "" || err != nil {
			t.Errorf("without an edit: %q, %v", diff, err)
		}
		files.Remove(at)
		files.Append(at.File, "C=3")
		if diff, outside, err := files.Diff(filepath.Dir(at.File)); diff != want || outside != nil || err != nil {
			t.Errorf("with %d lines between the edits: %q, %v\n%s\nwant\n%s", comments, outside, err, diff, want)
		}
	}
}
