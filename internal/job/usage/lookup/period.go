package lookup

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/gresgen/gresgen/internal/job/usage"
	"github.com/gresgen/gresgen/internal/job/usage/report"
)

// period lists or sums up the jobs of a period, which is by default the last week, or all of a file.
func (a *asking) period(file fileSource) error {
	const week = 7 * 24 * time.Hour
	asked := a.Period
	whole := file.span()
	a.Until = cmp.Or(a.Until, whole.Until, a.Now)
	a.Since = cmp.Or(a.Since, whole.Since, a.Until.Add(-week))
	if !a.Since.Before(a.Until) && !asked.Until.IsZero() && !asked.Since.IsZero() {
		return fmt.Errorf("the period ends before it begins: --since is %s, and --until %s",
			a.Since.Local().Format(time.DateTime), a.Until.Local().Format(time.DateTime))
	}
	shown := a.Period
	a.answer.Since, a.answer.Until = a.Since.UTC().Truncate(time.Millisecond), a.Until.UTC().Truncate(time.Millisecond)
	if asked.Until.IsZero() { // A node's clock may be a little ahead.
		a.Until = time.Time{}
	}

	days := usage.Groups{By: []usage.By{usage.ByDay}, Period: a.Period}
	answer := a.list
	if a.By != nil {
		answer = a.sumUp
	}
	section, err := answer(shown, func(s usage.Summary) {
		if a.Format == "html" {
			days.Add(s)
		}
	})
	section.Days = days.Sorted()
	a.answer.sections = []report.Section{section}
	a.noteOwnOnly()
	a.notePeriod(shown, asked)
	return a.read(err)
}

func (a *asking) sumUp(shown usage.Period, alsoVisit func(usage.Summary)) (report.Section, error) {
	groups := usage.Groups{By: a.By, Period: a.Period}
	a.SkipTypes = !slices.Contains(a.By, usage.ByType)
	err := a.source.Summaries(a.Query, func(s usage.Summary) {
		groups.Add(s)
		alsoVisit(s)
	})
	total := groups.Total()
	a.answer.By = strings.ReplaceAll(strings.Trim(fmt.Sprint(a.By), "[]"), " ", ",")
	a.answer.groups, a.answer.Total = groups.Sorted(), &total
	return report.Groups(shown, a.By, a.answer.groups, total), err
}

func (a *asking) list(shown usage.Period, alsoVisit func(usage.Summary)) (report.Section, error) {
	listing := usage.Listing{Period: a.Period}
	var records []usage.Record
	err := a.source.Records(a.Query, func(r usage.Record) {
		listing.Add(r)
		alsoVisit(r.Summary())
		if !a.forPeople() {
			records = append(records, r)
		}
	})
	rows := listing.Rows()
	total := usage.SumRows(rows).AsGroup(len(rows))
	total.Name = "total"
	a.answer.jobs, a.answer.Total = usage.Join(records), &total
	if !a.forPeople() {
		return report.Section{}, err
	}
	return report.List(shown, rows), err
}

// notePeriod says if a period is probably not the one that was meant.
func (a *asking) notePeriod(shown, asked usage.Period) {
	note := func(text string) { a.answer.Notes = append(a.answer.Notes, text) }
	if _, err := os.Stat(string(a.Dir)); err != nil && a.From == "" {
		a.isMissing = true
		note("There is " + a.noRecord("any job") + ".")
	}
	if length := shown.Until.Sub(shown.Since).Round(time.Second); a.answer.Total.Jobs == 0 && length < time.Hour && length > 0 {
		note(fmt.Sprintf("The period is only %s long: 1m is a minute, and 30 is 30 seconds. For a month, write 30d.", length))
	}
	if oldest := a.reader.Oldest; !asked.Since.IsZero() && shown.Since.UTC().Format(time.DateOnly) < oldest {
		note("The period reaches back before the oldest record, which is of " + oldest + ".")
	}
}
