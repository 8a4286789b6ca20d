package site

import (
	"os"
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
