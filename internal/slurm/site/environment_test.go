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

func TestJobCgroup(t *testing.T) {
	for cgroup, want := range map[string]bool{
		"5:devices:/slurm/uid_0/job_12/step_0":                       true,
		"0::/system.slice/slurmstepd.scope/job_3/step_batch/user":    true,
		"0::/system.slice/c1_slurmstepd.scope/s5K1KKYAYG5D00/step_0": true,
		"0::/system.slice/slurmd.service/.control":                   false,
	} {
		if jobCgroup.MatchString(cgroup) != want {
			t.Errorf("%s: in a job is %t", cgroup, !want)
		}
	}
}
