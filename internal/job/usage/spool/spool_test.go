package spool

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/gresgen/gresgen/internal/job/usage"
	"github.com/gresgen/gresgen/internal/job/usage/archive"
	"github.com/gresgen/gresgen/tests/sim"
)

func record(id int) usage.Record {
	return usage.Record{Node: "c1", Opened: time.Unix(int64(id), 0), Job: usage.Job{ID: fmt.Sprint(id)}}
}

func TestTheOldestAreDroppedAndCounted(t *testing.T) {
	dir := t.TempDir()
	s := Spool{Dir: dir + "/disk", Spare: dir + "/memory"}
	err := errors.Join(s.Put(record(9)), s.Put(record(10)), s.Put(record(10)), s.Put(record(11)), s.Trim(2))
	oldest, readErr := s.List(Waiting)[0].Read()
	if err != nil || readErr != nil || oldest.ID != "10" || len(s.List(Waiting)) != 2 || s.Dropped() != 1 {
		t.Errorf("%v, %v: %q wait, and %d were dropped", err, readErr, s.List(Waiting), s.Dropped())
	}
}

func TestABrokenDiskLosesNoRecord(t *testing.T) {
	s := Spool{Dir: "/dev/null/disk", Spare: t.TempDir()}
	if err := s.Put(record(9)); err != nil || !s.Has(record(9)) {
		t.Error(err)
	}
}

// Each step mounts or unmounts the share, or changes it, and then the node tries to store.
func TestAnEmptyMountPointIsNoFolderOfRecords(t *testing.T) {
	for name, c := range map[string]struct{ steps, want string }{
		"an outage":                           {"mount unmount mount", "stores waits stores"},
		"an outage of the first node":         {"mount-empty unmount mount", "stores waits stores"},
		"a boot without the share":            {"fstab mount", "waits stores"},
		"the same, and no fstab knows of it":  {"unmount mount unmount", "stores resends waits"},
		"the same, and the share is new too":  {"unmount wipe mount", "stores stores resends"},
		"the folder is wiped, and then named": {"mount wipe touch", "stores waits stores"},
	} {
		tree := sim.Build(t, sim.Fixtures["cpu-only"]())
		s, dir := Spool{Dir: tree.Root + "/state/unsent", Spare: tree.Root + "/run/unsent"}, archive.Dir(tree.Root+"/mnt")
		tree.Put("/share/.gresgen-usage", `{"id":"share"}`)
		tree.Mkdir("/mnt")
		share := "/share"
		move := func(from, to string) {
			if err := os.Rename(tree.Root+from, tree.Root+to); err != nil {
				t.Fatal(err)
			}
		}
		var got []string
		for i, step := range strings.Fields(c.steps) {
			switch step {
			case "mount-empty":
				tree.Remove("/share/.gresgen-usage")
				fallthrough
			case "mount":
				move("/mnt", "/below")
				move("/share", "/mnt")
				tree.Put("/proc/self/mountinfo", "1 2 0:3 / "+string(dir)+" rw")
				share = "/mnt"
			case "unmount":
				if share == "/mnt" {
					move("/mnt", "/share")
					move("/below", "/mnt")
				}
				tree.Put("/proc/self/mountinfo", "")
				share = "/share"
			case "fstab":
				tree.Put("/etc/fstab", "# a comment\nserver:/ "+string(dir)+"/ nfs")
			case "wipe":
				tree.Remove(share + "/.gresgen-usage")
			case "touch":
				tree.Put(share+"/.gresgen-usage", "")
			}
			destination := s.Destination(dir)
			store, err := s.Open(&destination, tree.Root)
			switch {
			case err != nil:
				got = append(got, "waits")
				continue
			case len(s.List(Waiting)) > 0:
				got = append(got, "resends")
			default:
				got = append(got, "stores")
			}
			store.Close()
			_ = s.Put(record(i))
			for _, f := range s.List(Waiting) {
				if !destination.WasEmpty || f.Move(Sent) != nil {
					_ = f.Remove()
				}
			}
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%s: %q, want %s", name, got, c.want)
		}
	}
}
