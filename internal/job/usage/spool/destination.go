package spool

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gresgen/gresgen/internal/fileio"
	"github.com/gresgen/gresgen/internal/job/usage/archive"
)

const (
	destinationName                       = "destination.json"
	destinationFormat, destinationVersion = "gresgen-usage-destination", 1
)

// Destination is what a node remembers of usage_dir. A share that is not mounted is an empty folder, and only this tells the two apart.
type Destination struct {
	Format  string      `json:"format"`
	Version int         `json:"version"`
	Dir     archive.Dir `json:"dir"`
	ID      string      `json:"id"`
	// Mount is the mount point that the folder was below.
	Mount string `json:"mount"`
	// WasEmpty is set if this node was the first to store there.
	WasEmpty bool `json:"was_empty,omitempty"`
	// Nodes are the names under which it has stored running jobs.
	Nodes []archive.Node `json:"nodes,omitempty"`
}

// Destination returns what the node remembers of a folder. Its Mount is "" if it has never stored there.
func (s Spool) Destination(dir archive.Dir) Destination {
	for _, top := range []string{s.Spare, s.Dir} {
		var d Destination
		data, _ := os.ReadFile(filepath.Join(top, destinationName)) // Without it, the node is new.
		if json.Unmarshal(data, &d) == nil && d.Dir == dir {
			return d
		}
	}
	return Destination{Dir: dir}
}

// Remember stores a destination.
func (s Spool) Remember(d Destination) error {
	d.Format, d.Version = destinationFormat, destinationVersion
	data, _ := json.Marshal(d) // It holds only text and numbers.
	write := func(top string) error {
		err := fileio.MakePrivateDir(top)
		if err == nil {
			_, err = fileio.Write(top, fileio.File{Name: destinationName, Content: append(data, '\n')})
		}
		return err
	}
	if write(s.Dir) != nil {
		return write(s.Spare)
	}
	return File(filepath.Join(s.Spare, destinationName)).Remove()
}

// Open opens usage_dir, unless it is the empty place of a share that is not mounted. root is "" but in tests.
// If the folder is another than before, the records that were kept for that case wait again.
func (s Spool) Open(d *Destination, root string) (*archive.Store, error) {
	isOwn := strings.HasPrefix(string(d.Dir), filepath.Dir(s.Dir)+"/") // The default is beside the spool, and so on no share.
	path, _ := filepath.Abs(string(d.Dir))                             // If this fails, so does all that follows.
	_, _ = os.Stat(path)                                               // An automounter mounts it now.
	if resolved, err := d.Dir.Resolve(); err == nil {
		path = resolved
	}
	mount := deepestAbove(path, root+"/proc/self/mountinfo", 4)
	if listed := deepestAbove(path, root+"/etc/fstab", 1); len(listed) > len(mount) && !isOwn && !isLink(root+listed) {
		return nil, fmt.Errorf("%s is in /etc/fstab, and is not mounted", listed)
	}
	// A folder that this node has used is never made again, unless something has been mounted over it.
	mayBeNew := isOwn || d.Mount == "" || len(mount) > len(d.Mount)
	if mayBeNew {
		if err := d.Dir.Make(); err != nil {
			return nil, err
		}
	}
	store, err := d.Dir.Open()
	if errors.Is(err, fs.ErrNotExist) {
		return nil, d.notMounted()
	} else if err != nil {
		return nil, err
	}
	id, isMarked, err := store.ID()
	switch {
	case err != nil:
	case !isMarked && !mayBeNew, isMarked && id != d.ID && len(mount) < len(d.Mount) && !isOwn:
		err = d.notMounted()
	case !isMarked:
		id = rand.Text()
		err = s.change(d, id, !isOwn)
		if err == nil {
			err = store.Mark(id)
		}
	case id != d.ID:
		err = s.change(d, id, false)
	}
	if err == nil {
		d.Mount = mount
		err = cmp.Or(s.Remember(*d), store.Prepare())
	}
	if err != nil {
		store.Close()
		return nil, err
	}
	return store, nil
}

func (d *Destination) notMounted() error {
	return fmt.Errorf("%s is not the folder that this node has stored in, so its share is probably not mounted; "+
		"if the folder is new, make it and run `touch %s`", d.Dir, d.Dir.MarkPath())
}

// change notes a folder that is new to the node. Its Mount is set only once the folder has its mark, so that a kill cannot lock it out.
func (s Spool) change(d *Destination, id string, wasEmpty bool) error {
	for _, f := range slices.Concat(s.List(Sent), s.List(NoOwnCopy)) {
		if err := f.Move(Waiting); err != nil {
			return err
		}
	}
	d.ID, d.Mount, d.WasEmpty = id, "", wasEmpty
	return s.Remember(*d)
}

// deepestAbove returns the deepest mount point that a path lies below, among those in some column of a table.
func deepestAbove(path, table string, column int) string {
	text, _ := os.ReadFile(table) // A node need not have an fstab.
	deepest := "/"
	for line := range strings.Lines(string(text)) {
		fields := strings.Fields(line)
		if len(fields) <= column || strings.HasPrefix(fields[0], "#") {
			continue
		}
		point := filepath.Clean(strings.ReplaceAll(fields[column], `\040`, " "))
		if len(point) > len(deepest) && strings.HasPrefix(path+"/", point+"/") {
			deepest = point
		}
	}
	return deepest
}

// isLink reports whether a mount point is known to the kernel under another name.
func isLink(path string) bool {
	resolved, err := filepath.EvalSymlinks(path)
	return err == nil && resolved != path
}
