package snapshot_test

import (
	"errors"
	"reflect"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/gresgen/gresgen/internal/hardware/detect"
	"github.com/gresgen/gresgen/internal/hardware/snapshot"
	"github.com/gresgen/gresgen/internal/hardware/sysfs"
	"github.com/gresgen/gresgen/tests/sim"
)

const head = "gresgen-snapshot 1\nnode c1\n"

func TestReplayFindsTheSameNodeWithoutItsIdentifiers(t *testing.T) {
	n := sim.Fixtures["paired-cards"]()
	n.Other = append(n.Other, sim.Function{PCI: "0000:fe:00.0", Class: 0x020000, Ethernet: "enx0c42a1b2c3d4"})
	tree := sim.Build(t, n)
	tree.Put(sim.Port("mlx5_0", "gids/0"), "fe80:0000:0000:0000:aaaa:bbbb:cccc:dddd")
	options := detect.Options{Source: detect.Kernel}
	s, live, err := snapshot.Capture(t.Context(), tree.Machine(), options)
	if err != nil {
		t.Fatal(err)
	}
	s.Name = "c1"
	sim.Match(t, s.String(), "fe80:0000:0000:0000\n", "!aaaa", "!0c42a1b2c3d4", "!MemFree", "!SERIAL")
	parsed, err := snapshot.Parse("s", s.String())
	if err != nil {
		t.Fatal(err)
	}
	if replayed, err := detect.Run(t.Context(), parsed.Machine(), options); err != nil || !reflect.DeepEqual(replayed.Node, live.Node) {
		t.Errorf("got %+v, %v; want %+v", replayed.Node, err, live.Node)
	}
}

func TestOddPathsTextsAndErrorsSurvive(t *testing.T) {
	const text = head + "slurm\n| {}\nfile \"/a b\"\n! \"\\x1b[2J\"\n| plain\ndevice /dev/x EPERM\nfile \"/y z\" ETIMEDOUT\nend\n"
	s, err := snapshot.Parse("s", text)
	if err != nil {
		t.Fatal(err)
	}
	if got := s.String(); got != text {
		t.Errorf("got:\n%s\nwant:\n%s", got, text)
	}
	for _, c := range []struct {
		kind       sysfs.Kind
		path, want string
		err        error
	}{
		{sysfs.File, "/a b", "\x1b[2J\nplain\n", nil},
		{sysfs.Dir, "/a b", "", unix.ENOENT},
		{sysfs.Device, "/dev/x", "", unix.EPERM},
		{sysfs.File, "/y z", "", unix.ETIMEDOUT},
	} {
		if got, err := s.Read(c.kind, c.path); got != c.want || !errors.Is(err, c.err) {
			t.Errorf("%+v: got %q, %v", c, got, err)
		}
	}
}

func TestParseNamesTheBadLine(t *testing.T) {
	for text, want := range map[string]string{
		"# only a comment":                                    "s: empty",
		"gresgen-snapshot 1\nend":                             "s:1: the snapshot has no node line",
		head + "file /a\n| x":                                 "s:4: the snapshot is cut off",
		head + "end\nfile /a":                                 "s:4: text after",
		head + "file /a EWHAT\nend":                           `s:3: "EWHAT" is not an errno name`,
		head + "file /a\n! \"x\nend":                          "s:4: badly quoted",
		head + "slurm\n| {\"slurm_release\":\n| \"x\"}\nend":  `s:3: "x" is not a Slurm release`,
		head + "library nvml\n| [{\"status\": \"a b\"}]\nend": "s:3: the library entry",
	} {
		if _, err := snapshot.Parse("s", text); err == nil {
			t.Errorf("%q parses", text)
		} else {
			sim.Match(t, err.Error(), want)
		}
	}
}
