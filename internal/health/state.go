package health

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/fileio"
	"github.com/gresgen/gresgen/internal/hardware/kmsg"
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

	// Reasons are those that we have meant to give. A drain that timed out may still be applied.
	Reasons []string `json:"reasons,omitempty"`
	// Faults are those for which the node is drained. Each has to be seen to be gone.
	Faults []fault `json:"faults,omitempty"`
	// QuietSince and LastQuiet are the first and the latest of the unbroken passes that have seen so.
	QuietSince time.Time `json:"quiet_since,omitzero"`
	LastQuiet  time.Time `json:"last_quiet,omitzero"`

	// FailedPages holds, by address, the bad pages that are not new. Like the pages, it outlasts a boot.
	FailedPages baseline `json:"failed_pages"`
	// IDs holds the unique id of the GPU that the baselines at each address are for.
	IDs map[string]string `json:"ids"`

	thisBoot
}

// thisBoot is the part of the state that ends with the boot.
type thisBoot struct {
	// Uncorrectable holds, by "address/block", the errors that are not new. Deferred ones have "/deferred" after that.
	Uncorrectable baseline `json:"uncorrectable"`
	// Events are the log's fatal ones, which must outlast their records in the kernel's ring buffer.
	Events []kmsg.Tally `json:"events,omitempty"`
	// LogFrom is the first record of the log that `accept` has not taken as known.
	LogFrom  uint64 `json:"log_from,omitempty"`
	Accepted bool   `json:"accepted,omitempty"`
	// Asked is set once the controller has told whether the node carries a reason of ours.
	Asked bool `json:"asked,omitempty"`
}

// fault is a reason to stay drained. One without a code stands for any fault at all.
type fault struct {
	Code   string `json:"code"`
	Device string `json:"device,omitempty"`
	// Library is set if it took the vendor's library to see the fault, or may have.
	Library bool `json:"library,omitempty"`
	// NoBaseline is set for a fault that is known only from the node's reason, so that nothing tells new errors from old ones.
	NoBaseline bool `json:"no_baseline,omitempty"`
}

var errNewerState = errors.New("written by a newer gresgen")

// loadState returns a usable state even with an error.
func loadState(dir string) (*state, error) {
	path := filepath.Join(dir, stateFile)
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
	s.Format, s.Version = stateFormat, stateVersion
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id") // Without it, all boots are one.
	if boot := strings.TrimSpace(string(id)); s.Boot != boot || s.Uncorrectable == nil {
		s.Boot, s.thisBoot, s.QuietSince = boot, thisBoot{Uncorrectable: baseline{}}, time.Time{}
	}
	if s.FailedPages == nil || s.IDs == nil {
		s.FailedPages, s.IDs = baseline{}, map[string]string{}
	}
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
// Its quiet time starts anew, since it never looked at whether the faults' sources were read.
func (s *state) migrate() {
	for _, reason := range s.Reasons {
		faults, ours := parseReason(reason)
		if !ours {
			faults = []fault{{}}
		}
		for _, f := range faults {
			f.NoBaseline = f.Code == codes.BadPage
			s.addFault(f)
		}
	}
	s.QuietSince = time.Time{}
}

func (s *state) addFault(f fault) {
	i := slices.IndexFunc(s.Faults, f.same)
	if i < 0 {
		s.Faults = append(s.Faults, f)
		return
	}
	s.Faults[i].Library = s.Faults[i].Library || f.Library
}

func (f fault) same(other fault) bool { return f.Code == other.Code && f.Device == other.Device }

func (s *state) save(dir string) error {
	data, err := json.MarshalIndent(s, "", "  ")
	if err != nil {
		return err
	}
	_, err = fileio.Write(dir, fileio.File{Name: stateFile, Content: append(data, '\n')})
	return err
}

// lockFile makes a file that only its owner can open, and so only its owner can lock.
func lockFile(dir, name string) (string, error) {
	if err := fileio.MakeDir(dir); err != nil {
		return "", err
	}
	f, err := os.OpenFile(filepath.Join(dir, name), os.O_CREATE|os.O_RDONLY, 0o600)
	if err != nil {
		return "", err
	}
	return f.Name(), f.Close()
}
