package site

import (
	"os"
	"testing"
)

func TestParseOptions(t *testing.T) {
	for value, want := range map[string]options{
		"":                                      {},
		`"--conf-server sms:6817"`:              {server: "sms:6817"},
		"-M --conf-server=a,b -N gpu7":          {server: "a,b", name: "gpu7"},
		"'-f/opt/slurm.conf -Ngpu7'":            {conf: "/opt/slurm.conf", name: "gpu7"},
		`-Z --conf "Feature=a" -N $(hostname)`:  {},
		`"--conf-server sms" # --conf-server x`: {server: "sms"},
	} {
		if got := parseOptions(value); got != want {
			t.Errorf("%s: got %+v, want %+v", value, got, want)
		}
	}
}

func TestSlurmdEnvironment(t *testing.T) {
	path := t.TempDir() + "/slurmd"
	for content, want := range map[string]string{
		"A_CONF=/a\n": "/a",
		"\ufeff export A_CONF=\"/a b\" # ours\r\n":  "/a b",
		"#A_CONF=/a\nA_CONF_SERVER=x\n":             "",
		"A_CONF=/old\n\n\tA_CONF='/new'\nOTHER=1\n": "/new",
	} {
		if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
			t.Fatal(err)
		}
		if got := slurmdEnvironment(path)("A_CONF"); got != want {
			t.Errorf("%q: %q, want %q", content, got, want)
		}
	}
	t.Setenv("A_CONF", "/own")
	if got := slurmdEnvironment(path)("A_CONF"); got != "/own" {
		t.Errorf("the process's own variable comes first, not %q", got)
	}
}
