package archive

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

func othersCanWrite(info fs.FileInfo) bool { return info.Mode()&0o022 != 0 }

// Resolve returns the folder's path without links. It fails if anyone but root and the folder's owner could redirect that.
func (d Dir) Resolve() (string, error) {
	path, _, err := d.resolve()
	return path, err
}

func (d Dir) resolve() (string, account, error) {
	const mostLinks, firstUserID = 16, 1000
	path, err := filepath.Abs(string(d))
	var steps []step
	if err == nil {
		steps, err = walk(path, mostLinks)
	}
	if err != nil {
		return "", account{}, err
	}
	last := steps[len(steps)-1]
	owner := ownerOf(last.info)
	for _, s := range steps {
		switch uid := ownerOf(s.info).uid; {
		case uid != 0 && uid != owner.uid:
			return "", owner, fmt.Errorf("%s belongs to user %d, who could replace the records; give it to root", s.path, uid)
		case !s.info.IsDir() || !othersCanWrite(s.info):
		case s.info.Mode()&fs.ModeSticky == 0: // In a sticky folder, users cannot move the files of others.
			return "", owner, fmt.Errorf("others can write to %s; run `chmod go-w` on it", s.path)
		case owner.uid >= firstUserID && owner.uid != os.Geteuid() && s.path == filepath.Dir(last.path):
			return "", owner, fmt.Errorf("%s belongs to user %d, and anyone could have made it; give it to Slurm's account",
				last.path, owner.uid)
		}
	}
	return last.path, owner, nil
}

// step is a folder or a link on the way to a folder.
type step struct {
	path string
	info fs.FileInfo
}

// walk returns all steps from the root to a folder, which is the last.
func walk(path string, linksLeft int) (steps []step, err error) {
	if path != "/" {
		steps, err = walk(filepath.Dir(path), linksLeft)
		if err != nil {
			return nil, err
		}
		path = filepath.Join(steps[len(steps)-1].path, filepath.Base(path))
	}
	info, err := os.Lstat(path)
	switch {
	case err != nil:
		return nil, err
	case info.IsDir():
		return append(steps, step{path, info}), nil
	case info.Mode()&fs.ModeSymlink == 0 || linksLeft == 0:
		return nil, fmt.Errorf("%s is no folder", path)
	}
	target, err := os.Readlink(path)
	if err != nil {
		return nil, err
	}
	if !filepath.IsAbs(target) {
		target = filepath.Join(filepath.Dir(path), target)
	}
	further, err := walk(filepath.Clean(target), linksLeft-1)
	return append(append(steps, step{path, info}), further...), err
}

// Make makes the folder, and those above it that are missing, where only this account and root can write.
func (d Dir) Make() error {
	path, err := filepath.Abs(string(d))
	if _, statErr := os.Lstat(path); err != nil || !errors.Is(statErr, fs.ErrNotExist) {
		return err
	}
	parent := Dir(filepath.Dir(path))
	if err := parent.Make(); err != nil {
		return err
	}
	_, owner, err := parent.resolve()
	if err == nil && owner.uid != 0 && owner.uid != os.Geteuid() {
		err = fmt.Errorf("%s is not there, and %s belongs to user %d; make the folder", path, parent, owner.uid)
	}
	if err != nil {
		return err
	}
	if err := os.Mkdir(path, 0o755); errors.Is(err, fs.ErrExist) { // Another node has been quicker.
		return nil
	} else if err != nil {
		return withSquashHint(err)
	}
	if info, err := os.Lstat(path); err == nil && ownerOf(info).uid != os.Geteuid() {
		_ = os.Remove(path) // All squashed roots and many services would own it.
		return withSquashHint(fmt.Errorf("cannot make %s: %w", path, fs.ErrPermission))
	}
	return os.Chmod(path, 0o755) // whatever the umask
}

func withSquashHint(err error) error {
	if errors.Is(err, fs.ErrPermission) {
		return fmt.Errorf("%w; where the server squashes root, the folder must belong to another account, such as Slurm's", err)
	}
	return err
}
