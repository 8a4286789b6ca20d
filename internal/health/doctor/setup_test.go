package doctor

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/health"
	"github.com/gresgen/gresgen/internal/slurm/site"
)

func TestSetUp(t *testing.T) {
	dir := t.TempDir()
	conf := func(text string) site.Settings {
		if err := os.WriteFile(dir+"/slurm.conf", []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
		settings, _ := site.ReadSettings(dir + "/slurm.conf")
		return settings
	}
	var unused site.ScriptUse
	runs, missing := site.ScriptUse{Setting: site.Setting{Value: "x"}}, site.ScriptUse{Setting: site.Setting{Value: "x"}, Missing: "x"}
	byCheck := func(more string) func(*setUp) {
		return func(s *setUp) { s.hasDaemon, s.healthCheck, s.conf = false, runs, conf(more) }
	}
	for name, c := range map[string]struct {
		change func(*setUp)
		// want has the parts that are not on, and then the findings.
		want string
	}{
		"all of it": {func(*setUp) {}, ""},
		"none of it": {func(s *setUp) { *s = setUp{byHand: true, conf: s.conf} },
			"gres.conf off, draining off, returning off, records off, mail off, metrics off"},
		"no hook": {func(s *setUp) { s.fragment = []gres.Finding{{Code: codes.HookMissing}} }, "gres.conf half-on"},
		"no daemon": {func(s *setUp) { s.hasDaemon = false },
			"draining half-on, returning half-on, records half-on, metrics half-on, warning no-effect, warning no-effect"},
		"HealthCheckProgram": {byCheck("HealthCheckInterval=300"), "records half-on"},
		"that never runs": {byCheck(""),
			"draining half-on, returning half-on, records half-on, metrics half-on, warning no-effect, warning no-effect"},
		"that runs too seldom": {byCheck("HealthCheckInterval=600"), "returning half-on, records half-on, warning no-effect"},
		"that skips drained nodes": {byCheck("HealthCheckInterval=60 HealthCheckNodeState=ALLOC,CYCLE"),
			"returning half-on, records half-on, warning no-effect"},
		"undrain alone":          {func(s *setUp) { s.Drain = false }, "draining off, returning half-on, warning no-effect"},
		"ports without a record": {func(s *setUp) { s.DrainNetwork, s.hasRecord = true, false }, "draining half-on, warning no-effect"},
		"no epilog":              {func(s *setUp) { s.epilog, s.mail = unused, unused }, "records half-on, mail off, warning no-effect"},
		"no Alloc":               {func(s *setUp) { s.conf = conf("") }, "records half-on"},
		"NoHold on 22.05":        {func(s *setUp) { s.conf, s.release = conf("PrologFlags=nohold"), "22.05" }, "records half-on"},
		"NoHold on 24.11":        {func(s *setUp) { s.conf, s.release = conf("PrologFlags=nohold"), "24.11" }, ""},
		"a missing prolog":       {func(s *setUp) { s.prolog = missing }, "records half-on, error script-missing"},
		"on a login node":        {func(s *setUp) { s.prolog, s.isNode = missing, false }, ""},
		"no mail script":         {func(s *setUp) { s.mail = missing }, ""},
		"on the controller":      {func(s *setUp) { s.mail, s.isController = missing, true }, "mail half-on, error script-missing"},
		"records wait": {func(s *setUp) { s.Backlog = []gres.Finding{{Severity: gres.Warning, Code: codes.RecordsWaiting}} },
			"records half-on, warning records-waiting"},
		"no shared records":    {func(s *setUp) { s.UsageDir = "" }, "mail half-on, warning no-effect"},
		"no slurm.conf":        {func(s *setUp) { s.conf = site.Settings{} }, "records unknown, mail unknown"},
		"a textfile's trouble": {func(s *setUp) { s.textfileTrouble = "x" }, "metrics half-on, warning textfile"},
		"the daemon's flags":   {func(s *setUp) { s.Textfile, s.daemonExports = "", true }, ""},
	} {
		s := &setUp{Rules: health.Rules{Drain: true, Undrain: true, QuietPeriod: 10 * time.Minute},
			Outputs: Outputs{UsageDir: "/shared", Textfile: "/m.prom"}, hasRecord: true, hasDaemon: true, isNode: true,
			conf: conf("PrologFlags=contain"), prolog: runs, epilog: runs, mail: runs}
		c.change(s)
		var got []string
		for _, part := range s.parts() {
			if part.State != On {
				got = append(got, fmt.Sprint(part.Name, " ", part.State))
			}
		}
		for _, f := range s.findings {
			got = append(got, fmt.Sprint(f.Severity, " ", f.Code))
		}
		if strings.Join(got, ", ") != c.want {
			t.Errorf("%s:\ngot  %s\nwant %s", name, strings.Join(got, ", "), c.want)
		}
	}
}

func TestTryTextfile(t *testing.T) {
	dir := t.TempDir()
	for _, c := range []struct {
		path      string
		hasDaemon bool
		want      string
	}{
		{dir + "/m.prom", false, ""}, {dir + "/m.prom", true, "the daemon does not write"},
		{dir + "/no/m.prom", false, "no such file"}, {dir, false, "it is a folder"}, {"/dev/null/m.prom", false, "not a directory"},
	} {
		s := setUp{Outputs: Outputs{Textfile: c.path}, hasDaemon: c.hasDaemon}
		if got := s.tryTextfile(); (got == "") != (c.want == "") || !strings.Contains(got, c.want) {
			t.Errorf("%+v: %q", c, got)
		}
	}
}
