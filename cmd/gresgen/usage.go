package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/gresgen/gresgen/internal/job/usage"
	"github.com/gresgen/gresgen/internal/job/usage/archive"
	"github.com/gresgen/gresgen/internal/job/usage/report"
	"github.com/gresgen/gresgen/internal/node/render"
	"github.com/gresgen/gresgen/internal/wording"
)

// usageRun is one run of `gresgen usage`.
type usageRun struct {
	*app
	*settings
	format *format
	output string
	by     usage.By
	since  time.Duration
}

func (a *app) usageCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "usage [JOBID... | --by user|account|node | -- COMMAND...]",
		Short: "During or after a job: show its GPUs' mean use, peak memory and energy",
		Long: `With a command, run it as ` + "`time`" + ` would, and then report on its GPUs on stderr.
Otherwise read the nodes' records: of the named jobs, of the job that this runs in, or of your
last jobs. Root reads everyone's. The exit status is 1 if a named job has no record.`,
		Example: `  srun gresgen usage -- python train.py
  gresgen usage 4242 4250_3
  gresgen usage --by user --since 7d`,
	}
	u := usageRun{app: a, format: formatFlag(cmd, "json", "csv"), since: 7 * day}
	flags := cmd.Flags()
	flags.StringVar(&u.output, "output", "", "with a command, also write the JSON to `FILE`")
	flags.Func("by", "sum up by `user|account|node`, the most idle first", choice(&u.by, "user", "account", "node"))
	flags.Func("since", "with --by, count the last `TIME` (default 7d)", duration(&u.since, time.Millisecond))
	flags.StringVar(&a.from, "from", "", "show the jobs in a `FILE` of this command's JSON")
	addSettingFlags(cmd, "usage-dir")
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		dash := cmd.ArgsLenAtDash()
		if err := u.checkArguments(args, dash, flags.Changed("since")); err != nil {
			return err
		}
		u.settings, err = a.readWithFlags(cmd) // A mistake in the admin's settings must not stop a job.
		switch {
		case err != nil:
			return err
		case dash == 0:
			return u.measure(cmd.Context(), args)
		case u.by != "":
			return u.sumUp()
		}
		return u.show(args)
	}
	return cmd
}

func (u usageRun) checkArguments(args []string, dash int, hasSince bool) error {
	jobID := regexp.MustCompile(`^[0-9]+([_+][0-9]+)?$`)
	wrong := slices.IndexFunc(args, func(arg string) bool { return !jobID.MatchString(arg) })
	switch {
	case dash == 0 && len(args) == 0:
		return errors.New("name a command, as in `gresgen usage -- ./app`")
	case dash > 0, u.by != "" && (len(args) > 0 || u.from != ""), dash == 0 && u.from != "":
		return errors.New("give job ids, or --by, or a command after --, but only one of them")
	case dash < 0 && wrong >= 0:
		return fmt.Errorf("%.40q is no job id, such as 7, 7_2 or 7+1; to run a command, put -- before it", args[wrong])
	case dash < 0 && u.output != "":
		return errors.New("--output is for a command; for a job's record, use --format json")
	case hasSince && u.by == "":
		return errors.New("--since needs --by")
	}
	return nil
}

func (u usageRun) reader() *archive.Reader {
	return &archive.Reader{Dir: u.archive(), UID: os.Geteuid(), Now: time.Now(), Warn: func(err error) { u.log.Warn(err) }}
}

func (u usageRun) sumUp() error {
	groups := usage.Groups{By: u.by, Since: time.Now().Add(-u.since).UTC().Truncate(time.Millisecond)}
	if err := u.reader().Sum(&groups); errors.Is(err, fs.ErrNotExist) {
		u.log.Warn(u.noRecord("any job"))
	} else if err != nil {
		return err
	}
	worst := groups.WorstFirst()
	switch {
	case u.format.value == "json":
		return printJSON(u.app, struct {
			header
			By     usage.By      `json:"by"`
			Since  time.Time     `json:"since"`
			Groups []usage.Group `json:"groups"`
		}{newHeader("usage", ""), u.by, groups.Since, worst})
	case u.format.value == "csv":
		return u.print(report.GroupsCSV(u.by, worst))
	case len(worst) == 0:
		return u.print("No GPU job is on record since " + groups.Since.Local().Format(time.DateTime) + ".\n")
	case os.Geteuid() != 0:
		return u.print(report.GroupsText(u.by, worst) + "These are your own jobs. Root sees everyone's.\n")
	}
	return u.print(report.GroupsText(u.by, worst))
}

func (u usageRun) show(ids []string) error {
	jobs, ids, err := u.findJobs(ids)
	if err != nil && (u.from != "" || !errors.Is(err, fs.ErrNotExist)) {
		return err
	}
	text := u.render(jobs, u.style())
	if len(ids) == 0 && u.from == "" && u.format.value == "text" {
		text = report.List(jobs)
		if len(jobs) == 0 {
			text = "There is " + u.noRecord("a job of yours") + ".\n"
		}
	}
	missing := slices.DeleteFunc(ids, func(id string) bool {
		return slices.ContainsFunc(jobs, func(j usage.Job) bool { return j.Matches(id) })
	})
	if err := u.print(text); err != nil || len(missing) == 0 {
		return err
	}
	return exitError{exitFound, errors.New(u.noRecord("job " + wording.List(missing)))}
}

// findJobs also returns the ids that it has looked for.
func (u usageRun) findJobs(ids []string) ([]usage.Job, []string, error) {
	const listed, tries = 10, 20
	own := os.Getenv("SLURM_JOB_ID")
	switch {
	case u.from != "":
		jobs, err := report.ReadJSON(u.from)
		return slices.DeleteFunc(jobs, func(j usage.Job) bool { return len(ids) > 0 && !slices.ContainsFunc(ids, j.Matches) }), ids, err
	case len(ids) > 0:
		jobs, err := u.reader().Find(ids)
		return jobs, ids, err
	case own == "":
		jobs, err := u.reader().Latest(listed)
		return jobs, nil, err
	}
	for try := 1; ; try++ { // The prolog does not wait until a job's record is stored.
		jobs, err := u.reader().Find([]string{own})
		jobs = slices.DeleteFunc(jobs, func(j usage.Job) bool { return j.ID != own }) // An array's id is also that of its last task.
		if len(jobs) > 0 && jobs[0].State == usage.Running || try == tries {
			return jobs[:min(len(jobs), 1)], []string{own}, err
		}
		time.Sleep(100 * time.Millisecond)
	}
}

func (u usageRun) noRecord(of string) string {
	if u.from != "" {
		return "no record of " + of + " in " + u.from
	}
	if _, err := os.Stat(string(u.archive())); err != nil {
		return fmt.Sprintf("no record of %s, since %s is not there; `gresgen usage -- COMMAND` measures without it", of, u.archive())
	}
	return fmt.Sprintf("no record of %s in %s, which shows a user their own jobs with GPUs", of, u.archive())
}

func (u usageRun) render(jobs []usage.Job, style render.Style) string {
	switch u.format.value {
	case "json":
		return string(report.JSON(jobs))
	case "csv":
		return report.CSV(jobs)
	}
	texts := make([]string, len(jobs))
	for i, job := range jobs {
		texts[i] = report.Text(job, style)
	}
	return strings.Join(texts, "\n")
}
