package report

import (
	"fmt"
	"os"
	"runtime"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/gresgen/gresgen/internal/job/usage"
	"github.com/gresgen/gresgen/tests/sim"
)

func TestReadJSON(t *testing.T) {
	jobs, path := []usage.Job{job(0.5, -1)}, t.TempDir()+"/usage.json"
	good := string(JSON(jobs))
	sim.Match(t, good, `"busy":null,"memory_peak_bytes":null,"memory_bytes":null,"energy_joules":null`)
	for content, want := range map[string]string{
		good: "<nil>", "\ufeff\r\n" + good + "\r\n": "<nil>", "\n\n" + good[:50]: "usage.json:3: unexpected end", "": "usage.json:1: ",
		`{"format":"gresgen-usage","version":"1"}`:                      "usage.json:1: version cannot be a string",
		`{"format":"gresgen-node"}`:                                     "not the JSON of `gresgen usage`",
		strings.Replace(good, `"version":1`, `"version":2`, 1):          "version 2 needs",
		`{"format":"gresgen-usage","version":1,"groups":[]}`:            "the sums of --by",
		`{"format":"gresgen-usage","version":1,"jobs":7}`:               "must be a list of jobs",
		strings.Replace(good, `"gpus":[`, `"gpus":[{},`, 1):             "usage.json:1: a GPU lacks its node",
		"\n" + strings.Replace(good, `"busy":0.5`, `"busy":"a lot"`, 1): "usage.json:2: a job's total.busy cannot be a string",
	} {
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		got, err := ReadJSON(path)
		sim.Match(t, fmt.Sprint(err), want)
		if diff := cmp.Diff(jobs, got); err == nil && diff != "" {
			t.Error(diff)
		}
	}
}

func TestWrongFileTakesLittleMemory(t *testing.T) {
	many, path := strings.Repeat("{},", 2<<20), t.TempDir()+"/usage.json"
	good := string(JSON([]usage.Job{job(0.5)}))
	for _, key := range []string{`"jobs":[`, `"gpus":[`} {
		if err := os.WriteFile(path, []byte(strings.Replace(good, key, key+many, 1)), 0o600); err != nil {
			t.Fatal(err)
		}
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := ReadJSON(path)
		runtime.ReadMemStats(&after)
		if mib := (after.TotalAlloc - before.TotalAlloc) >> 20; err == nil || mib > 20 {
			t.Errorf("6 MiB of empty items in %s took %d MiB, with the error %v", key, mib, err)
		}
	}
}
