package archive

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gresgen/gresgen/internal/fileio"
	"github.com/gresgen/gresgen/internal/job/usage"
)

// Reader finds one user's records or, for root, everyone's.
type Reader struct {
	Dir Dir
	UID int
	Now time.Time
	// Warn is told of each file or line that is passed over.
	Warn func(error)

	buffer []byte
}

// Find returns every run of the jobs with some ids, the latest first.
func (r *Reader) Find(ids []string) ([]usage.Job, error) {
	uids, err := r.readable()
	var records []usage.Record
	for _, uid := range uids {
		records = append(records, r.find(uid, ids, time.Time{})...)
	}
	return usage.Join(records), err
}

func (r *Reader) find(uid int, ids []string, since time.Time) (records []usage.Record) {
	var needles [][]byte
	for _, id := range ids {
		needles = append(needles, []byte(`"id":"`+id+`"`), []byte(`"alias":"`+id))
	}
	mayMatch := func(head []byte) bool {
		return slices.ContainsFunc(needles, func(needle []byte) bool { return bytes.Contains(head, needle) })
	}
	r.each(uid, since, mayMatch, whole, func(record usage.Record) {
		if slices.ContainsFunc(ids, record.Matches) {
			records = append(records, record)
		}
	})
	return records
}

// Latest returns the last jobs of the reader's own.
func (r *Reader) Latest(count int) ([]usage.Job, error) {
	if _, err := r.readable(); err != nil {
		return nil, err
	}
	var ids []string
	var since time.Time
	running, days := r.files(r.UID)
	slices.Reverse(days)
	for _, f := range slices.Concat(running, days) {
		var heads []usage.Record
		r.scan(f, nil, headOnly, func(head usage.Record) { heads = append(heads, head) })
		for _, head := range slices.Backward(heads) {
			if len(ids) < count && !slices.Contains(ids, head.ID) {
				ids = append(ids, head.ID)
				if since.IsZero() || head.Start.Before(since) {
					since = head.Start
				}
			}
		}
		if len(ids) == count {
			break
		}
	}
	records := slices.DeleteFunc(r.find(r.UID, ids, since), func(record usage.Record) bool { return !slices.Contains(ids, record.ID) })
	jobs := usage.Join(records)
	return jobs[:min(len(jobs), count)], nil
}

// Sum adds all records to groups.
func (r *Reader) Sum(groups *usage.Groups) error {
	uids, err := r.readable()
	for _, uid := range uids {
		r.each(uid, groups.Since, nil, headOnly, groups.Add)
	}
	return err
}

// readable returns the users whose records the reader may see.
func (r *Reader) readable() ([]int, error) {
	if r.UID == 0 {
		return r.Dir.users()
	}
	_, err := os.Stat(string(r.Dir))
	return []int{r.UID}, err
}

func (d Dir) users() (uids []int, err error) {
	entries, err := os.ReadDir(string(d))
	for _, entry := range entries {
		if uid, err := strconv.Atoi(entry.Name()); err == nil && strconv.Itoa(uid) == entry.Name() {
			uids = append(uids, uid)
		}
	}
	return uids, err
}

// each visits a user's records, from the day of since on.
func (r *Reader) each(uid int, since time.Time, wanted func(head []byte) bool, extent extent, visit func(usage.Record)) {
	type key struct {
		node, id string
		start    int64
	}
	keyOf := func(record usage.Record) key { return key{record.Node, record.ID, record.Start.UnixMilli()} }
	// A job that ends is first added to its day, and then taken out of the running ones. In this order it is never missed.
	running, _ := r.files(uid)
	open := map[key]usage.Record{}
	for _, f := range running {
		r.scan(f, wanted, extent, func(record usage.Record) { open[keyOf(record)] = record })
	}
	_, days := r.files(uid)
	for _, f := range days {
		if filepath.Base(f.path) >= day(since) {
			r.scan(f, wanted, extent, func(record usage.Record) {
				delete(open, keyOf(record))
				visit(record)
			})
		}
	}
	for _, record := range open {
		if !record.Due.IsZero() && r.Now.After(record.Due) {
			record.State, record.IncompleteBecause = usage.Incomplete, record.Node+" has stopped reporting"
		}
		visit(record)
	}
}

type file struct {
	path string
	uid  int
}

// files lists a user's files: those of running jobs, and those of the days in rising order.
func (r *Reader) files(uid int) (running, days []file) {
	list := func(dir string, isRecord func(name string) bool) (files []file, trusted bool) {
		info, err := os.Lstat(dir)
		if err == nil && (!info.IsDir() || othersCanWrite(info) || r.UID == 0 && !isOurs(info)) {
			err = fmt.Errorf("%s is not a folder that only root can write to, and is ignored", dir)
		}
		var entries []os.DirEntry
		if err == nil {
			entries, err = os.ReadDir(dir)
		}
		r.warn(err)
		for _, entry := range entries {
			if entry.Type().IsRegular() && isRecord(entry.Name()) {
				files = append(files, file{filepath.Join(dir, entry.Name()), uid})
			}
		}
		return files, err == nil
	}
	days, trusted := list(r.Dir.user(uid), isDay)
	if trusted {
		running, _ = list(filepath.Join(r.Dir.user(uid), runningName), func(name string) bool { return !strings.HasPrefix(name, ".") })
	}
	return running, days
}

func (r *Reader) warn(err error) {
	if ignoreMissing(err) != nil {
		r.Warn(err)
	}
}

// extent is how much of a record to decode. The head is all but its GPUs and faults.
type extent bool

const whole, headOnly extent = true, false

// scan visits the records in a file. wanted, which may be nil, saves decoding most of them.
func (r *Reader) scan(from file, wanted func(head []byte) bool, extent extent, visit func(usage.Record)) {
	f, err := open(from.path, os.O_RDONLY)
	if err != nil {
		r.warn(err)
		return
	}
	defer f.Close()
	if r.buffer == nil {
		r.buffer = make([]byte, maxLineBytes)
	}
	decoded, _ := fileio.Decode(f)
	lines := bufio.NewScanner(decoded)
	lines.Buffer(r.buffer, maxLineBytes)
	number, warned := 1, false
	for ; lines.Scan(); number++ {
		text := bytes.TrimSpace(lines.Bytes())
		head, _, hasGPUs := bytes.Cut(text, []byte(`,"gpus":`))
		if len(text) == 0 || wanted != nil && !wanted(head) {
			continue
		}
		if extent == headOnly && hasGPUs && bytes.HasSuffix(text, []byte("}")) {
			text = append(head, '}') //nolint:gocritic // It overwrites the rest of the line on purpose.
		}
		record, err := decode(text, from.uid)
		if err == nil {
			visit(record)
		} else if !warned {
			r.Warn(fmt.Errorf("%s:%d: %w", from.path, number, err))
			warned = true
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		r.Warn(fmt.Errorf("%s:%d: longer than the limit of 1 MiB; the rest of the file is ignored", from.path, number))
	} else {
		r.warn(lines.Err())
	}
}

func decode(text []byte, uid int) (usage.Record, error) {
	var l line
	switch err := json.Unmarshal(text, &l); {
	case l.Format == format && l.Version > version:
		return l.Record, fmt.Errorf("a record of version %d needs a later gresgen", l.Version)
	case err != nil:
		return l.Record, fmt.Errorf("a damaged record is ignored: %w", err)
	case l.Format != format || l.UID != uid:
		return l.Record, errors.New("a line that is no record of this user is ignored")
	}
	return l.Record, nil
}
