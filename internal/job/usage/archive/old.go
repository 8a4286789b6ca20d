package archive

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"sync"

	"github.com/gresgen/gresgen/internal/fileio"
	"github.com/gresgen/gresgen/internal/job/usage"
)

// gresgen 0.3 stored gresgen-usage-record 1, a line of JSON for each, in folders of root's. Its nodes may still do so.
//
//	UID/2026-03-14    the runs that ended on that day, in UTC
//	UID/running/NODE  those that run on a node
const oldRunningName = "running"

// oldUsers returns the users who have such a folder: all of them, or only this one.
func (d Dir) oldUsers(all bool) (uids []int) {
	if !all {
		if _, err := os.Lstat(filepath.Join(string(d), strconv.Itoa(os.Geteuid()))); err != nil {
			return nil
		}
		return []int{os.Geteuid()}
	}
	entries, _ := os.ReadDir(string(d)) // 0.3 could not store in a folder that root cannot list.
	for _, entry := range entries {
		if uid, err := strconv.Atoi(entry.Name()); err == nil && strconv.Itoa(uid) == entry.Name() {
			uids = append(uids, uid)
		}
	}
	return uids
}

// oldFolder opens a folder of 0.3, and lists it.
func (d Dir) oldFolder(uid int, sub string) (f folder, entries []fs.DirEntry, err error) {
	top, err := os.Stat(string(d))
	if err != nil {
		return f, nil, err
	}
	f.account = account{os.Geteuid(), os.Getegid()}
	path := string(d)
	for _, name := range []string{strconv.Itoa(uid), sub} {
		path = filepath.Join(path, name)
		info, err := os.Lstat(path)
		if err != nil {
			return f, nil, err
		}
		owner := ownerOf(info)
		if !info.IsDir() || othersCanWrite(info) || owner.uid != 0 && owner.uid != ownerOf(top).uid {
			return f, nil, fmt.Errorf("%s is not a folder that only the site can write to, and is left out", path)
		}
		if os.Geteuid() == 0 { // The folder may have been given to another account since, with all that is in it.
			f.account = owner
		}
	}
	err = f.do(func() error {
		f.root, err = os.OpenRoot(path)
		return err
	})
	if err == nil {
		entries, err = f.list()
	}
	return f, entries, err
}

func (s *search) readOldRunning(uid int) {
	s.readOld(uid, oldRunningName, func(name string) bool { return !isHidden(name) }, s.takeRunning)
}

func (s *search) readOldDays(uid int) {
	s.readOld(uid, "", func(name string) bool {
		if isDay(name) {
			s.Oldest = min(cmp.Or(s.Oldest, name), name)
		}
		return isDay(name) && name >= dayOf(s.Since) && (!s.OnlyRunning || name >= dayOf(s.Now.Add(-day)))
	}, s.takeFinal)
}

// readOld reads the latest day first, since a run that was stored twice is more complete there.
func (s *search) readOld(uid int, sub string, wanted func(name string) bool, take func(entry) error) {
	f, entries, err := s.Dir.oldFolder(uid, sub)
	if f.root != nil {
		defer f.close()
	}
	if err != nil && !fileio.IsGone(err) {
		s.damage(err.Error())
	}
	slices.SortFunc(entries, func(a, b fs.DirEntry) int { return cmp.Compare(b.Name(), a.Name()) })
	name := sync.OnceValue(func() string { return userName(uid) })
	for _, file := range entries {
		if !wanted(file.Name()) {
			continue
		}
		// Without ACLs, 0.3 gave the file to its user, who could put another's name into it.
		info, err := f.stat(file.Name())
		isUsers := err == nil && ownerOf(info).uid == uid && uid != 0 && uid != os.Geteuid()
		_ = s.readFile(f, file.Name(), func(line []byte) (entry, error) { // One that has gone was too old.
			e, err := s.parseOld(line, uid)
			if isUsers {
				e.User = cmp.Or(name(), e.User)
			}
			return e, err
		}, take)
	}
}

func userName(uid int) string {
	if u, err := user.LookupId(strconv.Itoa(uid)); err == nil {
		return u.Username
	}
	return ""
}

// parseOld decodes as little as it can: a search for ids only the lines with one, and a sum only what comes before the GPUs.
func (s *search) parseOld(line []byte, uid int) (entry, error) {
	head, _, hasGPUs := bytes.Cut(line, []byte(`,"gpus":`))
	isWhole := hasGPUs && bytes.HasPrefix(line, []byte(`{"format":`)) && bytes.HasSuffix(line, []byte("}"))
	if id := member(head, `"id":"`); isWhole && s.IDs != nil && id != "" && !s.IDs.Match(id, member(head, `"alias":"`)) {
		return entry{}, errSkip
	}
	text := line
	if isWhole && s.SkipTypes && bytes.Contains(head, []byte(`"total":`)) {
		text = append(slices.Clip(head), '}')
	}
	var old struct {
		Format  string
		Version int
		usage.Record
	}
	switch err := json.Unmarshal(text, &old); {
	case old.Format == format && old.Version > 1:
		return entry{}, fmt.Errorf("a record of version %d needs a later gresgen", old.Version)
	case err != nil:
		return entry{}, errDamaged
	case old.Format != format || old.UID != uid:
		return entry{}, errors.New("a line that is no record of this user is left out")
	}
	old.Cluster, old.Opened = "", old.Start
	return entry{old.Summary(), line}, nil
}

// member returns the text that follows a key, up to the next quote.
func member(object []byte, key string) string {
	_, rest, _ := bytes.Cut(object, []byte(key))
	value, _, _ := bytes.Cut(rest, []byte(`"`))
	return string(value)
}

// pruneOld keeps the records of 0.3 for at least its default period, since its nodes do not say what theirs is.
func (s *Store) pruneOld(e expiry) (err error) {
	const oldDefault = 90 * day
	dir := Dir(s.top.root.Name())
	for _, uid := range dir.oldUsers(true) {
		for _, sub := range []string{"", oldRunningName} {
			f, entries, openErr := dir.oldFolder(uid, sub)
			for _, entry := range entries {
				info, gone := f.stat(entry.Name())
				if gone != nil || !info.Mode().IsRegular() || sub == "" && !isDay(entry.Name()) {
					continue
				}
				ended := entry.Name()
				if sub != "" {
					ended = dayOf(info.ModTime())
				}
				if e.hasPassed(ended, info.ModTime(), oldDefault) {
					err = errors.Join(err, f.remove(entry.Name()))
				}
			}
			if openErr == nil {
				f.close()
			}
		}
	}
	return err
}
