package archive

import (
	"bytes"
	"encoding/json"
	"errors"
	"hash/maphash"
	"io/fs"
	"strconv"
	"strings"
	"time"

	"github.com/gresgen/gresgen/internal/fileio"
)

const (
	keepName, tidiedName = "keep", ".tidied"
	tidyEvery            = time.Hour
	// margin is kept beyond each period, for a clock that is wrong.
	margin = 2 * day
)

// Keep says for how long this node keeps records. A record stays for the longest period that any node has had since it was stored,
// so a short one on one node deletes nothing.
func (s *Store) Keep(period time.Duration) error {
	name := strconv.Itoa(int((period+day-1)/day)) + "d"
	if info, err := s.site.stat(keepName + "/" + name); err == nil && time.Since(info.ModTime()).Abs() < tidyEvery {
		return nil
	}
	if err := s.site.mkdir(keepName, 0o755); err != nil {
		return err
	}
	keep, err := s.site.sub(keepName, s.site.account, 0o644)
	if err != nil {
		return err
	}
	defer keep.close()
	return keep.write(name, nil)
}

// period is a setting of usage_keep, and when a node last had it.
type period struct {
	length  time.Duration
	lastHad time.Time
}

// expiry tells which records are no longer due to be kept.
type expiry struct {
	now     time.Time
	periods []period
}

// hasPassed reports whether the records of a day, in a file that was written at some time, may go. Each is kept for at least least.
func (e expiry) hasPassed(ended string, written time.Time, least time.Duration) bool {
	end, _ := time.Parse(time.DateOnly, ended) // The file's name was checked.
	keep := least
	for _, p := range e.periods {
		if p.lastHad.Add(margin).After(end) {
			keep = max(keep, p.length)
		}
	}
	before := e.now.Add(-keep - margin)
	return len(e.periods) > 0 && keep > 0 && end.Before(before) && written.Before(e.now.Add(-keep))
}

type tidied struct {
	Format  string    `json:"format"`
	Version int       `json:"version"`
	Time    time.Time `json:"time"`
}

// beginTidying returns the time to go by, or the zero time if another node has tidied lately.
// That is the earlier of this node's clock and the server's, and at most a day after the last, so one wrong clock deletes nothing.
func (s *Store) beginTidying(now time.Time) (time.Time, error) {
	info, err := s.site.stat(tidiedName)
	if err == nil && now.Sub(info.ModTime()).Abs() < tidyEvery {
		return time.Time{}, nil
	}
	var last tidied
	data, _ := s.site.content(tidiedName, maxLineBytes) // The first tidying has none.
	if json.Unmarshal(data, &last) == nil && now.After(last.Time.Add(day)) {
		now = last.Time.Add(day)
	}
	data, _ = json.Marshal(tidied{"gresgen-usage-tidied", 1, now}) // It holds only text, a number and a time.
	if err := s.site.write(tidiedName, data); err != nil {
		return time.Time{}, err
	}
	info, err = s.site.stat(tidiedName)
	if err == nil && info.ModTime().Before(now) {
		now = info.ModTime()
	}
	return now, err
}

// Tidy removes old records, and merges each day's small files. Of all the nodes that call it, about one an hour does the work.
// It does no harm if several do so at once, or if one is killed.
func (s *Store) Tidy(now time.Time) error {
	now, err := s.beginTidying(now)
	if now.IsZero() || err != nil {
		return err
	}
	e, err := s.readPeriods(now)
	if err != nil {
		return err
	}
	err = errors.Join(tidyFolder(s.site, e), s.pruneOld(e))
	users, listErr := s.users.list()
	for _, entry := range users {
		if uid, notNumber := strconv.Atoi(entry.Name()); notNumber == nil && uid > 0 {
			_ = s.withOwn(uid, func(own folder) error { return tidyFolder(own, e) }) // What a user has done there is their own affair.
		} else if isLeftOver(s.users, entry.Name(), now) {
			_, _ = s.users.remove(entry.Name()+"/"+ownName), s.users.remove(entry.Name())
		}
	}
	return errors.Join(err, listErr)
}

func (s *Store) readPeriods(now time.Time) (expiry, error) {
	e := expiry{now: now}
	keep, err := s.site.sub(keepName, s.site.account, 0)
	if err != nil {
		return e, err
	}
	defer keep.close()
	entries, err := keep.list()
	for _, entry := range entries {
		days, notNumber := strconv.Atoi(strings.TrimSuffix(entry.Name(), "d"))
		if notNumber != nil {
			continue
		}
		info, err := keep.stat(entry.Name())
		if err != nil {
			return e, err
		}
		e.periods = append(e.periods, period{time.Duration(days) * day, info.ModTime()})
	}
	return e, err
}

// isLeftOver reports whether a file is that of a writer which was killed.
func isLeftOver(f folder, name string, now time.Time) bool {
	if !strings.HasPrefix(name, tempPrefix) {
		return false
	}
	info, err := f.stat(name)
	return err == nil && now.Sub(info.ModTime()) > day
}

const (
	// Files of less than smallBytes are merged. mergeBytes bounds the work in one folder, and so what a user's files can cost.
	smallBytes = 8 << 20
	mergeBytes = 256 << 20
)

type smallFile struct {
	name string
	extent
}

func tidyFolder(f folder, e expiry) error {
	entries, err := f.list()
	small := map[string][]smallFile{}
	for _, entry := range entries {
		name := entry.Name()
		info, statErr := f.stat(name)
		switch x, isRecords := parseName(name); {
		case statErr != nil || !info.Mode().IsRegular():
		case isRecords && e.hasPassed(x.ended, info.ModTime(), 0), isLeftOver(f, name, e.now),
			strings.HasPrefix(name, runningPrefix) && e.hasPassed(dayOf(info.ModTime()), info.ModTime(), 30*day): // Its node is gone.
			err = errors.Join(err, f.remove(name))
		case isRecords && info.Size() < smallBytes:
			small[x.opened] = append(small[x.opened], smallFile{name, x})
		}
	}
	budget := mergeBytes
	for _, files := range small {
		for len(files) > 1 && budget > 0 && err == nil {
			var merged, bytes int
			merged, bytes, err = merge(f, files)
			files, budget = files[merged:], budget-bytes
		}
	}
	return err
}

// merge replaces the first few files by one, and returns their number and size. It keeps each line that it has, damaged or not.
// A file is removed only once its lines are on the disk again, so every record is always in some file.
func merge(f folder, files []smallFile) (count, size int, err error) {
	var all []byte
	var read []smallFile
	seen, seed := map[uint64]bool{}, maphash.MakeSeed()
	for ; count < len(files) && size < 2*smallBytes; count++ {
		data, err := f.content(files[count].name, smallBytes)
		if fileio.IsGone(err) || errors.Is(err, fs.ErrPermission) {
			continue
		} else if err != nil {
			return count, size, err
		}
		read, size = append(read, files[count]), size+len(data)
		for line := range bytes.Lines(data) {
			if sum := maphash.Bytes(seed, line); !seen[sum] {
				seen[sum], all = true, append(append(all, bytes.TrimSuffix(line, []byte("\n"))...), '\n')
			}
		}
	}
	if len(read) < 2 {
		return count, size, nil
	}
	whole := read[0].extent
	for _, file := range read {
		whole = whole.with(file.extent)
	}
	err = f.write(whole.newName(), all)
	for i := 0; i < len(read) && err == nil; i++ {
		err = f.remove(read[i].name)
	}
	return count, size, err
}
