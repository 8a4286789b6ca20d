package site

import (
	"encoding/json"
	"path/filepath"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/fileio"
)

const (
	memoryFile    = "last.json"
	memoryFormat  = "gresgen-last"
	memoryVersion = 1
)

// Memory is the hook's last good result. It outlasts a reboot, for when Slurm or the settings cannot be read.
type Memory struct {
	Format  string `json:"format"`
	Version int    `json:"version"`
	// Host keeps a cloned image from taking another machine's memory for its own.
	Host               string     `json:"host"`
	SpoolDir           string     `json:"spool_dir,omitempty"`
	ControllersRelease bool       `json:"controllers_release,omitempty"`
	Fragment           string     `json:"fragment"`
	Node               *gres.Node `json:"node"`
}

// LoadMemory returns this machine's memory from a state folder. A damaged or foreign one is as good as none: nil.
func LoadMemory(dir string) *Memory {
	file, err := fileio.Read(filepath.Join(dir, memoryFile), 16)
	var stored struct {
		Memory
		Node json.RawMessage `json:"node"`
	}
	if err != nil || json.Unmarshal([]byte(file.Text), &stored) != nil || stored.Format != memoryFormat || stored.Version != memoryVersion || stored.Host != hostname() {
		return nil
	}
	stored.Memory.Node, err = gres.Decode(stored.Node)
	if err != nil {
		return nil
	}
	return &stored.Memory
}

// Save writes the memory to a state folder.
func (m Memory) Save(dir string) error {
	m.Format, m.Version, m.Host = memoryFormat, memoryVersion, hostname()
	data, err := json.Marshal(m)
	if err == nil {
		err = fileio.MakeDir(dir)
	}
	if err == nil {
		_, err = fileio.Write(dir, fileio.File{Name: memoryFile, Content: append(data, '\n')})
	}
	return err
}

// remembered returns the site as the hook last knew it, when Slurm cannot tell it because of cause.
func (s Slurm) remembered(cause error) (Site, bool) {
	m := s.Memory()
	if m == nil || m.Node.Declared == nil || s.Name != "" && s.Name != m.Node.Name {
		return Site{}, false
	}
	declared := *m.Node.Declared
	declared.GresConfUnread = true
	site := Site{Name: m.Node.Name, Declared: &declared, SpoolDir: m.SpoolDir, Findings: []gres.Finding{standIn(cause, "the declaration that the hook saw last")}}
	if m.ControllersRelease {
		site.Release, site.ControllersRelease = m.Node.SlurmRelease, true
	}
	return site, true
}

func standIn(cause error, source string) gres.Finding {
	return gres.Finding{Severity: gres.Warning, Code: codes.SlurmRemembered, Message: cause.Error() + "; going by " + source,
		Remedy: "if the node's line has changed since, restart slurmd once Slurm answers"}
}
