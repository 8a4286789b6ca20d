package health

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/fileio"
)

// lock keeps a daemon, a prolog and `accept` from writing the state at once.
func (c Config) lock(ctx context.Context) (release func(), err error) {
	return c.lockFile(ctx, "state.lock", c.Timeout)
}

// Claim makes this process the only daemon of the state folder.
func (c Config) Claim(ctx context.Context) (release func(), err error) {
	return c.lockFile(ctx, "daemon.lock", 100*time.Millisecond) // DaemonRuns may hold it for a moment.
}

// DaemonRuns reports whether a daemon has claimed the state folder.
func (c Config) DaemonRuns(ctx context.Context) bool {
	path := filepath.Join(c.StateDir, "daemon.lock")
	release, err := fileio.Lock(ctx, path, 0)
	release()
	return errors.Is(err, fileio.ErrLocked) || errors.Is(err, fs.ErrPermission) && isListedAsLocked(path)
}

// isListedAsLocked is for a user who cannot open the file.
func isListedAsLocked(path string) bool {
	var info unix.Stat_t
	locks, err := os.ReadFile("/proc/locks")
	return err == nil && unix.Stat(path, &info) == nil && strings.Contains(string(locks), fmt.Sprintf(":%d 0 EOF", info.Ino))
}

// lockFile locks a file that only its owner can open, so that no user can hold it.
func (c Config) lockFile(ctx context.Context, name string, wait time.Duration) (release func(), err error) {
	path := filepath.Join(c.StateDir, name)
	err = fileio.MakeDir(c.StateDir)
	if err == nil {
		var f *os.File
		f, err = os.OpenFile(path, os.O_CREATE|os.O_RDONLY, 0o600)
		_ = f.Close()
	}
	if err != nil {
		return func() {}, err
	}
	return fileio.Lock(ctx, path, wait)
}

// withState runs work on the state under its lock, and then stores it. It returns what went wrong with the state's folder.
// While another process holds the lock, work gets a copy that is thrown away, and no function to save it.
func (m *Monitor) withState(ctx context.Context, work func(s *state, save func())) (troubles []gres.Finding) {
	trouble := func(err error, remedy string) {
		if err != nil && len(troubles) == 0 {
			troubles = append(troubles, gres.Finding{Severity: gres.Warning, Code: codes.State, Message: err.Error(), Remedy: remedy})
		}
	}
	release, lockErr := m.lock(ctx)
	defer release()
	s, loadErr := m.loadState()
	if errors.Is(lockErr, fileio.ErrLocked) {
		trouble(lockErr, "if this lasts, look for a gresgen process that hangs")
		work(s, nil)
		return troubles
	}
	trouble(cmp.Or(lockErr, loadErr), "let gresgen write to its state folder, or name another with --state-dir")
	// Use the state that could not be saved, unless another process has written the file since.
	if m.unsaved != nil && m.unsaved.loadedFrom == s.loadedFrom && m.unsaved.Boot == s.Boot {
		s = m.unsaved
	}
	save := func() {
		m.unsaved = s
		if lockErr != nil || errors.Is(loadErr, errNewerState) {
			return
		}
		err := s.save(m.StateDir)
		trouble(err, "make room in "+m.StateDir+", and let gresgen write there")
		if err == nil {
			m.unsaved = nil
		}
	}
	s.Draining = m.Drain
	if m.Interval > 0 {
		s.Daemon = DaemonSettings{m.Drain, m.Undrain, m.Exports}
	}
	work(s, save)
	save()
	return troubles
}
