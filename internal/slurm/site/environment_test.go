package site

import "testing"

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
