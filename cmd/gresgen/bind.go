package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/job/bind"
	"github.com/gresgen/gresgen/internal/job/plan"
	"github.com/gresgen/gresgen/internal/ranges"
)

func (a *app) bindCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "bind",
		Short: "Before you launch: show the GPUs, cores and network card planned for each rank",
		Long: `Show which GPUs, cores and network card each rank should have.
Outside a job the plan is for the whole node, and inside one for the job's share.`,
		Example: `  gresgen bind --ranks 8
  gresgen bind --from c1.snapshot --reserve-cores 1 --format srun`,
	}
	format := formatFlag(cmd, "json", "srun")
	binder := addPlanFlags(cmd, "plan for `N` ranks on the node (default: the launcher's number, else one for each GPU)")
	a.addFromFlag(cmd)
	return a.nodeCommand(cmd, func(ctx context.Context, s session) error {
		planner := s.Binder(*binder).Table
		if a.from != "" {
			binder.Inspector = s.Inspector
			planner = binder.Replayed
		}
		table, err := planner(ctx)
		if err != nil {
			return withExitCode(err)
		}
		switch format.value {
		case "json":
			a.logFindings(table.Findings...)
			return printJSON(a, struct {
				header
				Ranks    []bind.Row     `json:"ranks"`
				Findings []gres.Finding `json:"findings"`
			}{newHeader("bind", table.Node.Name), table.Rows(), orEmpty(table.Findings)})
		case "srun":
			a.logFindings(table.Findings...)
			flags, err := table.Srun()
			return cmp.Or(err, a.print(flags))
		}
		return a.print(table.Text(a.style()))
	})
}

// addPlanFlags adds the flags that bind and exec share, and returns the binder that they fill in.
func addPlanFlags(cmd *cobra.Command, ranksHelp string) *bind.Binder {
	b := &bind.Binder{}
	flags := cmd.Flags()
	flags.Func("ranks", ranksHelp, countFlag(&b.Ranks, 1))
	flags.Func("cpus", "use only the CPUs in this `LIST`, such as 0-31,64-95", listFlag(&b.CPUs))
	flags.Func("gpus", "use only the GPUs in this `LIST`, counted as gres.conf does", listFlag(&b.GPUs))
	flags.Func("reserve-cores", "leave the first `N` cores of each L3 cache to the system", countFlag(&b.ReserveCores, 0))
	flags.Func("threads-per-core", "use only `N` threads of each core (default: all, or what srun was told)",
		countFlag(&b.ThreadsPerCore, 1))
	flags.BoolVar(&b.AllCores, "all-cores", false, "also use the cores of NUMA nodes that have none of the GPUs")
	addSettingFlags(cmd, "dir", "network-cards")
	cmd.PreRun = func(*cobra.Command, []string) { b.CardsNamed = flags.Changed("network-cards") }
	return b
}

func countFlag(target *int, least int) func(string) error {
	return func(value string) (err error) {
		*target, err = strconv.Atoi(value)
		if err != nil || *target < least || *target > plan.MaxRanks {
			return fmt.Errorf("must be a number from %d to %d", least, plan.MaxRanks)
		}
		return nil
	}
}

func listFlag(target *[]int) func(string) error {
	return func(value string) (err error) {
		*target, err = ranges.Parse(value)
		if value == "" {
			return errors.New("the list is empty")
		}
		return err
	}
}
