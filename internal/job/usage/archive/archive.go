// Package archive stores jobs' records in a folder that many nodes share, and finds them again.
//
//	.gresgen-usage             tells the folder from an empty mount point
//	site/FILE                  the records of runs that have ended; only these count in the site's reports
//	site/running,CLUSTER,NODE  a node's other records
//	site/keep/DAYS             a period for which some node keeps records
//	users/UID/own/             a user's copy of their own records, in files of the same two kinds
//
// It needs no lock, no append, no ACL and no power of root's on the file server. Every file is written whole and renamed into place,
// by the account that owns the folder or by the user whose copy it is. A record may be there twice, and readers count it once.
package archive

import (
	"crypto/rand"
	"fmt"
	"math"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/gresgen/gresgen/internal/job/usage"
)

// Dir is the setting usage_dir.
type Dir string

const (
	markName, siteName, usersName, ownName = ".gresgen-usage", "site", "users", "own"
	runningPrefix                          = "running,"
	day                                    = 24 * time.Hour
)

// extent is what a file's name says of its records, so that a reader opens only the files that it needs.
type extent struct {
	// opened is the day on which they all began, and ended that on which the last one ended, in UTC.
	opened, ended string
	// lowID and highID bound their ids, and those of their arrays.
	lowID, highID int
}

func dayOf(t time.Time) string { return t.UTC().Format(time.DateOnly) }

func extentOf(r usage.Record) extent {
	e := extent{opened: dayOf(r.Start), ended: dayOf(r.End), lowID: math.MaxInt}
	for _, id := range []string{r.ID, r.Alias} {
		if number, known := usage.BaseID(id); known {
			e.lowID, e.highID = min(e.lowID, number), max(e.highID, number)
		}
	}
	return e
}

func (e extent) with(other extent) extent {
	return extent{min(e.opened, other.opened), max(e.ended, other.ended), min(e.lowID, other.lowID), max(e.highID, other.highID)}
}

// newName returns a name that no other file has, such as 2026-03-14_2026-03-15_4242_4300_QW3RTY7AB2CD4EF5.
func (e extent) newName() string {
	return fmt.Sprintf("%s_%s_%d_%d_%s", e.opened, e.ended, e.lowID, e.highID, rand.Text()[:16])
}

func parseName(name string) (e extent, isRecords bool) {
	parts := strings.Split(name, "_")
	if len(parts) != 5 || !isDay(parts[0]) || !isDay(parts[1]) {
		return e, false
	}
	low, lowErr := strconv.Atoi(parts[2])
	high, highErr := strconv.Atoi(parts[3])
	return extent{parts[0], parts[1], low, high}, lowErr == nil && highErr == nil
}

func isDay(name string) bool {
	_, err := time.Parse(time.DateOnly, name)
	return err == nil
}

// Node names a node among those of all clusters.
type Node struct {
	Cluster string `json:"cluster"`
	Name    string `json:"name"`
}

// NodeOf returns the node that has made a record.
func NodeOf(r usage.Record) Node { return Node{r.Cluster, r.Node} }

func (n Node) fileName() string {
	return runningPrefix + url.QueryEscape(n.Cluster) + "," + url.QueryEscape(n.Name)
}
