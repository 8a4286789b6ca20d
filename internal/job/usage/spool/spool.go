// Package spool keeps a node's records on its own disk, until they are safe in usage_dir.
package spool

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gresgen/gresgen/internal/fileio"
	"github.com/gresgen/gresgen/internal/job/usage"
	"github.com/gresgen/gresgen/internal/job/usage/archive"
)

// Spool is a private folder with a folder for each stage, and a file there for each record.
type Spool struct {
	Dir string
	// Spare takes the records while Dir's disk is full or broken. It need not outlast a boot.
	Spare string
}

// Stage is how far a record has got.
type Stage string

// The stages.
const (
	// Waiting records are not in the site's copy yet.
	Waiting Stage = "waiting"
	// NoOwnCopy are there, but not yet in their user's.
	NoOwnCopy Stage = "no-own-copy"
	// Sent are kept only by a node that has found usage_dir empty. It may be a mount point, and the share may yet be mounted over it.
	Sent Stage = "sent"
)

const (
	// MaxWaiting is a week of a node that ends ten jobs a minute.
	MaxWaiting = 100_000
	week       = 7 * 24 * time.Hour
)

// Name is the name of a record's file. Names sort by time.
func Name(r usage.Record) string {
	return fmt.Sprintf("%015d,%s,%s", r.Opened.UnixMilli(), url.QueryEscape(r.ID), url.QueryEscape(r.Node))
}

// File is the path of a record's file.
type File string

// Name is as for the record.
func (f File) Name() string { return filepath.Base(string(f)) }

// Read returns the record.
func (f File) Read() (usage.Record, error) {
	data, err := os.ReadFile(string(f))
	if err != nil {
		return usage.Record{}, err
	}
	return archive.Decode(data)
}

// Move takes the file to another stage.
func (f File) Move(to Stage) error {
	dir := filepath.Join(filepath.Dir(filepath.Dir(string(f))), string(to))
	return cmp.Or(fileio.MakePrivateDir(dir), os.Rename(string(f), filepath.Join(dir, f.Name())))
}

// Remove removes the file.
func (f File) Remove() error {
	if err := os.Remove(string(f)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// IsOld reports whether the record was written more than a week ago.
func (f File) IsOld() bool {
	info, err := os.Stat(string(f))
	return err == nil && time.Since(info.ModTime()) > week
}

// Put writes a record that waits, in the place of any earlier one of its run. One process at a time may call it.
func (s Spool) Put(r usage.Record) error {
	put := func(top string) error {
		dir := filepath.Join(top, string(Waiting))
		err := cmp.Or(fileio.MakePrivateDir(top), fileio.MakePrivateDir(dir))
		if err == nil {
			_, err = fileio.Write(dir, fileio.File{Name: Name(r), Content: archive.Encode(r)})
		}
		return err
	}
	other := s.Spare
	if err := put(s.Dir); err != nil {
		other = s.Dir
		if put(s.Spare) != nil {
			return err
		}
	}
	_ = os.Remove(filepath.Join(other, string(Waiting), Name(r))) // There is seldom one.
	return nil
}

// Has reports whether a run's record waits.
func (s Spool) Has(r usage.Record) bool {
	return slices.ContainsFunc([]string{s.Dir, s.Spare}, func(top string) bool {
		_, err := os.Stat(filepath.Join(top, string(Waiting), Name(r)))
		return err == nil
	})
}

// List returns the files of a stage, the oldest first.
func (s Spool) List(stage Stage) (files []File) {
	for _, top := range []string{s.Dir, s.Spare} {
		dir := filepath.Join(top, string(stage))
		entries, _ := os.ReadDir(dir) // A stage that was never used has no folder.
		for _, entry := range entries {
			if !strings.HasPrefix(entry.Name(), ".") {
				files = append(files, File(filepath.Join(dir, entry.Name())))
			}
		}
	}
	slices.SortStableFunc(files, func(a, b File) int { return strings.Compare(a.Name(), b.Name()) })
	return files
}

// Trim drops the oldest records past a limit.
func (s Spool) Trim(most int) error {
	files := s.List(Waiting)
	return s.Drop(files[:max(len(files)-most, 0)]...)
}

// Drop gives up some records, and counts them. It adds a byte for each to a file, which needs no lock.
func (s Spool) Drop(files ...File) error {
	if len(files) == 0 {
		return nil
	}
	count, err := os.OpenFile(s.DroppedPath(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	for _, f := range files {
		if os.Remove(string(f)) == nil {
			_, err = count.WriteString("\n")
		}
	}
	return errors.Join(err, count.Close())
}

// DroppedPath is the file that has a line for each record that was dropped. An admin who has seen it may remove it.
func (s Spool) DroppedPath() string { return filepath.Join(s.Dir, "dropped") }

// Dropped counts the records that were dropped.
func (s Spool) Dropped() int {
	info, err := os.Stat(s.DroppedPath())
	if err != nil {
		return 0
	}
	return int(info.Size())
}
