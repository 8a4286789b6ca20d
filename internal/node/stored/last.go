package stored

import (
	"cmp"
	"encoding/json"
	"os"
	"path/filepath"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/fileio"
	"github.com/gresgen/gresgen/internal/slurm/site"
)

const (
	lastName    = "last.json"
	lastFormat  = "gresgen-last"
	lastVersion = 1
)

// last is the hook's last good result. It outlasts a reboot, for when Slurm or the settings cannot be read.
type last struct {
	Format  string `json:"format"`
	Version int    `json:"version"`
	// Host keeps a cloned image from taking another machine's result for its own.
	Host               string          `json:"host"`
	SpoolDir           string          `json:"spool_dir,omitempty"`
	ControllersRelease bool            `json:"controllers_release,omitempty"`
	Fragment           string          `json:"fragment"`
	Node               json.RawMessage `json:"node"`
}

func hostname() string {
	name, _ := os.Hostname() // Without a name, a clone goes unnoticed.
	return name
}

// readLast returns a nil node for a file that is missing, damaged or another machine's.
func (n Nodes) readLast() (last, *gres.Node) {
	var l last
	file, err := fileio.Read(filepath.Join(n.StateDir, lastName), 2*fileio.MaxNodeMiB)
	if n.StateDir == "" || err != nil || json.Unmarshal([]byte(file.Text), &l) != nil ||
		l.Format != lastFormat || l.Version != lastVersion || l.Host != hostname() {
		return last{}, nil
	}
	node, err := gres.Decode(l.Node)
	if err != nil {
		return last{}, nil
	}
	return l, node
}

// LastKnown returns what the hook knew of Slurm in its last successful run, or nil.
func (n Nodes) LastKnown() *site.LastKnown {
	l, node := n.readLast()
	if node == nil {
		return nil
	}
	return &site.LastKnown{Node: node, SpoolDir: l.SpoolDir, ControllersRelease: l.ControllersRelease}
}

// Remember stores a good result of the hook.
func (n Nodes) Remember(p Published, s site.Site) error {
	node, err := json.Marshal(p.Node)
	if err != nil {
		return err
	}
	old, _ := n.readLast()
	spoolDir := cmp.Or(s.SpoolDir, old.SpoolDir)
	data, err := json.Marshal(last{lastFormat, lastVersion, hostname(), spoolDir, s.ControllersRelease, p.Fragment, node})
	if err != nil {
		return err
	}
	return n.writeState(lastName, data)
}

func (n Nodes) writeState(name string, data []byte) error {
	if err := fileio.MakeDir(n.StateDir); err != nil {
		return err
	}
	_, err := fileio.Write(n.StateDir, fileio.File{Name: name, Content: append(data, '\n')})
	return err
}
