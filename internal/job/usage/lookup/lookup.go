// Package lookup answers the questions of `gresgen usage` from the records, or from a file of its JSON.
package lookup

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gresgen/gresgen/internal/job/usage"
	"github.com/gresgen/gresgen/internal/job/usage/archive"
	"github.com/gresgen/gresgen/internal/job/usage/report"
	"github.com/gresgen/gresgen/internal/node/render"
	"github.com/gresgen/gresgen/internal/slurm/jobenv"
	"github.com/gresgen/gresgen/internal/wording"
)

// Question is one run of `gresgen usage` without a command.
type Question struct {
	archive.Query
	By []usage.By
	// StalledFor keeps only the running jobs that have been idle or spinning for so long.
	StalledFor time.Duration
	// Await is how long to wait for the records of a job that has just ended.
	Await time.Duration

	Dir archive.Dir
	// From is a file of JSON to read in the folder's place, or "".
	From string
	// Format is text, html, json or csv. All leaves no GPU and no task out of the first two.
	Format string
	All    bool
	Style  render.Style

	Env jobenv.Env
	Now time.Time
}

// Answer is the reply to a question.
type Answer struct {
	report.Envelope
	// NotFound names the jobs that were asked for and have no record, or is nil.
	NotFound error

	question Question
	sections []report.Section
	jobs     []usage.Job
	groups   []usage.Group
}

// source is [archive.Reader], or a file.
type source interface {
	Records(q archive.Query, visit func(usage.Record)) error
	Summaries(q archive.Query, visit func(usage.Summary)) error
}

// asking is a question on its way to its answer.
type asking struct {
	Question
	source source
	reader archive.Reader
	// isMissing is set if the folder is not there.
	isMissing bool
	answer    Answer
}

// Ask answers a question.
func Ask(q Question) (Answer, error) {
	a := &asking{Question: q, reader: archive.Reader{Dir: q.Dir, Now: q.Now}}
	a.source = &a.reader
	var file fileSource
	if q.From != "" {
		jobs, err := report.ReadJSON(q.From)
		if err != nil {
			return Answer{}, err
		}
		file = newFileSource(jobs)
		a.source = file
	}
	hasFilter := len(q.Users)+len(q.Accounts)+len(q.Partitions)+len(q.Clusters) > 0 || q.Nodes != nil
	var err error
	switch {
	case q.OnlyRunning:
		err = a.running()
	case q.By != nil || q.IDs == nil && (hasFilter || q.Period != usage.Period{}):
		err = a.period(file)
	case q.IDs != nil || q.From != "":
		err = a.named()
	case q.Env.Get("SLURM_JOB_ID") != "":
		err = a.thisJob()
	default:
		err = a.latest()
	}
	a.answer.Partial = append(a.answer.Partial, a.reader.Damage...)
	a.answer.question = a.Question
	return a.answer, err
}

// forPeople reports whether the format has sections, and not every job.
func (q Question) forPeople() bool { return q.Format == "text" || q.Format == "html" }

// read takes a folder that is not there for an empty one.
func (a *asking) read(err error) error {
	if a.From == "" && errors.Is(err, fs.ErrNotExist) {
		a.isMissing = true
		return nil
	}
	return err
}

const ownOnly = "You can see only your own GPU jobs."

// noteOwnOnly marks an answer about everyone's jobs that has only this user's.
func (a *asking) noteOwnOnly() {
	isOther := func(user string) bool { return user != a.Env.Get("USER") && user != strconv.Itoa(os.Geteuid()) }
	if a.reader.OwnOnly && (len(a.Users) == 0 || slices.ContainsFunc(a.Users, isOther)) {
		a.answer.Partial = append(a.answer.Partial, ownOnly)
	}
}

func (a *asking) noRecord(of string) string {
	switch {
	case a.From != "":
		return "no record of " + of + " in " + a.From
	case a.isMissing:
		return fmt.Sprintf("no record of %s, since %s is not there; `gresgen usage -- COMMAND` measures without it", of, a.Dir)
	case a.reader.OwnOnly && !a.OnlyOwn:
		return fmt.Sprintf("no record of %s in %s. %s", of, a.Dir, ownOnly)
	}
	return fmt.Sprintf("no record of %s in %s", of, a.Dir)
}

// Warnings are what a format for programs cannot show to a person.
func (a Answer) Warnings() []string {
	if a.question.Format == "text" {
		return slices.DeleteFunc(slices.Clone(a.Partial), func(why string) bool { return why == ownOnly })
	}
	return slices.Concat(a.Partial, a.Notes)
}

// Write writes the answer in the question's format.
func (a Answer) Write(w io.Writer) error {
	switch q := a.question; {
	case q.Format == "json" && q.By != nil:
		return report.WriteJSON(w, a.Envelope, "groups", a.groups)
	case q.Format == "json":
		return report.WriteJSON(w, a.Envelope, "jobs", a.jobs)
	case q.Format == "csv" && q.By != nil:
		return report.WriteGroupsCSV(w, a.forCSV(), a.groups)
	case q.Format == "csv":
		return report.WriteCSV(w, a.forCSV(), a.jobs)
	}
	sections := slices.Clone(a.sections)
	if remarks := slices.Concat(a.shortPartial(), a.Notes); len(remarks) > 0 {
		if sections == nil {
			sections = []report.Section{{}}
		}
		last := &sections[len(sections)-1]
		last.Remarks = slices.Concat(last.Remarks, remarks)
	}
	if a.question.Format == "html" {
		_, err := io.WriteString(w, report.HTML(sections...))
		return err
	}
	_, err := io.WriteString(w, report.Text(a.question.Style, sections...))
	return err
}

func (a Answer) forCSV() report.Envelope {
	a.Partial = a.shortPartial()
	return a.Envelope
}

// shortPartial counts the damaged files, which the warnings name.
func (a Answer) shortPartial() (sentences []string) {
	damaged := len(a.Partial)
	if slices.Contains(a.Partial, ownOnly) {
		sentences, damaged = []string{ownOnly}, damaged-1
	}
	if damaged > 0 {
		sentences = append(sentences,
			"This answer may be partial: "+wording.Count(damaged, "file")+" of records could not be read in full.")
	}
	return sentences
}

// Show returns some jobs in a question's format.
func Show(jobs []usage.Job, q Question) string {
	a := asking{Question: q, answer: Answer{question: q, jobs: jobs}}
	a.showJobs(found{})
	var b strings.Builder
	_ = a.answer.Write(&b) // A builder does not fail.
	return b.String()
}
