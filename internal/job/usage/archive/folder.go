package archive

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/gresgen/gresgen/internal/fileio"
)

// folder is an open folder, and the account that writes there. No link leads out of it.
type folder struct {
	root *os.Root
	account
	// mode is that of its files.
	mode fs.FileMode
}

const (
	tempPrefix = ".new-"
	// maxEntries bounds a listing, so that a user cannot hold up a node with a million files. A year has some thousands.
	maxEntries = 200_000
)

func (f folder) close() { _ = f.root.Close() }

func (f folder) path(name string) string { return filepath.Join(f.root.Name(), name) }

// named gives an error the folder's path, since os.Root names only the file.
func (f folder) named(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", f.root.Name(), err)
}

// sub opens a folder that must belong to an account, and that nobody else can write to.
func (f folder) sub(name string, owner account, mode fs.FileMode) (sub folder, err error) {
	sub = folder{account: owner, mode: mode}
	err = owner.do(func() error {
		info, err := f.root.Lstat(name)
		if err == nil && (!info.IsDir() || ownerOf(info).uid != owner.uid || othersCanWrite(info)) {
			return fmt.Errorf("%s is not a folder that only user %d can write to", name, owner.uid)
		}
		if err == nil {
			sub.root, err = f.root.OpenRoot(name)
		}
		return err
	})
	return sub, f.named(err)
}

// mkdir makes a folder with a mode, whatever the umask. One that is there is left as it is.
func (f folder) mkdir(name string, mode fs.FileMode) error {
	return f.named(f.do(func() error {
		if _, err := f.root.Lstat(name); err == nil {
			return nil
		}
		err := f.root.Mkdir(name, mode)
		if err == nil || errors.Is(err, fs.ErrExist) {
			return f.root.Chmod(name, mode)
		}
		return err
	}))
}

func (f folder) list() (entries []fs.DirEntry, err error) {
	err = f.do(func() error {
		dir, err := f.root.Open(".")
		if err != nil {
			return err
		}
		defer dir.Close()
		entries, err = dir.ReadDir(maxEntries + 1)
		if len(entries) > maxEntries {
			return fmt.Errorf("more than the limit of %d files", maxEntries)
		}
		return err
	})
	if errors.Is(err, io.EOF) {
		return nil, nil
	}
	return entries, f.named(err)
}

var errNotPlain = errors.New("is a link, a pipe or a folder, and is left out")

// read gives work a plain file and its size. It neither follows a link nor waits for a pipe.
func (f folder) read(name string, work func(file io.Reader, size int64) error) error {
	return f.do(func() error {
		info, err := f.root.Lstat(name)
		if err == nil && !info.Mode().IsRegular() {
			return errNotPlain
		}
		file, err := f.root.OpenFile(name, os.O_RDONLY|unix.O_NONBLOCK|unix.O_NOFOLLOW, 0)
		if err != nil {
			return err
		}
		defer file.Close()
		info, err = file.Stat()
		if err != nil {
			return err
		} else if !info.Mode().IsRegular() {
			return errNotPlain
		}
		return work(io.LimitReader(file, info.Size()), info.Size())
	})
}

// content reads a whole file of at most limit bytes.
func (f folder) content(name string, limit int64) (data []byte, err error) {
	err = f.read(name, func(file io.Reader, size int64) error {
		if size > limit {
			return fmt.Errorf("%s is larger than the limit of %d bytes", name, limit)
		}
		data = make([]byte, size)
		_, err := io.ReadFull(file, data)
		return err
	})
	return data, f.named(err)
}

// write puts a file in place by rename, and returns once it is on the disk.
func (f folder) write(name string, data []byte) error {
	temp := tempPrefix + rand.Text()
	return f.named(f.do(func() error {
		file, err := f.root.OpenFile(temp, os.O_WRONLY|os.O_CREATE|os.O_EXCL, f.mode)
		if err != nil {
			return err
		}
		_, err = file.Write(data)
		err = errors.Join(err, file.Chmod(f.mode), file.Sync(), file.Close())
		if err == nil {
			err = f.root.Rename(temp, name)
		}
		if err != nil {
			_ = f.root.Remove(temp) // If this fails too, the next tidying removes it.
			return err
		}
		if dir, err := f.root.Open("."); err == nil {
			_, _ = dir.Sync(), dir.Close() // Not every file system can sync a folder.
		}
		return nil
	}))
}

// remove succeeds if the file is gone already.
func (f folder) remove(name string) error {
	err := f.do(func() error { return f.root.Remove(name) })
	if fileio.IsGone(err) {
		return nil
	}
	return f.named(err)
}

func (f folder) stat(name string) (info fs.FileInfo, err error) {
	err = f.do(func() error {
		info, err = f.root.Lstat(name)
		return err
	})
	return info, err
}

func isHidden(name string) bool { return strings.HasPrefix(name, ".") }
