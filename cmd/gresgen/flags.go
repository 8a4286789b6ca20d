package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/config"
)

// settingFlags is the help of each flag that overrides the setting of the same name.
var settingFlags = map[string]string{
	"source":        "take AMD GPUs from `auto|kernel|rsmi`; kernel loads no library at all (default auto)",
	"rsmi-lib":      "rocm-smi-lib's `PATH` (default: the newest installed)",
	"nvml-lib":      "NVML's `PATH` (default: the loader's path)",
	"node-name":     "Slurm's `NAME` for this node (default: what Slurm says, else the host name)",
	"slurm-conf":    "slurm.conf's `FILE` (default: as slurmd finds it)",
	"slurm-release": "the controller's `RELEASE`, such as 24.11 (default: what Slurm or the record says)",
	"timeout":       "give up after this `TIME` (default 10s; 30s for apply)",
	"wait":          "wait this `TIME` for GPUs to come up, on top of --timeout (default: two thirds of it)",
	"dir":           "the hook's `DIR` (default /run/gresgen)",
	"state-dir":     "keep the accepted GPUs and the drain's record in `DIR` (default /var/lib/gresgen)",
	"drain":         "drain the node on a fault (default: only report it)",
	"undrain":       "return a node that gresgen drained, after a quiet period",
	"kernel-log":    "read the kernel's log from `FILE` (default /dev/kmsg)",
	"network-cards": "choose among the network cards in this `LIST`; none chooses no card (default auto)",
	"usage-dir":     "read the jobs' records from `DIR` (default /var/lib/gresgen/usage)",
	"interval":      "`TIME` between passes (default 30s)",
	"listen":        "serve /metrics on `ADDR`, such as :9842 (default: off)",
	"textfile":      "write metrics to `FILE`, for node_exporter",
}

// nodeFlags are those of every command that looks at a node.
var nodeFlags = []string{"source", "rsmi-lib", "nvml-lib", "node-name", "slurm-conf", "slurm-release", "timeout"}

func addSettingFlags(cmd *cobra.Command, names ...string) {
	for _, name := range names {
		if strings.HasSuffix(name, "drain") {
			cmd.Flags().Bool(name, false, settingFlags[name])
		} else {
			cmd.Flags().String(name, "", settingFlags[name])
		}
	}
}

func (a *app) addFromFlag(cmd *cobra.Command) {
	cmd.Flags().StringVar(&a.from, "from", "", "look at a `SNAPSHOT` instead of this machine")
}

// loadSettings is readWithFlags for the commands that refuse to go on after a mistake.
func (a *app) loadSettings(cmd *cobra.Command) (*config.Settings, error) {
	s, err := a.readWithFlags(cmd)
	if err != nil {
		return nil, err
	}
	return s, s.Err()
}

// readWithFlags reads the files, then lets the flags override them. It fails only on a wrong flag.
func (a *app) readWithFlags(cmd *cobra.Command) (*config.Settings, error) {
	s := config.Read(a.config)
	for name := range settingFlags {
		if flag := cmd.Flags().Lookup(name); flag != nil && flag.Changed {
			if err := s.Set(strings.ReplaceAll(name, "-", "_"), flag.Value.String()); err != nil {
				return nil, fmt.Errorf("--%s %s: %w", name, flag.Value, err)
			}
		}
	}
	for _, mistake := range s.Mistakes {
		if mistake.Skipped {
			a.logFindings(gres.Finding{Severity: gres.Warning, Code: codes.Setting, Message: mistake.Err.Error(),
				Remedy: "make the file and its folder writable by root only"})
		}
	}
	s.LocateSlurm()
	return s, nil
}
