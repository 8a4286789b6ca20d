package archive

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strconv"

	"github.com/gresgen/gresgen/internal/fileio"
	"github.com/gresgen/gresgen/internal/job/usage"
)

// Store is the folder, opened by a node.
type Store struct {
	top, site, users folder
}

// Open opens a folder that is there, and writes nothing. Call Prepare before any method but ID and Close.
func (d Dir) Open() (*Store, error) {
	path, owner, err := d.resolve()
	if err != nil {
		return nil, err
	}
	s := &Store{top: folder{account: owner, mode: 0o644}}
	err = owner.do(func() error {
		s.top.root, err = os.OpenRoot(path)
		return err
	})
	return s, withSquashHint(err)
}

// Close closes the folder.
func (s *Store) Close() {
	for _, f := range []folder{s.top, s.site, s.users} {
		if f.root != nil {
			f.close()
		}
	}
}

type mark struct {
	Format  string `json:"format"`
	Version int    `json:"version"`
	ID      string `json:"id"`
}

// MarkPath is the file without which a folder may be an empty mount point.
func (d Dir) MarkPath() string { return string(d) + "/" + markName }

// ID tells this folder from any other at its path. isMarked is false if no node has stored here yet.
func (s *Store) ID() (id string, isMarked bool, err error) {
	data, err := s.top.content(markName, maxLineBytes)
	if errors.Is(err, fs.ErrNotExist) {
		return "", false, nil
	}
	var m mark
	_ = json.Unmarshal(data, &m) // An admin may have made an empty one.
	return m.ID, err == nil, withSquashHint(err)
}

// Mark gives a new folder its id.
func (s *Store) Mark(id string) error {
	data, _ := json.Marshal(mark{"gresgen-usage-dir", 1, id}) // It holds only text and a number.
	return withSquashHint(s.top.write(markName, append(data, '\n')))
}

// Prepare makes the folders below it.
func (s *Store) Prepare() (err error) {
	err = errors.Join(s.top.mkdir(siteName, 0o700), s.top.mkdir(usersName, 0o711))
	if err == nil {
		s.site, err = s.top.sub(siteName, s.top.account, 0o644)
	}
	if err == nil {
		s.users, err = s.top.sub(usersName, s.top.account, 0o644)
	}
	return withSquashHint(err)
}

// LetRead lets a group read the site's records, or with -1 none.
func (s *Store) LetRead(gid int) error {
	info, err := s.top.stat(siteName)
	switch {
	case err != nil:
		return err
	case gid < 0 && info.Mode().Perm() != 0o700:
		return s.top.do(func() error { return s.top.root.Chmod(siteName, 0o700) })
	case gid < 0 || ownerOf(info).gid == gid && info.Mode().Perm() == 0o750:
		return nil
	}
	return account{s.top.uid, gid}.do(func() error { // An owner can give a file only to a group that it is in.
		if err := s.top.root.Chown(siteName, -1, gid); err != nil {
			return err
		}
		return s.top.root.Chmod(siteName, 0o750)
	})
}

// withOwn gives work the folder of a user's copy, and makes that if need be.
func (s *Store) withOwn(uid int, work func(folder) error) error {
	name, user := strconv.Itoa(uid), account{uid, noGroup}
	if _, err := s.users.stat(name); errors.Is(err, fs.ErrNotExist) {
		if err := s.makeOwn(name, user); err != nil {
			return err
		}
	}
	around, err := s.users.sub(name, s.users.account, 0)
	if err != nil {
		return err
	}
	defer around.close()
	own, err := around.sub(ownName, user, 0o600)
	if err != nil {
		return err
	}
	defer own.close()
	return work(own)
}

// makeOwn gives a user a folder without chown, which only root can do. The user makes it, in a folder that is open to all for a moment.
// Nobody can find that one: its name is random, and the folder above cannot be listed.
func (s *Store) makeOwn(name string, user account) error {
	temp := tempPrefix + rand.Text()
	if err := s.users.mkdir(temp, 0o777); err != nil {
		return err
	}
	stage := folder{account: user}
	err := s.users.do(func() (err error) {
		stage.root, err = s.users.root.OpenRoot(temp)
		return err
	})
	if err != nil {
		return s.users.named(err)
	}
	defer stage.close()
	err = stage.mkdir(ownName, 0o700)
	if err == nil {
		err = s.users.named(s.users.do(func() error {
			if err := s.users.root.Chmod(temp, 0o711); err != nil {
				return err
			}
			return s.users.root.Rename(temp, name)
		}))
	}
	if err != nil {
		_ = s.users.do(func() error { return stage.root.Remove(ownName) })
		_ = s.users.remove(temp) // If this fails, the next tidying removes it.
	}
	if _, statErr := s.users.stat(name); statErr == nil { // Another node may have been quicker.
		return nil
	}
	return err
}

// Add stores runs that have ended in the site's copy. Storing one again does no harm.
func (s *Store) Add(records []usage.Record) error { return withSquashHint(add(s.site, records)) }

// AddOwn stores runs of one user in that user's copy. Root has none, as it reads the site's.
func (s *Store) AddOwn(uid int, records []usage.Record) error {
	if uid == 0 {
		return nil
	}
	return s.withOwn(uid, func(own folder) error { return add(own, records) })
}

func add(to folder, records []usage.Record) error {
	type file struct {
		extent
		data []byte
	}
	byDay := map[string]*file{}
	for _, r := range records {
		e := extentOf(r)
		if byDay[e.opened] == nil {
			byDay[e.opened] = &file{extent: e}
		}
		f := byDay[e.opened]
		f.extent, f.data = f.with(e), append(f.data, Encode(r)...)
	}
	for _, f := range byDay {
		if err := to.write(f.newName(), f.data); err != nil {
			return err
		}
	}
	return nil
}

// Running returns what a node has last stored with SetRunning. A damaged line is lost either way, and is left out.
func (s *Store) Running(node Node) (records []usage.Record, err error) {
	data, err := s.site.content(node.fileName(), maxRunningBytes)
	if errors.Is(err, errNotPlain) || errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	_ = eachLine(bytes.NewReader(data), nil, func(line []byte) error {
		r, err := Decode(line)
		if err == nil {
			records = append(records, r)
		}
		return err
	})
	return records, err
}

const maxRunningBytes = 64 << 20

// SetRunning replaces a node's records that may still change. before is what Running has returned.
// A user's copy that cannot be written is passed over: AddOwn reports that, at the job's end.
func (s *Store) SetRunning(node Node, before, now []usage.Record) error {
	lines := func(records []usage.Record) (all []byte, byUser map[int][]byte) {
		byUser = map[int][]byte{}
		for _, r := range records {
			line := Encode(r)
			all, byUser[r.UID] = append(all, line...), append(byUser[r.UID], line...)
		}
		return all, byUser
	}
	set := func(f folder, data []byte) error {
		if data == nil {
			return f.remove(node.fileName())
		}
		return f.write(node.fileName(), data)
	}
	was, usersHad := lines(before)
	is, usersHave := lines(now)
	if bytes.Equal(was, is) {
		return nil
	}
	users := slices.Concat(slices.Collect(maps.Keys(usersHad)), slices.Collect(maps.Keys(usersHave)))
	slices.Sort(users)
	for _, uid := range slices.Compact(users) {
		if uid != 0 && !bytes.Equal(usersHad[uid], usersHave[uid]) {
			_ = s.withOwn(uid, func(own folder) error { return set(own, usersHave[uid]) })
		}
	}
	return withSquashHint(set(s.site, is))
}

// Has reports whether Add has stored a run.
func (s *Store) Has(r usage.Record) (has bool, err error) {
	id, _ := usage.BaseID(r.ID)
	mayHave := func(e extent) bool { return e.lowID <= id && id <= e.highID }
	err = eachFile(s.site, mayHave, func(name string) error {
		return s.site.read(name, func(file io.Reader, _ int64) error {
			err := eachLine(file, nil, func(line []byte) error {
				e, err := parseLine(line)
				has = has || err == nil && e.Cluster == r.Cluster && e.Node == r.Node && e.ID == r.ID && e.Opened.Equal(r.Opened)
				return nil
			})
			if errors.Is(err, errNULs) || errors.Is(err, errTooLong) {
				return nil
			}
			return err
		})
	})
	return has, err
}

// eachFile visits each file of ended runs whose extent is wanted, and returns the first error.
// Another node may merge files meanwhile, so it lists them again until no new one appears.
func eachFile(f folder, wanted func(extent) bool, visit func(name string) error) error {
	const mostListings = 5 // On a busy cluster there is always a new one.
	visited := map[string]bool{}
	var first error
	for listing, hasNews, hasGone := 0, true, false; hasGone || hasNews && listing < mostListings; listing++ {
		entries, err := f.list()
		if err != nil {
			return err
		}
		hasNews, hasGone = false, false
		for _, entry := range entries {
			if e, isRecords := parseName(entry.Name()); !isRecords || visited[entry.Name()] || !wanted(e) {
				continue
			}
			visited[entry.Name()], hasNews = true, true
			if err := visit(entry.Name()); fileio.IsGone(err) {
				hasGone = true
			} else if err != nil && !errors.Is(err, errNotPlain) && first == nil {
				first = fmt.Errorf("%s: %w", f.path(entry.Name()), err)
			}
		}
	}
	return first
}
