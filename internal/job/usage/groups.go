package usage

import (
	"cmp"
	"fmt"
	"hash/maphash"
	"slices"
	"strconv"
	"strings"
	"time"
)

// By is what jobs are grouped by.
type By string

// The groupings.
const (
	ByUser      By = "user"
	ByAccount   By = "account"
	ByPartition By = "partition"
	ByNode      By = "node"
	ByType      By = "type"
	ByCluster   By = "cluster"
	ByDay       By = "day"
	ByJob       By = "job"
)

var groupings = [...]By{ByUser, ByAccount, ByPartition, ByNode, ByType, ByCluster, ByDay, ByJob}

// ParseBy reads a list such as account,user.
func ParseBy(text string) (list []By, err error) {
	for name := range strings.SplitSeq(strings.ToLower(text), ",") {
		by := By(strings.TrimSpace(name))
		if !slices.Contains(groupings[:], by) || slices.Contains(list, by) {
			return nil, fmt.Errorf("must be one or more of %s, with commas between them", strings.Trim(fmt.Sprint(groupings), "[]"))
		}
		list = append(list, by)
	}
	return list, nil
}

// Group is the sum for one user, account or the like.
type Group struct {
	// Name is Keys with commas between them.
	Name          string   `json:"name"`
	GPUHours      float64  `json:"gpu_hours"`
	MeasuredHours float64  `json:"measured_gpu_hours"`
	IdleHours     *float64 `json:"idle_gpu_hours"`
	Busy          *float64 `json:"busy"`
	Joules        *float64 `json:"energy_joules"`
	Jobs          int      `json:"jobs"`
	// Keys has a value for each grouping, in their order.
	Keys []string `json:"keys,omitempty"`
}

// Groups sums up records, without keeping them. A run counts in proportion to its time in the period, and in each day.
type Groups struct {
	By     []By
	Period Period

	sums map[groupKey]*groupSum
	all  groupSum
	// counted has a hash for each run in each group, so that a job on several nodes counts once.
	counted map[uint64]struct{}
	seed    maphash.Seed
	// clusters is the set of those that were seen.
	clusters map[string]bool
}

type groupKey struct {
	values [len(groupings)]string
	// cluster keeps two clusters' jobs with one id apart.
	cluster string
}

type groupSum struct {
	Total
	number, jobs int
}

// Add counts a record.
func (g *Groups) Add(s Summary) {
	if !g.Period.Overlaps(s.Start, s.End) {
		return
	}
	if g.sums == nil {
		g.sums, g.counted, g.seed, g.clusters = map[groupKey]*groupSum{}, map[uint64]struct{}{}, maphash.MakeSeed(), map[string]bool{}
	}
	if !g.clusters[s.Cluster] {
		g.clusters[strings.Clone(s.Cluster)] = true
	}
	for _, part := range g.parts(s) {
		share := part.Share(s.Start, s.End)
		for _, t := range s.Types {
			g.addTo(g.sum(s, t.Type, part.Since), s, t.Total, share)
			g.addTo(&g.all, s, t.Total, share)
		}
	}
}

// parts returns the period or, for a sum by day, its part of each local day on which a run ran.
func (g *Groups) parts(s Summary) (parts []Period) {
	if !slices.Contains(g.By, ByDay) {
		return []Period{g.Period}
	}
	const mostDays = 4000 // A record with a wrong clock must not make millions.
	from, to := g.Period.Clip(s.Start, s.End)
	for len(parts) < mostDays {
		year, month, day := from.Local().Date()
		next := time.Date(year, month, day+1, 0, 0, 0, 0, time.Local)
		if !next.After(from) { // Summer time has skipped midnight.
			next = next.Add(time.Hour)
		}
		if !next.Before(to) {
			break
		}
		parts, from = append(parts, Period{from, next}), next
	}
	return append(parts, Period{from, g.Period.Until})
}

func (g *Groups) sum(s Summary, gpuType string, day time.Time) *groupSum {
	var key groupKey
	for i, by := range g.By {
		value := &key.values[i]
		switch by {
		case ByUser:
			*value = s.User
			if s.User == "" {
				*value = strconv.Itoa(s.UID)
			}
		case ByAccount:
			*value = s.Account
		case ByPartition:
			*value = s.Partition
		case ByNode:
			*value = s.Node
		case ByType:
			*value = gpuType
		case ByCluster:
			*value = s.Cluster
		case ByDay:
			*value = day.Local().Format(time.DateOnly)
		case ByJob:
			*value, key.cluster = cmp.Or(s.Alias, s.ID), s.Cluster
		}
	}
	sum := g.sums[key]
	if sum == nil {
		sum = &groupSum{number: len(g.sums) + 1}
		g.sums[key] = sum
	}
	return sum
}

func (g *Groups) addTo(sum *groupSum, s Summary, t Total, share float64) {
	sum.Add(t, share)
	type run struct {
		cluster, id string
		uid, group  int
		start       int64
	}
	key := maphash.Comparable(g.seed, run{s.Cluster, s.ID, s.UID, sum.number, s.SlurmStart.Unix()})
	if _, isCounted := g.counted[key]; !isCounted {
		g.counted[key] = struct{}{}
		sum.jobs++
	}
}

// Total is the sum of all groups. A job that is in several counts once.
func (g *Groups) Total() Group {
	total := g.all.AsGroup(g.all.jobs)
	total.Name = "total"
	return total
}

// AsGroup returns the total of some jobs in hours.
func (t Total) AsGroup(jobs int) Group {
	const hour, places = 3600, 6
	group := Group{
		Jobs: jobs, GPUHours: round(t.GPUSeconds/hour, places), MeasuredHours: round(t.MeasuredSeconds/hour, places),
		Busy: roundKnown(t.Busy, 4), Joules: roundKnown(t.Joules, 3),
	}
	if idle := t.IdleSeconds(); idle != nil {
		group.IdleHours = pointer(round(*idle/hour, places))
	}
	return group
}

// Sorted returns the groups with the most idle time first or, if they are by day first, in the order of their days.
func (g *Groups) Sorted() []Group {
	groups := make([]Group, 0, len(g.sums))
	delete(g.clusters, "")
	for key, sum := range g.sums {
		group := sum.AsGroup(sum.jobs)
		group.Keys = slices.Clone(key.values[:len(g.By)])
		if key.cluster != "" && len(g.clusters) > 1 && !slices.Contains(g.By, ByCluster) {
			job := slices.Index(g.By, ByJob)
			group.Keys[job] = key.cluster + ":" + group.Keys[job]
		}
		group.Name = strings.Join(group.Keys, ",")
		groups = append(groups, group)
	}
	slices.SortFunc(groups, func(a, b Group) int {
		if g.By[0] == ByDay && a.Keys[0] != b.Keys[0] {
			return strings.Compare(a.Keys[0], b.Keys[0])
		}
		return cmp.Or(cmp.Compare(valueOf(b.IdleHours), valueOf(a.IdleHours)), cmp.Compare(b.GPUHours, a.GPUHours),
			slices.Compare(a.Keys, b.Keys))
	})
	return groups
}
