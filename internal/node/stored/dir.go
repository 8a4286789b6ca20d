package stored

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/fileio"
	"github.com/gresgen/gresgen/slurmconf"
)

// Dir is the run folder, usually /run/gresgen.
type Dir string

const (
	fragmentName = "gres.conf"
	nodeName     = "node.json"
)

// Fragment is the path of the file that gres.conf includes.
func (d Dir) Fragment() string { return filepath.Join(string(d), fragmentName) }

// Prepare creates the fragment if it is missing, since slurmd dies without one. An empty file needs no disk space.
func (d Dir) Prepare() error {
	if err := fileio.MakeDir(string(d)); err != nil {
		return err
	}
	f, err := os.OpenFile(d.Fragment(), os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o644)
	if errors.Is(err, os.ErrExist) {
		return nil
	} else if err != nil {
		return err
	}
	return errors.Join(f.Chmod(0o644), f.Close())
}

// Write replaces the folder's files, and returns the names of those that changed.
func (d Dir) Write(ctx context.Context, n *gres.Node, fragment string) ([]string, error) {
	record, err := json.Marshal(n)
	if err != nil {
		return nil, err
	}
	// Any user can hold this lock, and must not keep slurmd from starting; the renames are safe without it.
	release, _ := fileio.Lock(ctx, string(d), 500*time.Millisecond)
	defer release()
	record = append(record, '\n')
	return fileio.Write(string(d), append(d.keepInUse(record),
		fileio.File{Name: fragmentName, Content: []byte(fragment)},
		fileio.File{Name: "node.conf", Content: []byte(slurmconf.NodeLine(n.Name, n.Slurm) + "\n")},
		fileio.File{Name: "slurmd.env", Content: fmt.Appendf(nil, "GRESGEN_SLURMD_CONF=%q\n", slurmconf.DynamicConf(n.Slurm))},
		fileio.File{Name: nodeName, Content: record, Renew: !d.fromThisBoot()})...)
}

// Node returns the node that the hook wrote in this boot, or nil. The cache may be nil.
func (d Dir) Node(cache *NodeCache) *gres.Node {
	if !d.fromThisBoot() {
		return nil
	}
	n, _ := readNode(filepath.Join(string(d), nodeName), cache) // A damaged file counts as missing; the next run replaces it.
	return n
}

// fromThisBoot reports whether node.json was written since the machine started.
func (d Dir) fromThisBoot() bool {
	path := filepath.Join(string(d), nodeName)
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() {
		return false
	}
	// A file on tmpfs is from this boot, even if the clock has been stepped since.
	var fs unix.Statfs_t
	var uptime unix.Timespec
	return unix.Statfs(path, &fs) == nil && fs.Type == unix.TMPFS_MAGIC ||
		unix.ClockGettime(unix.CLOCK_BOOTTIME, &uptime) == nil && time.Since(info.ModTime()) <= time.Duration(uptime.Nano())
}
