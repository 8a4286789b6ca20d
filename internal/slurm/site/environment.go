package site

import (
	"os"
	"regexp"
	"strings"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/fileio"
)

type options struct{ conf, server, name string }

// slurmdOptions reads $SLURMD_OPTIONS as the hook gets it or, for an admin at a prompt, from the unit's file.
func slurmdOptions() options {
	value, isSet := os.LookupEnv("SLURMD_OPTIONS")
	if !isSet {
		file, _ := fileio.Read(firstFile("/etc/sysconfig/slurmd", "/etc/default/slurmd"), 1) // Without one there are no options.
		for line := range strings.Lines(file.Text) {
			if rest, ok := strings.CutPrefix(strings.TrimPrefix(strings.TrimSpace(line), "export "), "SLURMD_OPTIONS="); ok {
				value = rest
			}
		}
	}
	return parseOptions(value)
}

func parseOptions(value string) options {
	var o options
	value, _, _ = strings.Cut(value, " #")
	words := strings.Fields(strings.NewReplacer(`"`, " ", "'", " ", "--conf-server=", "--conf-server ").Replace(value))
	for i, word := range words {
		for flag, target := range map[string]*string{"--conf-server": &o.server, "-N": &o.name, "-f": &o.conf} {
			if word == flag && i+1 < len(words) {
				*target = words[i+1]
			} else if joined, ok := strings.CutPrefix(word, flag); ok && len(flag) == 2 {
				*target = joined
			}
		}
	}
	if !gres.IsNodeName(o.name) {
		o.name = ""
	}
	return o
}

var jobCgroup = regexp.MustCompile(`/(job_[0-9]+|[^/\n]*slurmstepd\.scope/[^/\n]+)/step_`)

// InJob reports whether this process belongs to a Slurm job. The cgroup tells even after sudo has cleared the environment.
func InJob() bool {
	cgroups, _ := os.ReadFile("/proc/self/cgroup") // Without cgroups, the variables decide.
	return os.Getenv("SLURM_JOB_ID") != "" || os.Getenv("SLURM_JOBID") != "" || jobCgroup.Match(cgroups)
}
