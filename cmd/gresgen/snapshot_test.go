package main

import (
	"encoding/xml"
	"errors"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/hardware/snapshot"
	"github.com/gresgen/gresgen/tests/sim"
)

func contentOf(t testing.TB, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

// The files in testdata/v1 are as version 1 wrote them, and are never regenerated.
func TestVersion1SnapshotsOpenWhole(t *testing.T) {
	for name, says := range map[string]string{
		"amd":    "Type=MI300X File=/dev/dri/renderD144 Cores=8-15",
		"nvidia": "Type=a100_1g.5gb MultipleFiles=",
	} {
		path := "testdata/v1/" + name + ".snapshot"
		gresgen("", "detect", "--from", path).expect(t, 0, says, "(ok)")
		if again := gresgen("", "snapshot", "--from", path).out; again != contentOf(t, path) {
			t.Errorf("%s loses something on the way through:\n%s", path, again)
		}
	}
}

func TestSnapshotsAsPeopleSaveThem(t *testing.T) {
	clean := contentOf(t, "testdata/v1/nvidia.snapshot")
	replay := func(content string) result {
		return gresgen("", "detect", "--format", "json", "--from", write(t, t.TempDir(), "s", content))
	}
	want := replay(clean).expect(t, 0)
	for name, content := range map[string]string{
		"CRLF and BOM": "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"), "indented": strings.ReplaceAll(clean, "\n", " \n\n    "),
		"tabs as spaces": strings.ReplaceAll(clean, "\t", "    "), "a comment": "# узел 7\n" + strings.TrimSpace(clean),
	} {
		if got := replay(content); got != want {
			t.Errorf("%s:\n%s", name, got)
		}
	}
	for content, says := range map[string]string{
		strings.Split(clean, "\nfile ")[0]:                    "cut off",
		strings.Replace(clean, "snapshot 1", "snapshot 2", 1): "s:1: the snapshot has version",
		strings.Replace(clean, "node c1", "nod c1", 1):        `s:2: "nod c1" is not a valid snapshot entry`,
		strings.Replace(clean, `"ok"`, `ok`, 1):               "invalid character",
		"{}":                                                  "not a snapshot",
	} {
		replay(content).expect(t, exitUsage, says)
	}
	gresgen("", "detect", "--from", "/dev/zero").expect(t, exitUsage, "limit of 32 MiB")
}

const labelPart = `[A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?`

var label = regexp.MustCompile(`^feature\.node\.kubernetes\.io/` + labelPart + "=" + labelPart + `\n$`)

// staysText demands that every output is well formed, whatever the hardware said.
func staysText(t *testing.T, path string) {
	t.Helper()
	r := gresgen("", "detect", "--format", "json", "--from", path)
	if r.code != 0 {
		return
	}
	if _, err := gres.Decode([]byte(r.out)); err != nil {
		t.Errorf("our own JSON is refused: %v", err)
	}
	for _, command := range []string{"detect", "topo", "doctor"} {
		if r := gresgen("", command, "--from", path); strings.Contains(r.String(), "\x1b") {
			t.Errorf("%s passes on an escape: %q", command, r)
		}
	}
	for line := range strings.Lines(gresgen("", "detect", "--format", "nfd", "--from", path).out) {
		if !label.MatchString(line) {
			t.Errorf("%q is no label", line)
		}
	}
	for decoder := xml.NewDecoder(strings.NewReader(gresgen("", "topo", "--format", "svg", "--from", path).out)); ; {
		token, err := decoder.Token()
		if errors.Is(err, io.EOF) {
			break
		}
		allowed := []string{"svg", "style", "rect", "text", "path"}
		if start, ok := token.(xml.StartElement); err != nil || ok && !slices.Contains(allowed, start.Name.Local) {
			t.Fatalf("in the SVG: %v, %v", token, err)
		}
	}
}

func TestHardwareTextStaysText(t *testing.T) {
	for _, fixture := range []string{"unknown-card", "cpu-only", "a100-mig", "mi300x-cpx"} {
		n := sim.Fixtures[fixture]()
		n.AMDVersion = "6.1 <b>\x1b[0m=" + strings.Repeat("9.", 50)
		n.Other = append(n.Other, sim.Function{PCI: "0000:fe:00.0", Vendor: 1, Class: 0x020700, Driver: "x", InfiniBand: "<b>&\x1b\""})
		path := write(t, t.TempDir(), "s", capture(t, n))
		gresgen("", "detect", "--from", path).expect(t, 0)
		staysText(t, path)
	}
}

func FuzzSnapshot(f *testing.F) {
	f.Add(contentOf(f, "testdata/v1/amd.snapshot"))
	f.Add(contentOf(f, "testdata/v1/nvidia.snapshot"))
	f.Fuzz(func(t *testing.T, content string) {
		s, err := snapshot.Parse("s", content)
		if err != nil {
			return
		}
		if again, err := snapshot.Parse("s", s.String()); err != nil || again.Name != s.Name {
			t.Fatalf("what we wrote does not parse: %v", err)
		}
		staysText(t, write(t, t.TempDir(), "s", content))
	})
}
