package usage

import (
	"cmp"
	"slices"
	"strings"
	"time"
)

// By is what jobs are grouped by.
type By string

// The groupings.
const (
	ByUser    By = "user"
	ByAccount By = "account"
	ByNode    By = "node"
)

// Group is the sum for one user, account or node.
type Group struct {
	Name          string   `json:"name"`
	GPUHours      float64  `json:"gpu_hours"`
	MeasuredHours float64  `json:"measured_gpu_hours"`
	IdleHours     *float64 `json:"idle_gpu_hours"`
	Busy          *float64 `json:"busy"`
	Joules        *float64 `json:"energy_joules"`
}

// Groups sums up records, without keeping them.
type Groups struct {
	By    By
	Since time.Time

	totals map[string]*Total
}

// Add counts a record. One that began before Since counts in proportion.
func (g *Groups) Add(r Record) {
	if r.End.Before(g.Since) {
		return
	}
	share := 1.0
	if r.Start.Before(g.Since) {
		share = r.End.Sub(g.Since).Seconds() / r.End.Sub(r.Start).Seconds()
	}
	name := r.User
	switch g.By {
	case ByAccount:
		name = r.Account
	case ByNode:
		name = r.Node
	case ByUser:
	}
	if g.totals == nil {
		g.totals = map[string]*Total{}
	}
	if g.totals[name] == nil {
		g.totals[name] = &Total{}
	}
	g.totals[name].Add(r.Total, share)
}

// WorstFirst returns the groups in the order of their idle time.
func (g *Groups) WorstFirst() []Group {
	const hour, places = 3600, 6
	groups := make([]Group, 0, len(g.totals))
	for name, t := range g.totals {
		group := Group{
			Name: name, GPUHours: round(t.GPUSeconds/hour, places), MeasuredHours: round(t.MeasuredSeconds/hour, places),
			Busy: roundKnown(t.Busy, 4), Joules: roundKnown(t.Joules, 3),
		}
		if idle := t.IdleSeconds(); idle != nil {
			group.IdleHours = pointer(round(*idle/hour, places))
		}
		groups = append(groups, group)
	}
	slices.SortFunc(groups, func(a, b Group) int {
		return cmp.Or(cmp.Compare(valueOf(b.IdleHours), valueOf(a.IdleHours)), cmp.Compare(b.GPUHours, a.GPUHours),
			strings.Compare(a.Name, b.Name))
	})
	return groups
}
