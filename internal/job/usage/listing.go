package usage

import (
	"cmp"
	"slices"
	"strings"
	"time"
	"unique"
)

// Row is a run without its GPUs. It is small, as an array can have 100,000.
type Row struct {
	ID, Alias  string
	Start, End time.Time
	// Total is for the part of the run that lies in the listing's period.
	Total                  Total
	GPUs, IdleGPUs, Faults int32
	// Nodes is the number that Slurm gave the run, and NodesWithRecords that of those which have reported.
	Nodes, NodesWithRecords int32
	// IsLogRead is set if each of those could read the kernel's log, and IsMemoryFull if some GPU's memory was nearly full.
	IsLogRead, IsMemoryFull bool

	words      unique.Handle[Words]
	slurmStart int64
}

// Words is the part of a row that many have in common.
type Words struct {
	Cluster, FirstNode, User, Account, Name, Partition, Result string
	UID                                                        int
	State                                                      State
}

// Words returns the rest of the row.
func (r *Row) Words() Words { return r.words.Value() }

// Label is the id by which users know the job.
func (r *Row) Label() string { return cmp.Or(r.Alias, r.ID) }

// Listing joins records into rows, without keeping them.
type Listing struct {
	Period Period

	rows []*Row
	byID map[string][]*Row
}

// Add takes one node's record.
func (l *Listing) Add(r Record) {
	if l.byID == nil {
		l.byID = map[string][]*Row{}
	}
	i := slices.IndexFunc(l.byID[r.ID], func(row *Row) bool { return row.asRecord().SameRun(r) })
	words := Words{r.Cluster, r.Node, r.User, r.Account, r.Name, r.Partition, r.Result, r.UID, r.State}
	row := &Row{ID: r.ID, Start: r.Start, IsLogRead: true}
	if i < 0 {
		l.rows, l.byID[r.ID] = append(l.rows, row), append(l.byID[r.ID], row)
	} else {
		row = l.byID[r.ID][i]
		was := row.Words()
		words = Words{cmp.Or(was.Cluster, r.Cluster), was.FirstNode, was.User, cmp.Or(was.Account, r.Account), cmp.Or(was.Name, r.Name),
			cmp.Or(was.Partition, r.Partition), cmp.Or(was.Result, r.Result), was.UID, was.State.with(r.State)}
	}
	row.words, row.Alias, row.Nodes = unique.Make(words), cmp.Or(row.Alias, r.Alias), max(row.Nodes, int32(r.Nodes))
	if !r.SlurmStart.IsZero() {
		row.slurmStart = r.SlurmStart.Unix()
	}
	if r.Start.Before(row.Start) {
		row.Start = r.Start
	}
	if r.End.After(row.End) {
		row.End = r.End
	}
	row.NodesWithRecords++
	row.Faults, row.IsLogRead = row.Faults+int32(len(r.Faults)), row.IsLogRead && r.Faults != nil
	for _, g := range r.GPUs {
		row.Total.Add(g.total(), l.Period.Share(r.Start, r.End))
		row.GPUs++
		if g.IsIdle() {
			row.IdleGPUs++
		}
		row.IsMemoryFull = row.IsMemoryFull || g.IsMemoryFull()
	}
}

func (r *Row) asRecord() Record {
	w := r.Words()
	record := Record{Node: w.FirstNode, Job: Job{Cluster: w.Cluster, ID: r.ID, UID: w.UID, Nodes: int(r.Nodes), State: w.State,
		Start: r.Start, End: r.End}}
	if r.slurmStart != 0 {
		record.SlurmStart = time.Unix(r.slurmStart, 0)
	}
	return record
}

// Rows returns the runs in the order of [Join].
func (l *Listing) Rows() []*Row {
	slices.SortFunc(l.rows, func(a, b *Row) int {
		if order := cmp.Or(b.Start.Compare(a.Start), compareNumbers(b.ID, a.ID)); order != 0 {
			return order
		}
		return cmp.Or(strings.Compare(a.Words().Cluster, b.Words().Cluster), cmp.Compare(a.Words().UID, b.Words().UID))
	})
	return l.rows
}

// SumRows adds up some rows.
func SumRows(rows []*Row) (t Total) {
	for _, r := range rows {
		t.Add(r.Total, 1)
	}
	return t
}

// Len is the number of runs so far.
func (l *Listing) Len() int { return len(l.rows) }
