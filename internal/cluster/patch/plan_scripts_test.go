package patch

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/cluster/fleet"
	"github.com/gresgen/gresgen/internal/cluster/merge"
)

func put(t *testing.T, path, text string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o755); err != nil {
		t.Fatal(err)
	}
}

func TestFindScripts(t *testing.T) {
	dir := t.TempDir()
	for _, script := range []string{"a/prolog", "a/epilog", "b/prolog", "b/epilog", "half/prolog", "c d/prolog", "c d/epilog"} {
		put(t, filepath.Join(dir, filepath.Dir(script), "libexec/gresgen", filepath.Base(script)), "")
	}
	for _, c := range []struct{ prefix, other, want, fails string }{
		{"a", "b", dir + "/a/libexec/gresgen", ""},
		{"go", "b", dir + "/b/libexec/gresgen", ""},
		{"half", "none", "", "found no prolog and epilog"},
		{"c d", "b", "", "cannot stand in slurm.conf"},
	} {
		got, err := FindScripts(filepath.Join(dir, c.prefix, "bin/gresgen"), filepath.Join(dir, c.other))
		if got != c.want || (err != nil) != (c.fails != "") || err != nil && !strings.Contains(err.Error(), c.fails) {
			t.Errorf("below %s: got %q, %v", c.prefix, got, err)
		}
	}
}

// withScripts returns a slurm.conf after the patch, and the notes. releases has that of the setting, and then each node's.
func withScripts(t *testing.T, dir, slurmConf string, releases []gres.Release) (patched, said string) {
	t.Helper()
	put(t, dir+"/slurm.conf", slurmConf)
	site, err := fleet.Open(dir+"/slurm.conf", "", dir+"/fragment", gres.Policy{SlurmRelease: releases[0]})
	if err != nil {
		t.Fatal(err)
	}
	today, err := readVersion(site, nil)
	if err != nil {
		t.Fatal(err)
	}
	var members []*merge.Member
	for _, release := range releases[1:] {
		members = append(members, &merge.Member{Release: release})
	}
	var n notes
	scripts := planScripts(today, members, dir+"/libexec/gresgen", &n)
	files, err := edit(today, nil, nil, scripts, &n)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := verify(t.Context(), today, files.Texts(), nil, nil, scripts, &n); err != nil {
		t.Error(err)
	}
	for _, f := range n.Findings() {
		said += f.Message + "; " + f.Remedy + "\n"
	}
	return files.Texts()[dir+"/slurm.conf"], said
}

func TestScripts(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{
		"libexec/gresgen/prolog": "", "libexec/gresgen/epilog": "", "own": "# gresgen prolog\nrun-parts /etc/gresgen/prolog.d\n",
		"calls": "true\n  /usr/libexec/gresgen/prolog || exit\n", "d/a.sh": "", "d/.old": "gresgen prolog",
		"e/a": "", "e/b": "gresgen prolog", "parts": "run-parts " + dir + "/p.d", "p.d/a": "gresgen --config /a prolog",
	} {
		put(t, dir+"/"+name, text)
	}
	spell := strings.NewReplacer("PROLOG", "Prolog="+dir+"/libexec/gresgen/prolog", "EPILOG", "Epilog="+dir+"/libexec/gresgen/epilog",
		"OURS", dir+"/libexec/gresgen/prolog", "DIR", dir)
	const rest = "EPILOG\nPrologFlags=Alloc\n"
	before, from := []gres.Release{"", "23.11"}, []gres.Release{"", "24.05"}
	for name, c := range map[string]struct {
		releases []gres.Release
		// A wanted slurm.conf of "" stays as it is.
		conf, want, says string
	}{
		"none":              {before, "A=1\nNodeName=c1\n", "A=1\nPROLOG\n" + rest + "NodeName=c1\n", "those without GPUs too"},
		"all":               {from, "PROLOG\n" + rest, "", ""},
		"empty values":      {before, "Prolog=\"\"\nPrologFlags=\"\"\nEPILOG\n", "Prolog=\"OURS\"\nPrologFlags=\"Alloc\"\nEPILOG\n", ""},
		"beside the site's": {from, "Prolog=own\nprolog=DIR/d/*\n" + rest, "Prolog=own\nprolog=DIR/d/*\nPROLOG\n" + rest, "after yours"},
		"a last line":       {from, rest + "Prolog=own \\", rest + "Prolog=own \\\n\nPROLOG\n", ""},
		"unreadable":        {from, rest + "Prolog=/none\n", rest + "Prolog=/none\nPROLOG\n", "may already run"},
		"only one":          {before, "Prolog=DIR/own\n" + rest, "", "23.11 runs only one Prolog; on every node, add the line `OURS`"},
		"only one pattern":  {before, "Prolog=DIR/d/*.sh\n" + rest, "", "`ln -s OURS DIR/d/00-gresgen.sh`"},
		"an odd pattern":    {before, "Prolog=DIR/d/[ab].sh\n" + rest, "", "under a name that your pattern matches"},
		"only the last":     {before, "PROLOG\nProlog=own\n" + rest, "", "add the line"},
		"no release":        {[]gres.Release{"", ""}, "Prolog=own\n" + rest, "", "or give --slurm-release"},
		"a named release":   {[]gres.Release{"24.11", ""}, "Prolog=own\n" + rest, "Prolog=own\nPROLOG\n" + rest, ""},
		"one old node":      {[]gres.Release{"24.11", "24.11", "23.02", ""}, "Prolog=own\n" + rest, "", "Slurm 23.02 runs only one"},
		"already called":    {from, "Prolog=calls\nProlog=own\n" + rest, "", "DIR/calls already runs gresgen's"},
		"called by pattern": {before, "Prolog=DIR/e/*\n" + rest, "", "DIR/e/b already runs"},
		"called by a part":  {from, "Prolog=parts\n" + rest, "", "DIR/parts already runs"},
		"another prefix":    {from, "Prolog=/none/libexec/gresgen/prolog\n" + rest, "", "is not on this machine"},
		"other flags": {from, "PROLOG\nEPILOG\nPrologFlags=Alloc\nprologflags=Serial,DeferBatch # why\n",
			"PROLOG\nEPILOG\nPrologFlags=Alloc\nprologflags=Serial,DeferBatch,Alloc # why\n", "when they are allocated"},
		"Alloc is implied": {before, "PROLOG\nEPILOG\nPrologFlags=Serial,contain\n", "", ""},
		"a short timeout":  {before, "PROLOG\nPrologEpilogTimeout=20\n" + rest, "", "after PrologEpilogTimeout=20"},
	} {
		want := spell.Replace(cmp.Or(c.want, c.conf))
		got, said := withScripts(t, dir, spell.Replace(c.conf), c.releases)
		if got != want || !strings.Contains(said, spell.Replace(c.says)) {
			t.Errorf("%s: got\n%s\n%s\nwant\n%s\n%s", name, got, said, want, c.says)
		}
		if again, _ := withScripts(t, dir, got, c.releases); again != got {
			t.Errorf("%s: a second patch gives\n%s", name, again)
		}
	}
}
