package archive

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/google/renameio/v2"
	"golang.org/x/sys/unix"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/fileio"
	"github.com/gresgen/gresgen/internal/job/usage"
)

const nodesFormat = "gresgen-usage-node"

type nodeFile struct {
	Format  string `json:"format"`
	Version int    `json:"version"`
	UIDs    []int  `json:"uids"`
}

// Store writes all that a node has: its running jobs, and those that have ended since the last call.
// A job that was stored as running, and is now neither, becomes incomplete.
// It returns the users whose records are stored. Storing a record again does no harm.
func (d Dir) Store(node string, records []usage.Record) (stored []int, err error) {
	if !gres.IsNodeName(node) || node != filepath.Base(node) || node[0] == '.' {
		return nil, fmt.Errorf("%.80q is no node's name", node)
	}
	if _, err := os.Lstat(filepath.Join(string(d), "nodes", node)); len(records) == 0 && errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	d, err = d.checked()
	nodes := filepath.Join(string(d), "nodes")
	if err == nil {
		err = ownFolder(nodes)
	}
	if err != nil {
		return nil, err
	}
	var before nodeFile
	data, _ := os.ReadFile(filepath.Join(nodes, node))
	_ = json.Unmarshal(data, &before) // A node that is new has no file.
	byUser := map[int][]usage.Record{}
	users := before.UIDs
	for _, r := range records {
		byUser[r.UID] = append(byUser[r.UID], r)
		if !slices.Contains(users, r.UID) {
			users = append(users, r.UID)
		}
	}
	if err := writeUsers(nodes, node, users); err != nil { // It comes first, so that no running file is ever unlisted.
		return nil, err
	}
	var remaining []int
	var failures []error
	for _, uid := range users {
		err := d.storeUser(node, uid, byUser[uid])
		if err == nil {
			stored = append(stored, uid)
		}
		if err != nil || slices.ContainsFunc(byUser[uid], func(r usage.Record) bool { return r.State == usage.Running }) {
			remaining, failures = append(remaining, uid), append(failures, err)
		}
	}
	return stored, errors.Join(append(failures, writeUsers(nodes, node, remaining))...)
}

// checked returns the folder without links, if no user can redirect it.
func (d Dir) checked() (Dir, error) {
	const mostLinks = 16
	path, err := filepath.Abs(string(d))
	if err == nil {
		path, err = resolve(path, mostLinks)
	}
	return Dir(path), err
}

func writeUsers(nodes, node string, uids []int) error {
	path := filepath.Join(nodes, node)
	if len(uids) == 0 {
		return ignoreMissing(os.Remove(path))
	}
	data, err := json.Marshal(nodeFile{nodesFormat, version, uids})
	if old, _ := os.ReadFile(path); err != nil || bytes.Equal(old, data) {
		return err
	}
	return replace(path, os.Geteuid(), data)
}

func ignoreMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

func (d Dir) storeUser(node string, uid int, records []usage.Record) error {
	path := filepath.Join(d.user(uid), runningName, node)
	if err := ownFolder(d.user(uid)); err != nil {
		return err
	}
	if err := ownFolder(filepath.Dir(path)); err != nil {
		return err
	}
	reader := Reader{Dir: d, Warn: func(error) {}} // A damaged line is lost either way.
	reader.scan(file{path, uid}, nil, whole, func(r usage.Record) {
		if !slices.ContainsFunc(records, func(known usage.Record) bool { return known.ID == r.ID && known.Start.Equal(r.Start) }) {
			r.State, r.IncompleteBecause = usage.Incomplete, usage.Rebooted
			records = append(records, r)
		}
	})
	var running []byte
	for _, r := range records {
		data, err := encode(r)
		if err == nil && r.State == usage.Running {
			running = append(running, data...)
		} else if err == nil {
			err = d.appendLine(uid, day(r.End), data)
		}
		if err != nil {
			return err
		}
	}
	if running == nil {
		return ignoreMissing(os.Remove(path))
	}
	if fileio.HasContent(path, running) {
		return nil
	}
	return replace(path, uid, running)
}

// replace writes a file that only one user can read, by rename.
func replace(path string, uid int, data []byte) error {
	f, err := renameio.NewPendingFile(path, renameio.WithTempDir(filepath.Dir(path)), renameio.WithStaticPermissions(0o600))
	if err != nil {
		return err
	}
	defer f.Cleanup() //nolint:errcheck // Prune removes what is left.
	_, err = f.Write(data)
	if err := errors.Join(err, grant(f.File, uid)); err != nil {
		return err
	}
	return f.CloseAtomicallyReplace()
}

// appendLine adds a line to a day's file, whole or not at all.
func (d Dir) appendLine(uid int, name string, data []byte) error {
	// NFS cannot append from several nodes at once. The lock is on a file of root's, so that no user can hold it.
	lock, err := open(filepath.Join(d.user(uid), ".lock"), os.O_CREATE|os.O_WRONLY)
	if err != nil {
		return err
	}
	defer lock.Close()
	err = unix.EINTR
	for errors.Is(err, unix.EINTR) { // Lustre may have no locks, but needs none to append.
		err = unix.FcntlFlock(lock.Fd(), unix.F_OFD_SETLKW, &unix.Flock_t{Type: unix.F_WRLCK})
	}
	path := filepath.Join(d.user(uid), name)
	f, err := open(path, os.O_CREATE|os.O_RDWR|os.O_APPEND)
	if err != nil {
		return err
	}
	err = appendTo(f, uid, data)
	return errors.Join(err, f.Close())
}

func appendTo(f *os.File, uid int, data []byte) error {
	const recentBytes = 256 << 10
	info, err := f.Stat()
	if err != nil {
		return err
	}
	if info.Size() == 0 && isOurs(info) {
		if err := grant(f, uid); err != nil {
			return err
		}
	}
	recent, err := io.ReadAll(io.NewSectionReader(f, max(info.Size()-recentBytes, 0), recentBytes))
	if err != nil || bytes.Contains(recent, data) { // An earlier try has got this far.
		return err
	}
	if len(recent) > 0 && recent[len(recent)-1] != '\n' { // A node died while it wrote.
		data = append([]byte{'\n'}, data...)
	}
	_, err = f.Write(data)
	if err == nil {
		err = f.Sync()
	}
	if err != nil {
		_ = f.Truncate(info.Size()) // If this fails too, readers pass over the torn line.
	}
	return err
}
