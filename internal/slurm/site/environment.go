package site

import (
	"os"
	"strings"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/fileio"
)

type options struct{ conf, server, name string }

// slurmdEnvironment returns a lookup of the variables that slurmd is started with. The hook has them in its own environment.
// The daemon, HealthCheckProgram and an admin at a prompt do not, and take them from the file that slurmd's unit reads.
func slurmdEnvironment(path string) func(name string) string {
	file, _ := fileio.Read(path, 1) // Without one there are no variables.
	return func(name string) string {
		value, isSet := os.LookupEnv(name)
		if isSet {
			return value
		}
		for line := range strings.Lines(file.Text) {
			if rest, ok := strings.CutPrefix(strings.TrimPrefix(strings.TrimSpace(line), "export "), name+"="); ok {
				rest, _, _ = strings.Cut(rest, " #")
				value = strings.Trim(rest, " \t\"'")
			}
		}
		return value
	}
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
