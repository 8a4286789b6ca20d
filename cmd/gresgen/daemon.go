package main

import (
	"slices"

	"github.com/spf13/cobra"

	"github.com/gresgen/gresgen/internal/agent"
	"github.com/gresgen/gresgen/internal/config"
)

func (a *app) daemonCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "daemon",
		Short: "To watch a node all the time: repeat health, serve metrics, and sample jobs",
		Long:  "Repeat `gresgen health`. SIGHUP reloads the settings; SIGTERM stops.",
		Example: `  gresgen daemon --drain
  gresgen daemon --interval 1m --listen :9842`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return agent.RunDaemon(cmd.Context(), func() (*config.Settings, error) { return a.loadSettings(cmd) }, agent.Log{Logger: a.log})
		},
	}
	addSettingFlags(cmd, slices.Concat(nodeFlags, healthFlags, []string{"interval", "listen"})...)
	return cmd
}
