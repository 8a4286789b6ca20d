// Package fileio reads text however it was saved, writes by rename, locks, and tells who can write a file.
package fileio

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
)

// File is a name within a folder, and its content.
type File struct {
	Name    string
	Content []byte
	// Renew writes the file even if it has that content already.
	Renew bool
}

// Write replaces those of the files that differ, and returns their names.
// All are written out before any is renamed, so that a full disk changes none. The caller holds the folder's lock.
func Write(dir string, files ...File) (changed []string, err error) {
	var pending []*renameio.PendingFile
	for _, f := range files {
		path := filepath.Join(dir, f.Name)
		leftovers, _ := filepath.Glob(filepath.Join(dir, "."+f.Name+"[0-9]*")) // from a writer that was killed
		for _, old := range leftovers {
			_ = os.Remove(old)
		}
		if !f.Renew && HasContent(path, f.Content) {
			continue
		}
		p, err := renameio.NewPendingFile(path, renameio.WithTempDir(dir), renameio.WithStaticPermissions(0o644))
		if err != nil {
			return nil, err
		}
		defer p.Cleanup() //nolint:errcheck // The next writer removes what is left.
		if _, err := p.Write(f.Content); err != nil {
			return nil, err
		}
		pending, changed = append(pending, p), append(changed, f.Name)
	}
	for _, p := range pending {
		if err := p.CloseAtomicallyReplace(); err != nil {
			return nil, err
		}
	}
	return changed, nil
}

// HasContent reports whether a plain file holds exactly these bytes.
func HasContent(path string, content []byte) bool {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() || info.Size() != int64(len(content)) {
		return false
	}
	old, err := os.ReadFile(path)
	return err == nil && bytes.Equal(old, content)
}

// MakeDir makes a folder that everyone can read, whatever the umask.
func MakeDir(dir string) error {
	if _, err := os.Stat(dir); err == nil {
		return nil
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	return os.Chmod(dir, 0o755)
}

// MakePrivateDir makes a folder that only its owner can enter, below one that everyone can read.
func MakePrivateDir(dir string) error {
	err := os.Mkdir(dir, 0o700)
	if errors.Is(err, fs.ErrNotExist) {
		err = errors.Join(MakeDir(filepath.Dir(dir)), os.MkdirAll(dir, 0o700))
	}
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	return err
}
