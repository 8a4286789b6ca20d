package process

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

// tableWith returns a table whose /proc has these files.
func tableWith(t *testing.T, files map[string]string) Table {
	t.Helper()
	table := Table{Root: t.TempDir()}
	for name, content := range files {
		path := filepath.Join(table.Root, "proc", name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(content), 0o644)); err != nil {
			t.Fatal(err)
		}
	}
	return table
}

func stat(name, state string, parent, started int) string {
	return fmt.Sprintf("7 (%s) %s %d%s %d 0 0\n", name, state, parent, strings.Repeat(" 0", 17), started)
}

func TestLookup(t *testing.T) {
	for name, c := range map[string]struct {
		stat string
		want Info
	}{
		"a sleeping process":       {stat("app", "S", 1, 500), Info{ID{7, 500}, "app", 1, false}},
		"one stuck in the driver":  {stat("app", "D", 1, 500), Info{ID{7, 500}, "app", 1, false}},
		"a name that fakes fields": {stat("a) Z 9 (b", "R", 1, 500), Info{ID{7, 500}, "a) Z 9 (b", 1, false}},
		"a zombie":                 {stat: stat("app", "Z", 1, 500)},
		"a line that is cut off":   {stat: "7 (app) S 1 0"},
		"an empty file":            {},
	} {
		table := tableWith(t, map[string]string{"7/stat": c.stat})
		runs := c.want != Info{}
		if got, found := table.Lookup(7); got != c.want || found != runs {
			t.Errorf("%s: got %+v, %t; want %+v", name, got, found, c.want)
		}
		if table.Runs(ID{7, 500}) != runs || table.Runs(ID{7, 499}) || table.Runs(ID{8, 500}) {
			t.Errorf("%s: Runs disagrees with Lookup, or accepts another process", name)
		}
	}
}

func TestAncestor(t *testing.T) {
	table := tableWith(t, map[string]string{
		"self/stat": stat("app", "R", 30, 4), "30/stat": stat("sh", "S", 20, 3), "20/stat": stat("sh", "S", 1, 2),
		"1/stat": stat("init", "S", 0, 1), "40/stat": stat("orphan", "S", 39, 5),
	})
	for _, c := range []struct {
		from int
		name string
		want int
	}{{Self, "sh", 30}, {30, "sh", 20}, {Self, "init", 1}, {Self, "app", 0}, {40, "init", 0}} {
		got, found := table.Ancestor(c.from, func(p Info) bool { return p.Name == c.name })
		if got.PID != c.want || found != (c.want != 0) {
			t.Errorf("%+v: got %+v, %t", c, got, found)
		}
	}
}

func TestOldestIsRoots(t *testing.T) {
	table := tableWith(t, map[string]string{
		"10/stat": stat("slurmd", "S", 1, 300), "20/stat": stat("slurmd", "S", 1, 200), "30/stat": stat("slurmd", "S", 1, 100),
		"40/stat": stat("sshd", "S", 1, 50), "self/stat": stat("slurmd", "S", 1, 1),
	})
	var want ID // An ordinary user's files all stand for that user's processes.
	if os.Geteuid() == 0 {
		want = ID{20, 200}
		if err := os.Chown(table.Root+"/proc/30", 7, 7); err != nil {
			t.Fatal(err)
		}
	}
	if got, found := table.Oldest("slurmd"); got != want || found != (want != ID{}) {
		t.Errorf("got %+v, %t; want %+v", got, found, want)
	}
}

func TestService(t *testing.T) {
	for cgroup, want := range map[string]string{
		"0::/system.slice/slurmd.service\n":                             "slurmd.service",
		"0::/system.slice/system-slurmd.slice/slurmd@c1.service/x\n":    "slurmd@c1.service",
		"2:cpuset:/\n1:name=systemd:/system.slice/rdc.service\n0::/\n":  "rdc.service",
		"0::/system.slice/slurmstepd.scope/job_7/step_0\n":              "",
		"0::/user.slice/user@7.service/system.slice/mine.service\n":     "",
		"1:pids:/system.slice/a.scope\n0::/user.slice/user@7.service\n": "",
		"": "",
	} {
		if got := tableWith(t, map[string]string{"7/cgroup": cgroup}).Service(7); got != want {
			t.Errorf("%q: got %q, want %q", cgroup, got, want)
		}
	}
}

func TestEnvironment(t *testing.T) {
	table := tableWith(t, map[string]string{"7/environ": "A=1=2\x00EMPTY=\x00junk\x00"})
	if got, err := table.Environment(7); err != nil || !maps.Equal(got, map[string]string{"A": "1=2", "EMPTY": ""}) {
		t.Errorf("got %q, %v", got, err)
	}
	if _, err := table.Environment(8); err == nil {
		t.Error("an unreadable environment passes for an empty one")
	}
}

func TestAffinity(t *testing.T) {
	for status, want := range map[string][]int{
		"Cpus_allowed:\tff\nCpus_allowed_list:\t0-2,8\nMems_allowed_list:\t0\n": {0, 1, 2, 8},
		"Name:\tCpus_allowed_list:\t5\nCpus_allowed_list:\t1\n":                 {1},
		"Cpus_allowed:\tff\n":       nil,
		"Cpus_allowed_list:\tall\n": nil,
	} {
		got, err := tableWith(t, map[string]string{"7/status": status}).Affinity(7)
		if !slices.Equal(got, want) || (err != nil) != (want == nil) {
			t.Errorf("%q: got %v, %v; want %v", status, got, err, want)
		}
	}
}

func TestPermittedAsksTheKernel(t *testing.T) {
	own, err := Table{}.Affinity(Self)
	if err != nil {
		t.Fatal(err)
	}
	const absent, pastTheLimit = 8191, 9000
	for _, c := range []struct{ asked, want []int }{{[]int{own[0], absent, pastTheLimit}, own[:1]}, {[]int{absent}, nil}} {
		if got := Permitted(c.asked); !slices.Equal(got, c.want) {
			t.Errorf("of %v: got %v, want %v", c.asked, got, c.want)
		}
	}
}

func TestTicks(t *testing.T) {
	if got := Ticks(time.Unix(0, 0)); got != 0 {
		t.Errorf("a time before the boot is tick %d", got)
	}
	self, found := Table{}.Lookup(Self)
	if later := Ticks(time.Now().Add(time.Second)); !found || later <= self.Started {
		t.Errorf("this process started at tick %d, and the next second is tick %d", self.Started, later)
	}
}
