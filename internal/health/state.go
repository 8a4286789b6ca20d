package health

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"time"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/fileio"
	"github.com/gresgen/gresgen/internal/health/phase"
	"github.com/gresgen/gresgen/internal/health/signal"
)

const (
	stateFile    = "state.json"
	stateFormat  = "gresgen-state"
	stateVersion = 3
	maxStateMiB  = 8
)

// state is what one pass leaves for the next, across restarts.
type state struct {
	Format  string `json:"format"`
	Version int    `json:"version"`
	Boot    string `json:"boot"`
	// Draining is whether the last pass was allowed to drain.
	Draining bool `json:"draining"`
	// Daemon is from the last daemon that has run.
	Daemon DaemonSettings `json:"daemon,omitzero"`

	Life phase.State `json:"life"`
	signal.Baselines
	thisBoot
	History History `json:"history,omitempty"`
	// Identities holds, by address, what was read of each GPU while it could be read.
	Identities map[string]identity `json:"identities,omitempty"`
	// TestWarnings are those of the last test, until `accept`.
	TestWarnings []gres.Finding `json:"test_warnings,omitempty"`

	// loadedFrom is the file's text.
	loadedFrom string
}

// thisBoot is cleared at each boot, as is [signal.ThisBoot].
type thisBoot struct {
	Runner     *runner   `json:"runner,omitempty"`
	AcceptedAt time.Time `json:"accepted_at,omitzero"`
	// Recorded holds the faults that are in the history, and are not known to have ended.
	Recorded []recordedFault `json:"recorded,omitempty"`
	// Marks holds the [signal.Incident] Mark of each kind of warning that is in the history.
	Marks map[string]uint64 `json:"marks,omitempty"`
}

var errNewerState = errors.New("written by a newer gresgen")

// loadState returns a usable state even with an error.
func (c Config) loadState() (*state, error) {
	path := filepath.Join(c.StateDir, stateFile)
	s := &state{}
	file, err := fileio.Read(path, maxStateMiB)
	if err == nil {
		err = s.decode(file.Text)
	}
	switch {
	case errors.Is(err, fs.ErrNotExist):
		err = nil
	case err != nil:
		s, err = &state{}, fmt.Errorf("%s: %w", path, err)
	}
	s.Format, s.Version, s.loadedFrom = stateFormat, stateVersion, file.Text
	s.Life.Phase = cmp.Or(s.Life.Phase, phase.InService)
	if boot := c.Processes.BootID(); s.Boot != boot {
		s.Boot, s.thisBoot, s.ThisBoot = boot, thisBoot{}, signal.ThisBoot{}
	}
	s.Complete()
	return s, err
}

func (s *state) decode(text string) error {
	err := json.Unmarshal([]byte(text), s)
	switch {
	case s.Version > stateVersion:
		return errNewerState
	case err == nil && s.Version < stateVersion:
		return s.migrate(text)
	}
	return err
}

// owesDrain reports whether a drain is still to be sent, as when the epilog has met a slow controller.
func (s *state) owesDrain() bool {
	return s.Life.Phase == phase.InService && s.Life.Drain.Faults != nil
}

func (s *state) save(dir string) error {
	data, err := json.MarshalIndent(s, "", "  ")
	if err != nil {
		return err
	}
	data = append(data, '\n')
	if _, err := fileio.Write(dir, fileio.File{Name: stateFile, Content: data}); err != nil {
		return err
	}
	s.loadedFrom = string(data)
	return nil
}
