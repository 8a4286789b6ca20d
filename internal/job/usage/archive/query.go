package archive

import (
	"slices"
	"strconv"

	"github.com/gresgen/gresgen/internal/job/usage"
	"github.com/gresgen/gresgen/slurmconf"
)

// Query selects records. What is empty selects all.
type Query struct {
	IDs *usage.IDs
	usage.Period
	// Users holds names or ids.
	Users, Accounts, Partitions, Clusters []string
	Nodes                                 *slurmconf.HostList
	// OnlyRunning leaves out the runs that have ended, and OnlyOwn those of other users.
	OnlyRunning, OnlyOwn bool
	// SkipTypes allows a summary to have all its GPUs under one type, which is quicker for the records of 0.3.
	SkipTypes bool
}

// Matches reports whether a record is selected, as far as its summary tells.
func (q Query) Matches(s usage.Summary) bool {
	allows := func(list []string, value string) bool { return len(list) == 0 || slices.Contains(list, value) }
	return (q.IDs == nil || q.IDs.Match(s.ID, s.Alias)) && q.Overlaps(s.Start, s.End) &&
		(allows(q.Users, s.User) || allows(q.Users, strconv.Itoa(s.UID))) &&
		allows(q.Accounts, s.Account) && allows(q.Partitions, s.Partition) &&
		(allows(q.Clusters, s.Cluster) || s.Cluster == "" && q.IDs != nil) && (q.Nodes == nil || q.Nodes.Contains(s.Node))
}

// mayMatch reports whether a file can have a record that is selected.
func (q Query) mayMatch(e extent) bool {
	return (q.IDs == nil || q.IDs.AnyWithin(e.lowID, e.highID)) && e.ended >= dayOf(q.Since) &&
		(q.Until.IsZero() || e.opened <= dayOf(q.Until))
}
