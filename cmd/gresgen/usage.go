package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/gresgen/gresgen/internal/config"
	"github.com/gresgen/gresgen/internal/job/usage"
	"github.com/gresgen/gresgen/internal/job/usage/lookup"
	"github.com/gresgen/gresgen/internal/node/render"
	"github.com/gresgen/gresgen/slurmconf"
)

// usageRun is one run of `gresgen usage`.
type usageRun struct {
	*app
	*config.Settings
	format   *format
	output   string
	question lookup.Question
}

func (a *app) usageCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "usage [JOBID... | --since TIME | --by LIST | --running | -- COMMAND...]",
		Short: "During or after a job: show how it used its GPUs, and why it was slow",
		Long: `With a command, run it as ` + "`time`" + ` would, and then report on its GPUs on stderr.
Otherwise read the nodes' records: of the named jobs, of a period, of the job that this runs in,
or of your last jobs. Root and usage_group read everyone's. The exit status is 1 if a named job
has no record.`,
		Example: `  srun gresgen usage -- python train.py
  gresgen usage 4242 4250_[1-3]
  gresgen usage --running --idle-for 2h
  gresgen usage --by account,user --since 2026-03 --until 2026-04 --format html`,
	}
	u := &usageRun{app: a, format: formatFlag(cmd, "json", "csv", "html"), question: lookup.Question{Env: os.LookupEnv, Now: time.Now()}}
	flags := cmd.Flags()
	flags.StringVar(&u.output, "output", "", "with a command, also write the JSON to `FILE`")
	flags.BoolVar(&u.question.All, "all", false, "show each GPU of a large job, and each task of an array")
	addQuestionFlags(flags, &u.question)
	addSettingFlags(cmd, "usage-dir")
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		dash := cmd.ArgsLenAtDash()
		if err := u.checkArguments(args, dash, flags); err != nil {
			return err
		}
		u.Settings, err = a.readWithFlags(cmd) // A mistake in the admin's settings must not stop a job.
		switch {
		case err != nil:
			return err
		case dash == 0:
			return u.measure(cmd.Context(), args)
		}
		return u.ask()
	}
	return cmd
}

// questionFlags choose among the records, and so do not go with a command.
var questionFlags = strings.Fields("from by since until user accounts partition clusters nodelist running idle-for await")

// addQuestionFlags gives the filters the names and letters that they have in sacct.
func addQuestionFlags(flags *pflag.FlagSet, q *lookup.Question) {
	edge := func(target *time.Time) func(string) error {
		return func(value string) (err error) {
			*target, err = usage.ParseTime(value, q.Now)
			return err
		}
	}
	flags.StringVar(&q.From, "from", "", "read the jobs from a `FILE` of this command's JSON")
	flags.Func("by", "sum up by a `LIST` of user, account, partition, node, type, cluster, day and job", func(value string) (err error) {
		q.By, err = usage.ParseBy(value)
		return err
	})
	flags.FuncP("since", "S", "start at a `TIME`: a date, today, or a time back such as 30d or now-7days (default 7d)", edge(&q.Since))
	flags.FuncP("until", "E", "end before a `TIME` (default now)", edge(&q.Until))
	flags.StringSliceVarP(&q.Users, "user", "u", nil, "only the jobs of the users in this `LIST`, by name or id")
	flags.StringSliceVarP(&q.Accounts, "accounts", "A", nil, "only those of the accounts in this `LIST`")
	flags.StringSliceVarP(&q.Partitions, "partition", "r", nil, "only those in the partitions in this `LIST`")
	flags.StringSliceVarP(&q.Clusters, "clusters", "M", nil, "only those of the clusters in this `LIST`")
	flags.FuncP("nodelist", "N", "only the records of the nodes in this `LIST`, such as g[01-16]", func(value string) error {
		nodes, err := slurmconf.ParseHostList(value)
		q.Nodes = &nodes
		return err
	})
	flags.BoolVar(&q.OnlyRunning, "running", false, "list the jobs that run now, those that waste most first")
	flags.Func("idle-for", "list only the running jobs whose GPUs have all been idle or spinning for this `TIME`",
		config.Duration(&q.StalledFor, time.Millisecond))
	flags.Func("await", "wait this `TIME` for the records of a job that has just ended", config.Duration(&q.Await, 0))
	flags.SetNormalizeFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName {
		others := map[string]string{"starttime": "since", "endtime": "until", "account": "accounts", "cluster": "clusters", "uid": "user"}
		return pflag.NormalizedName(cmp.Or(others[name], name))
	})
}

func (u *usageRun) checkArguments(args []string, dash int, flags *pflag.FlagSet) (err error) {
	q := &u.question
	q.OnlyRunning = q.OnlyRunning || flags.Changed("idle-for")
	switch {
	case dash == 0 && len(args) == 0:
		return errors.New("name a command, as in `gresgen usage -- ./app`")
	case dash > 0, dash == 0 && slices.ContainsFunc(questionFlags, flags.Changed):
		return errors.New("ask about the records, or give a command after --, but only one of them")
	case dash < 0 && u.output != "":
		return errors.New("--output is for a command; for a job's record, use --format json")
	case q.OnlyRunning && (q.By != nil || q.Period != usage.Period{}):
		return errors.New("--running lists what runs now, and takes no --by, --since or --until")
	case dash < 0 && len(args) > 0:
		q.IDs, err = usage.ParseIDs(args...)
		if err != nil {
			return fmt.Errorf("%w; to run a command, put -- before it", err)
		}
	}
	return nil
}

func (u usageRun) ask() error {
	debug.SetGCPercent(50) // Most of what a large answer holds stays until the end.
	q := u.question
	q.Dir, q.Format, q.Style = u.Archive(), u.format.value, u.style()
	answer, err := lookup.Ask(q)
	if err != nil {
		return err
	}
	for _, warning := range answer.Warnings() {
		u.log.Warn(warning)
	}
	if err := answer.Write(u.stdout); err != nil {
		return exitError{exitFailed, err}
	}
	if answer.NotFound != nil {
		return exitError{exitFound, answer.NotFound}
	}
	return nil
}

// render returns a command's report in the format that was asked for.
func (u usageRun) render(jobs []usage.Job, style render.Style) string {
	return lookup.Show(jobs, lookup.Question{Format: u.format.value, All: u.question.All, Style: style})
}
