package archive

import (
	"cmp"
	"errors"
	"fmt"
	"hash/maphash"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gresgen/gresgen/internal/fileio"
	"github.com/gresgen/gresgen/internal/job/usage"
)

// Reader finds the site's records or, for a user who may not read those, the user's own.
type Reader struct {
	Dir Dir
	Now time.Time

	// OwnOnly is set once a search has been only in the user's own records.
	OwnOnly bool
	// Damage names each file of which a search had to leave something out.
	Damage []string
	// Oldest is the day of the oldest record that a search has come across, or "".
	Oldest string

	buffer []byte
}

// Records visits each selected record once, in no fixed order.
func (r *Reader) Records(q Query, visit func(usage.Record)) error {
	q.SkipTypes = true
	return r.search(q, func(e entry) error {
		record, err := e.record()
		if err != nil {
			return err
		}
		if record.State == usage.Running && !record.StaleAfter.IsZero() && r.Now.After(record.StaleAfter) {
			record.State, record.IncompleteBecause = usage.Incomplete, record.Node+" has stopped reporting"
		}
		if !q.OnlyRunning || record.State == usage.Running {
			visit(record)
		}
		return nil
	})
}

// Summaries is a quicker Records.
func (r *Reader) Summaries(q Query, visit func(usage.Summary)) error {
	return r.search(q, func(e entry) error {
		visit(e.Summary)
		return nil
	})
}

// search is one pass over the folder.
type search struct {
	*Reader
	Query
	visit func(entry) error

	// running holds the records that may have been replaced by a final one, and seen the final ones so far.
	running map[uint64]entry
	seen    map[uint64]struct{}
	seed    maphash.Seed
	// hasOld is set if there are records of 0.3, which name no cluster.
	hasOld bool
}

// run is what all copies of a record have in common, apart from the cluster.
type run struct {
	node, id, cluster string
	uid               int
	opened            int64
}

func (s *search) key(e entry, cluster string) uint64 {
	return maphash.Comparable(s.seed, run{e.Node, e.ID, cluster, e.UID, e.Opened.UnixMilli()})
}

// A run that ends is first added to the final records, and then taken out of the running ones. In this order it is never missed.
func (r *Reader) search(q Query, visit func(entry) error) error {
	s := &search{Reader: r, Query: q, visit: visit, running: map[uint64]entry{}, seen: map[uint64]struct{}{}, seed: maphash.MakeSeed()}
	info, err := os.Stat(string(r.Dir))
	if err != nil {
		return err
	}
	records, isSites, err := r.open(ownerOf(info), q.OnlyOwn)
	if err != nil {
		return err
	}
	r.OwnOnly = r.OwnOnly || !isSites
	oldUsers := r.Dir.oldUsers(isSites && !q.OnlyOwn)
	s.hasOld = len(oldUsers) > 0
	for _, uid := range oldUsers {
		s.readOldRunning(uid)
	}
	if records.root != nil {
		defer records.close()
		if err := s.readFolder(records); err != nil {
			return err
		}
	}
	for _, uid := range oldUsers {
		s.readOldDays(uid)
	}
	for _, e := range s.running {
		_ = visit(e) // It was decoded when it was read.
	}
	return nil
}

// open returns the site's folder if this user may read it, or else the user's own. Its root is nil if there is none yet.
func (r *Reader) open(owner account, ownOnly bool) (f folder, isSites bool, err error) {
	f.account = account{os.Geteuid(), os.Getegid()}
	isOwner := f.uid == 0 || f.uid == owner.uid
	if f.uid == 0 {
		f.account, ownOnly = owner, false
	}
	open := func(path string, uid int) error {
		return f.do(func() error {
			info, err := os.Lstat(path)
			if err == nil && (!info.IsDir() || ownerOf(info).uid != uid || othersCanWrite(info)) {
				return fmt.Errorf("%s is not a folder that only user %d can write to, so its records are not believed", path, uid)
			}
			f.root, err = os.OpenRoot(path)
			return err
		})
	}
	if !ownOnly {
		err = open(filepath.Join(string(r.Dir), siteName), owner.uid)
		isMissing := errors.Is(err, fs.ErrNotExist)
		if isMissing && isOwner {
			return f, true, nil
		} else if isOwner || !isMissing && !errors.Is(err, fs.ErrPermission) {
			return f, true, withSquashHint(err)
		}
	}
	err = open(filepath.Join(string(r.Dir), usersName, strconv.Itoa(f.uid), ownName), f.uid)
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return f, false, err
}

func (s *search) readFolder(f folder) error {
	entries, err := f.list()
	if err != nil {
		return err
	}
	for _, entry := range entries {
		name := entry.Name()
		e, isRecords := parseName(name)
		switch {
		case isRecords:
			s.Oldest = min(cmp.Or(s.Oldest, e.opened), e.opened)
		case strings.HasPrefix(name, runningPrefix):
			node, _ := url.QueryUnescape(name[strings.LastIndex(name, ",")+1:]) // A name that is not ours is no node's.
			if s.Nodes != nil && !s.Nodes.Contains(node) {
				continue
			}
			// A file that NFS calls stale has been replaced, and the second try opens the new one.
			if fileio.IsGone(s.readFile(f, name, parseLine, s.takeRunning)) {
				_ = s.readFile(f, name, parseLine, s.takeRunning)
			}
		case !isHidden(name) && name != keepName:
			s.damage(f.path(name) + " is no file of records, and is left out")
		}
	}
	return eachFile(f, s.mayMatchFile, func(name string) error { return s.readFile(f, name, parseLine, s.takeFinal) })
}

// mayMatchFile also lets a search for running jobs find the final records that have replaced some.
func (s *search) mayMatchFile(e extent) bool {
	if !s.OnlyRunning {
		return s.mayMatch(e)
	}
	for _, running := range s.running {
		if id, _ := usage.BaseID(running.ID); e.lowID <= id && id <= e.highID && e.ended >= dayOf(running.End) {
			return true
		}
	}
	return false
}

// errSkip is for a line that a quick look has ruled out.
var errSkip = errors.New("not selected")

// readFile names any damage, and returns an error only if the file is gone.
func (s *search) readFile(f folder, name string, parse func([]byte) (entry, error), take func(entry) error) error {
	if s.buffer == nil {
		s.buffer = make([]byte, maxLineBytes)
	}
	separator := ": "
	err := f.read(name, func(file io.Reader, size int64) error {
		const mostBytes = 1 << 30
		if size > mostBytes {
			return errors.New("larger than the limit of 1 GiB, and left out")
		} else if size == 0 {
			return errors.New("is empty")
		}
		separator = ":"
		decoded, _ := fileio.Decode(file)
		return eachLine(decoded, s.buffer, func(line []byte) error {
			e, err := parse(line)
			if errors.Is(err, errSkip) || err == nil && s.OnlyOwn && e.UID != os.Geteuid() {
				return nil
			} else if err != nil {
				return err
			}
			return take(e)
		})
	})
	if err != nil && !fileio.IsGone(err) {
		s.damage(f.path(name) + separator + err.Error())
		return nil
	}
	return err
}

func (r *Reader) damage(text string) {
	if !slices.Contains(r.Damage, text) {
		r.Damage = append(r.Damage, text)
	}
}

func (s *search) takeRunning(e entry) error {
	s.Oldest = min(cmp.Or(s.Oldest, dayOf(e.Start)), dayOf(e.Start))
	if !s.Matches(e.Summary) {
		return nil
	}
	_, err := e.record()
	if err == nil {
		e.whole = slices.Clone(e.whole)
		delete(s.running, s.key(e, "")) // 0.3 may have stored it before an upgrade.
		s.running[s.key(e, e.Cluster)] = e
	}
	return err
}

func (s *search) takeFinal(e entry) error {
	key, oldKey := s.key(e, e.Cluster), uint64(0)
	if s.hasOld {
		oldKey = s.key(e, "")
	}
	delete(s.running, key)
	delete(s.running, oldKey)
	if !s.Matches(e.Summary) || s.OnlyRunning {
		return nil
	}
	if _, isSeen := s.seen[key]; isSeen {
		return nil
	}
	err := s.visit(e)
	if err == nil {
		s.seen[key], s.seen[oldKey] = struct{}{}, struct{}{}
	}
	return err
}
