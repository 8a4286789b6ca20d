package site

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gresgen/gresgen/gres"
)

func TestUseOfAScript(t *testing.T) {
	dir := t.TempDir()
	put := func(name, text string, mode os.FileMode) {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(strings.ReplaceAll(text, "DIR", dir)), mode); err != nil {
			t.Fatal(err)
		}
	}
	for name, text := range map[string]string{
		"gresgen/prolog": "gresgen prolog", "copy": "report=$(timeout 30 gresgen prolog 2>&1)", "flags": "gresgen --config /a prolog",
		"own": "# gresgen prolog\ngresgen epilog # DIR/gresgen/prolog\nDIR/own", "calls": "  DIR/gresgen/prolog || exit",
		"calls-copy": ". DIR/copy", "calls-none": "DIR/no/gresgen/prolog", "parts": "run-parts DIR/p.d", "p.d/a": "", "p.d/b": "DIR/copy",
		"broken/a": "", "libexec/gresgen/prolog": "", "hidden/.old": "gresgen prolog", "with-gresgen/prolog": "true",
		"other-parts": "run-parts /etc/gresgen/prolog.d",
	} {
		put(name, text, 0o755)
	}
	put("plain/gresgen/prolog", "", 0o644)
	if err := os.Symlink("/no/gresgen/prolog", dir+"/broken/00"); err != nil {
		t.Fatal(err)
	}
	const two = "Prolog=DIR/gresgen/prolog\nprolog=DIR/own"
	for _, c := range []struct {
		conf    string
		release gres.Release
		want    string
	}{
		{"", "", "unused"}, {"Prolog=DIR/own", "", "unused"}, {"Prolog=DIR/none", "", "unused"}, {"Epilog=DIR/copy", "", "unused"},
		{"Prolog=DIR/gresgen/prolog", "", "runs"}, {"Prolog=DIR/copy", "", "runs"}, {"Prolog=flags", "", "runs"},
		{"Prolog=DIR/calls", "", "runs"}, {"Prolog=DIR/calls-copy", "", "runs"}, {"Prolog=DIR/parts", "", "runs"},
		{"Prolog=DIR/p.d/*", "", "runs"}, {two, "24.05", "runs"}, {two, "23.11", "unused"},
		{"Prolog=DIR/libexec/gresgen/prolog", "", "runs"}, {"Prolog=DIR/with-gresgen/prolog", "", "unused"},
		{"Prolog=DIR/hidden/*", "", "unused"}, {"Prolog=DIR/other-parts", "", "unused"},
		{"Prolog=/no/gresgen/prolog", "", "missing"}, {"Prolog=DIR/plain/gresgen/prolog", "", "missing"},
		{"Prolog=DIR/calls-none", "", "missing"}, {"Prolog=DIR/broken/*", "", "missing"},
		{"Prolog=DIR/copy\nProlog=/no/gresgen/prolog", "26.05", "missing"},
	} {
		put("slurm.conf", c.conf, 0o644)
		conf, err := ReadSettings(dir + "/slurm.conf")
		use, got := conf.Use(Prolog, c.release), "unused"
		if use.Runs() {
			got = "runs"
		} else if use.IsNamed() {
			got = "missing"
		}
		if err != nil || got != c.want {
			t.Errorf("%q on %q: %s (%+v, %v), want %s", c.conf, c.release, got, use, err, c.want)
		}
	}
}
