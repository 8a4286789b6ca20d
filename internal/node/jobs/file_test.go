package jobs

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/gresgen/gresgen/internal/hardware/process"
	"github.com/gresgen/gresgen/internal/node/stored"
	"github.com/gresgen/gresgen/tests/sim"
)

func TestFile(t *testing.T) {
	const path = "/run/gresgen/registry/" + fileName
	for _, c := range []struct{ name, old, new, want string }{
		{"as saved", "", "", "7 running"},
		{"of another boot", `"boot":"`, `"boot":"x`, "7 ended"},
		{"damaged", `"jobs"`, `"jobs`, ""},
		{"of a later gresgen", `"version":1`, `"version":2`, "from a later gresgen"},
	} {
		tree := sim.Build(t, sim.Fixtures["cpu-only"]())
		tree.Put("/proc/sys/kernel/random/boot_id", "first")
		f := File{RunDir: stored.Dir(tree.Root + "/run/gresgen"), Processes: process.Table{Root: tree.Root}}
		err := f.Update(t.Context(), func(r *Registry) error {
			r.Begin(job("7", "a"), Now(), nil)
			return nil
		})
		if info, _ := os.Stat(f.Dir()); err != nil || info.Mode().Perm() != 0o700 {
			t.Fatal(err, info)
		}
		tree.Put(path, strings.Replace(tree.Get(path), c.old, c.new, 1))
		r, err := f.Read()
		got := fmt.Sprint(err)
		if err == nil {
			got = ""
			for _, j := range r.Jobs {
				got += fmt.Sprint(j.ID, " ", j.Phase)
			}
		}
		if !strings.HasSuffix(got, c.want) || c.want == "" && got != "" {
			t.Errorf("a registry %s: %q, want %q", c.name, got, c.want)
		}
	}
}
