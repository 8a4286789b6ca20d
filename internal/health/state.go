package health

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gresgen/gresgen/internal/store"
	"github.com/gresgen/gresgen/internal/textfile"
)

const (
	stateFile    = "state.json"
	acceptedFile = "accepted.json" // a node's JSON

	stateFormat  = "gresgen-state"
	stateVersion = 1
)

// state is what one pass leaves for the next, across restarts.
type state struct {
	Format  string `json:"format"`
	Version int    `json:"version"`
	Boot    string `json:"boot"`
	// Draining is whether the last pass was allowed to drain.
	Draining bool `json:"draining"`
	// Reasons are those that we have meant to give. A drain that timed out may still be applied.
	Reasons       []string  `json:"reasons,omitempty"`
	QuietSince    time.Time `json:"quiet_since,omitzero"`
	Uncorrectable baseline  `json:"uncorrectable"`
}

var errNewerState = errors.New("written by a newer gresgen")

// loadState returns a usable state even with an error.
func loadState(dir string) (*state, error) {
	path := filepath.Join(dir, stateFile)
	s := &state{}
	file, err := textfile.Read(path, 1)
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	} else if err == nil {
		err = json.Unmarshal([]byte(file.Text), s)
		if s.Version > stateVersion {
			err = errNewerState
		}
		if err != nil {
			s, err = &state{}, fmt.Errorf("%s: %w", path, err)
		}
	}
	s.Format, s.Version = stateFormat, stateVersion
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id") // Without it, all boots are one.
	if boot := strings.TrimSpace(string(id)); s.Boot != boot || s.Uncorrectable == nil {
		s.Boot, s.Uncorrectable, s.QuietSince = boot, baseline{}, time.Time{}
	}
	return s, err
}

func (s *state) save(dir string) error {
	data, err := json.MarshalIndent(s, "", "  ")
	if err != nil {
		return err
	}
	_, err = store.Write(dir, store.File{Name: stateFile, Content: append(data, '\n')})
	return err
}

// lockFile makes a file that only its owner can open, and so only its owner can lock.
func lockFile(dir, name string) (string, error) {
	if err := store.MakeDir(dir); err != nil {
		return "", err
	}
	f, err := os.OpenFile(filepath.Join(dir, name), os.O_CREATE|os.O_RDONLY, 0o600)
	if err != nil {
		return "", err
	}
	return f.Name(), f.Close()
}
