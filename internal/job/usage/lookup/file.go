package lookup

import (
	"github.com/gresgen/gresgen/internal/job/usage"
	"github.com/gresgen/gresgen/internal/job/usage/archive"
)

// fileSource has the jobs of a file of JSON, as their nodes' records.
type fileSource []usage.Record

func newFileSource(jobs []usage.Job) (records fileSource) {
	for _, j := range jobs {
		records = append(records, j.Split()...)
	}
	return records
}

func (f fileSource) Records(q archive.Query, visit func(usage.Record)) error {
	for _, r := range f {
		if q.Matches(r.Summary()) && (!q.OnlyRunning || r.State == usage.Running) {
			visit(r)
		}
	}
	return nil
}

func (f fileSource) Summaries(q archive.Query, visit func(usage.Summary)) error {
	return f.Records(q, func(r usage.Record) { visit(r.Summary()) })
}

// span is the time from the first start to the last end.
func (f fileSource) span() (p usage.Period) {
	for _, r := range f {
		if p.Since.IsZero() || r.Start.Before(p.Since) {
			p.Since = r.Start
		}
		if r.End.After(p.Until) {
			p.Until = r.End
		}
	}
	return p
}
