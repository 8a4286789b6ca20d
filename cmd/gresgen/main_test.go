package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/gresgen/gresgen/internal/hardware/detect"
	"github.com/gresgen/gresgen/internal/hardware/snapshot"
	"github.com/gresgen/gresgen/tests/sim"
)

type result struct {
	out, err string
	code     int
}

func (r result) String() string { return fmt.Sprintf("%s%sexit %d\n", r.out, r.err, r.code) }

// gresgen runs the program in this process, without this machine's settings.
func gresgen(stdin string, args ...string) result {
	var out, stderr strings.Builder
	code := run(context.Background(), append([]string{"--config", os.DevNull}, args...), strings.NewReader(stdin), &out, &stderr)
	return result{out.String(), stderr.String(), code}
}

func (r result) expect(t *testing.T, code int, words ...string) result {
	t.Helper()
	for _, word := range words {
		if !strings.Contains(r.out+r.err, word) {
			t.Errorf("no %q in:\n%s", word, r)
		}
	}
	if r.code != code {
		t.Errorf("want exit %d, got:\n%s", code, r)
	}
	return r
}

func write(t *testing.T, dir, name, content string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
		t.Fatal(err)
	}
	return path
}

func capture(t *testing.T, n sim.Node) string {
	t.Helper()
	s, _, err := snapshot.Capture(t.Context(), sim.Build(t, n).Machine(), detect.Options{Source: detect.Kernel})
	if err != nil {
		t.Fatal(err)
	}
	s.Name, s.Slurm.Release = "c1", "23.11"
	return s.String()
}

// snapshotOf returns the path of a fixture's snapshot.
func snapshotOf(t *testing.T, fixture string) string {
	t.Helper()
	return write(t, t.TempDir(), "c1.snapshot", capture(t, sim.Fixtures[fixture]()))
}

// golden compares text with a file, or with UPDATE_GOLDEN set, writes the file.
func golden(t *testing.T, path, got string) {
	t.Helper()
	if os.Getenv("UPDATE_GOLDEN") != "" {
		write(t, "", path, got)
	}
	if diff := cmp.Diff(contentOf(t, path), got); diff != "" {
		t.Errorf("%s (-want +got; `make golden` updates it):\n%s", path, diff)
	}
}

func TestGolden(t *testing.T) {
	for fixture := range sim.Fixtures {
		t.Run(fixture, func(t *testing.T) {
			t.Parallel()
			from := snapshotOf(t, fixture)
			commands := []string{"detect", "topo", "bind", "doctor", "detect --format nfd"}
			if fixture == "mi300x-cpx" {
				commands = append(commands, "detect --format gres")
			}
			var all strings.Builder
			for _, command := range commands {
				fmt.Fprintf(&all, "$ gresgen %s\n%s\n", command, gresgen("", append(strings.Fields(command), "--from", from)...))
			}
			golden(t, "testdata/golden/"+fixture+".txt", all.String())
		})
	}
}

func TestBundledSample(t *testing.T) {
	const sample = "../../examples/mi250x.snapshot"
	golden(t, sample, capture(t, sim.Fixtures["mi250x"]()))
	golden(t, "../../docs/mi250x.svg", gresgen("", "topo", "--format", "svg", "--from", sample).out)
	golden(t, "testdata/golden/mi250x.json", gresgen("", "detect", "--format", "json", "--from", sample).out)
}

func TestOneCauseGivesOneFinding(t *testing.T) {
	n := sim.Fixtures["cpu-only"]()
	for i := range 8 {
		n.Other = append(n.Other, sim.Function{PCI: sim.Address(i), Vendor: 0x1002, Device: 0x740f, Class: 0x038000})
	}
	conf := write(t, t.TempDir(), "slurm.conf", "GresTypes=gpu\nNodeName=c1 Gres=gpu:mi300x:8")
	for from, want := range map[string][]string{
		write(t, t.TempDir(), "s", capture(t, n)): {"[no-driver]", "FAIL  GPUs"},
		snapshotOf(t, "mi300x-cpx"):               {"[type-mismatch]", "gpu:mi300x_cpx:63"},
	} {
		report := gresgen("", "doctor", "--from", from, "--slurm-conf", conf).out
		for _, text := range want {
			if count := strings.Count(report, text); count != 1 && !strings.HasPrefix(text, "gpu:") || count == 0 {
				t.Errorf("%q stands %d times in:\n%s", text, count, report)
			}
		}
	}
}
