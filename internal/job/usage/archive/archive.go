// Package archive stores jobs' records in a folder that many nodes may share, and finds them again.
//
//	UID/2026-03-14   a line for each node of each job that ended on that day, in UTC
//	UID/running/NODE a line for each job that the user has on the node
//	nodes/NODE       the users who have such a file
//
// All folders are root's. A user may read the files below their own UID.
package archive

import (
	"encoding/json"
	"path/filepath"
	"strconv"
	"time"

	"github.com/gresgen/gresgen/internal/job/usage"
)

// Dir is the setting usage_dir.
type Dir string

const (
	format, version = "gresgen-usage-record", 1
	runningName     = "running"
	// maxLineBytes bounds a record. One with 64 partitions takes 20 KiB.
	maxLineBytes = 1 << 20
)

type line struct {
	Format  string `json:"format"`
	Version int    `json:"version"`
	usage.Record
}

func encode(r usage.Record) ([]byte, error) {
	data, err := json.Marshal(line{format, version, r})
	return append(data, '\n'), err
}

func (d Dir) user(uid int) string { return filepath.Join(string(d), strconv.Itoa(uid)) }

func day(t time.Time) string { return t.UTC().Format(time.DateOnly) }
