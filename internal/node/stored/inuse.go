package stored

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/fileio"
	"github.com/gresgen/gresgen/internal/hardware/process"
)

const inUseName = "in-use.json"

// inUse is the node that a running slurmd has read, kept because the hook has been run by hand since.
type inUse struct {
	Format  string          `json:"format"`
	Version int             `json:"version"`
	Slurmd  process.ID      `json:"slurmd"`
	Node    json.RawMessage `json:"node"`
}

// InUse returns the node that the running slurmd has read. That is [Dir.Node], unless the hook has run since slurmd started.
func (d Dir) InUse(cache *NodeCache) *gres.Node {
	if record, ok := d.readInUse(); ok {
		if n, err := cache.decode(string(record.Node)); err == nil {
			return n
		}
	}
	return d.Node(cache)
}

func (d Dir) readInUse() (record inUse, valid bool) {
	file, err := fileio.Read(filepath.Join(string(d), inUseName), fileio.MaxNodeMiB)
	return record, err == nil && json.Unmarshal([]byte(file.Text), &record) == nil && process.Table{}.Runs(record.Slurmd)
}

// keepInUse returns the file that preserves the present node.json, if it is about to change under a slurmd that has read it.
func (d Dir) keepInUse(next []byte) []fileio.File {
	if _, valid := d.readInUse(); valid {
		return nil
	}
	_ = os.Remove(filepath.Join(string(d), inUseName)) // Its slurmd has ended, if there was one.
	present, err := os.ReadFile(filepath.Join(string(d), nodeName))
	if err != nil || bytes.Equal(present, next) || !d.fromThisBoot() {
		return nil
	}
	slurmd, running := process.Table{}.Oldest("slurmd")
	content, err := json.Marshal(inUse{"gresgen-in-use", 1, slurmd, present})
	if !running || err != nil { // A damaged node.json is not worth keeping.
		return nil
	}
	return []fileio.File{{Name: inUseName, Content: append(content, '\n')}}
}
