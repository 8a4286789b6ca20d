package usage

import (
	"slices"
	"time"
)

// Summary is the part of a record by which it is selected and summed up.
type Summary struct {
	Cluster, Node, ID, Alias string
	UID                      int
	User, Account, Partition string

	Opened, SlurmStart, Start, End time.Time
	Types                          []TypeTotal
}

// TypeTotal sums up a record's GPUs of one type.
type TypeTotal struct {
	Type string
	Total
}

// Summary returns the record's summary. Without its GPUs, it has the total under no type.
func (r Record) Summary() Summary {
	s := Summary{
		Cluster: r.Cluster, Node: r.Node, ID: r.ID, Alias: r.Alias, UID: r.UID, User: r.User, Account: r.Account, Partition: r.Partition,
		Opened: r.Opened, SlurmStart: r.SlurmStart, Start: r.Start, End: r.End,
	}
	for _, g := range r.GPUs {
		i := slices.IndexFunc(s.Types, func(t TypeTotal) bool { return t.Type == g.Type })
		if i < 0 {
			i, s.Types = len(s.Types), append(s.Types, TypeTotal{Type: g.Type})
		}
		s.Types[i].Add(g.total(), 1)
	}
	if r.GPUs == nil {
		s.Types = []TypeTotal{{Total: r.Total}}
	}
	return s
}
