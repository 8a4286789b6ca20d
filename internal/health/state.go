package health

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"time"

	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/fileio"
	"github.com/gresgen/gresgen/internal/health/signal"
)

const (
	stateFile    = "state.json"
	stateFormat  = "gresgen-state"
	stateVersion = 2
)

// state is what one pass leaves for the next, across restarts.
type state struct {
	Format  string `json:"format"`
	Version int    `json:"version"`
	Boot    string `json:"boot"`
	// Draining is whether the last pass was allowed to drain.
	Draining bool `json:"draining"`

	hold
	signal.Baselines
	thisBoot
	History History `json:"history,omitempty"`

	// loadedFrom is the file's text.
	loadedFrom string
}

// hold is our drain of the node, while it lasts.
type hold struct {
	// Reasons are those that we have sent or tried to send. A drain that timed out may still be applied.
	Reasons []string `json:"reasons,omitempty"`
	// Faults are those for which the node is drained. Each has to be seen to be gone.
	Faults []signal.Fault `json:"faults,omitempty"`
	// QuietSince and LastQuiet are the first and the latest of the current run of clean passes.
	QuietSince time.Time `json:"quiet_since,omitzero"`
	LastQuiet  time.Time `json:"last_quiet,omitzero"`
	// RebootAsked is set once this drain has had its one reboot.
	RebootAsked bool `json:"reboot_asked,omitempty"`
	// ReturnCounted is set once a return has been tried, and is in the history.
	ReturnCounted bool `json:"return_counted,omitempty"`
	// KeepsFailing is set if the node stays out until `accept`.
	KeepsFailing bool `json:"keeps_failing,omitempty"`
}

// thisBoot is cleared at each boot, as is [signal.ThisBoot].
type thisBoot struct {
	// Asked is set once the controller has been asked whether the node has a reason of ours.
	Asked bool `json:"asked,omitempty"`
	// DrainedInThisBoot is not set if the node has rebooted under our drain.
	DrainedInThisBoot bool `json:"drained_in_this_boot,omitempty"`
	// RebootDue is set until the controller has accepted the request for a reboot.
	RebootDue  bool        `json:"reboot_due,omitempty"`
	Test       *testResult `json:"return_test,omitempty"`
	AcceptedAt time.Time   `json:"accepted_at,omitzero"`
	// Recorded holds the faults that are in the history, and are not known to have ended.
	Recorded []recordedFault `json:"recorded,omitempty"`
}

var errNewerState = errors.New("written by a newer gresgen")

// loadState returns a usable state even with an error.
func (c Config) loadState() (*state, error) {
	path := filepath.Join(c.StateDir, stateFile)
	s := &state{}
	file, err := fileio.Read(path, 1)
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
	if boot := c.Processes.BootID(); s.Boot != boot {
		s.Boot, s.thisBoot, s.ThisBoot, s.QuietSince = boot, thisBoot{}, signal.ThisBoot{}, time.Time{}
		for i, f := range s.Faults { // The counters start at 0, so any error in them is from after the reboot.
			s.Faults[i].NoBaseline = f.NoBaseline || f.Code == codes.ECCUncorrectable || f.Code == codes.ECCDeferred
		}
	}
	s.Complete()
	return s, err
}

func (s *state) decode(text string) error {
	err := json.Unmarshal([]byte(text), s)
	if s.Version > stateVersion {
		return errNewerState
	}
	if s.Version == 1 {
		s.migrate()
	}
	return err
}

// migrate works out version 1's faults from its reasons. It has baselines for the counters, and none for bad pages.
// Its quiet time starts again, since it never looked at whether the faults' sources were read.
func (s *state) migrate() {
	for _, text := range s.Reasons {
		r, ours := parseReason(text)
		if !ours {
			r.faults = []signal.Fault{{}}
		}
		for _, f := range r.faults {
			f.NoBaseline = f.Code == codes.BadPage
			s.addFaults(f)
		}
	}
	s.QuietSince = time.Time{}
}

func (h *hold) addFaults(faults ...signal.Fault) {
	for _, f := range faults {
		if i := slices.IndexFunc(h.Faults, f.Same); i >= 0 {
			h.Faults[i].Library = h.Faults[i].Library || f.Library
		} else {
			h.Faults = append(h.Faults, f)
		}
	}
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
