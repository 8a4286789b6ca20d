// Package sysfs reads the kernel's interfaces, one to a file, through an [FS].
package sysfs

import (
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/gresgen/gresgen/internal/wording"
)

// Kind is a way to read a path.
type Kind string

// The kinds of read, and what each returns.
const (
	File   Kind = "file"   // the content
	Dir    Kind = "dir"    // the sorted names, a line each
	Link   Kind = "link"   // the target
	Head   Kind = "head"   // the first 64 bytes, in hex
	Device Kind = "device" // nothing; fails with ENOENT, or with EPERM inside a device cgroup
)

// FS has one method, so that recording, replaying and guarding are each one function.
type FS interface {
	Read(kind Kind, path string) (string, error)
}

const maxFileBytes = 1 << 20

// Host is a real file system.
type Host struct {
	Root string
	// OpenDevices opens device files as a GPU runtime does. That wakes the GPU.
	OpenDevices bool
}

// Read implements [FS] with bare system calls: package os would add four for each file.
func (h Host) Read(kind Kind, path string) (content string, err error) {
	full := h.Root + path
	switch kind {
	case File:
		content, err = readUpTo(full, maxFileBytes+1, strings.HasPrefix(path, "/sys/"))
		if len(content) > maxFileBytes {
			err = unix.EFBIG
		}
	case Head:
		content, err = readUpTo(full, 64, true)
		content = hex.EncodeToString([]byte(content))
	case Dir:
		content, err = readDir(full)
	case Link:
		var buf [unix.PathMax]byte
		var n int
		n, err = unix.Readlink(full, buf[:])
		content = string(buf[:max(n, 0)])
	case Device:
		err = h.device(full)
	}
	if err != nil {
		return "", &fs.PathError{Op: "read", Path: path, Err: err}
	}
	return content, nil
}

func (h Host) device(path string) error {
	// access(2) asks the device cgroup without touching the GPU.
	err := unix.Access(path, unix.R_OK|unix.W_OK)
	if err != nil || !h.OpenDevices {
		return err
	}
	fd, err := open(path, unix.O_RDWR)
	if errors.Is(err, unix.EPERM) {
		return err
	} else if err == nil {
		_ = unix.Close(fd)
	}
	return nil
}

func open(path string, flags int) (int, error) {
	for {
		if fd, err := unix.Open(path, flags|unix.O_CLOEXEC, 0); !errors.Is(err, unix.EINTR) {
			return fd, err
		}
	}
}

// readUpTo reads a file. In sysfs a read of under half a page means the end of the file, which saves a system call.
// A longer one does not: gpu_vram_bad_pages returns only whole lines, so its pages are never quite full.
func readUpTo(path string, limit int, shortIsEnd bool) (string, error) {
	fd, err := open(path, unix.O_RDONLY)
	if err != nil {
		return "", err
	}
	defer unix.Close(fd)
	var content strings.Builder
	var buf [4096]byte
	for content.Len() < limit {
		n, err := unix.Read(fd, buf[:min(len(buf), limit-content.Len())])
		if errors.Is(err, unix.EINTR) {
			continue
		} else if err != nil || n == 0 {
			return content.String(), err
		}
		content.Write(buf[:n])
		if shortIsEnd && n < len(buf)/2 {
			break
		}
	}
	return content.String(), nil
}

func readDir(path string) (string, error) {
	fd, err := open(path, unix.O_RDONLY|unix.O_DIRECTORY)
	if err != nil {
		return "", err
	}
	defer unix.Close(fd)
	var names []string
	var buf [8192]byte
	for {
		n, err := unix.ReadDirent(fd, buf[:])
		if errors.Is(err, unix.EINTR) {
			continue
		} else if err != nil || n == 0 {
			slices.Sort(names)
			return strings.Join(names, "\n"), err
		}
		_, _, names = unix.ParseDirent(buf[:n], -1, names)
	}
}

// Absent reports whether err says that a file is not there, as opposed to not readable.
func Absent(err error) bool { return errors.Is(err, unix.ENOENT) }

// Confined reports whether err is a device cgroup's refusal.
func Confined(err error) bool { return errors.Is(err, unix.EPERM) }

func garbled(path, content string) error {
	return fmt.Errorf("read %s: unexpected content %.24q", path, content)
}

// readText returns a file's content as one short printable line.
func readText(fsys FS, path string) (string, error) {
	content, err := fsys.Read(File, path)
	return tidy(content), err
}

func tidy(s string) string {
	return strings.TrimSpace(wording.Printable(s[:min(len(s), 100)]))
}

// readInt reads a decimal number, or a hexadecimal one that starts with 0x.
func readInt(fsys FS, path string) (int, error) {
	content, err := fsys.Read(File, path)
	if err != nil {
		return 0, err
	}
	n, err := strconv.ParseInt(strings.TrimSpace(content), 0, 64)
	if err != nil {
		return 0, garbled(path, content)
	}
	return int(n), nil
}

// List returns the names in a directory.
func List(fsys FS, path string) ([]string, error) {
	content, err := fsys.Read(Dir, path)
	if content == "" {
		return nil, err
	}
	return strings.Split(content, "\n"), nil
}

// numbered returns, in rising order, the N of each entry called prefixN.
func numbered(fsys FS, path, prefix string) ([]int, error) {
	names, err := List(fsys, path)
	var numbers []int
	for _, name := range names {
		digits, hasPrefix := strings.CutPrefix(name, prefix)
		if n, err := strconv.ParseUint(digits, 10, 16); hasPrefix && err == nil {
			numbers = append(numbers, int(n))
		}
	}
	slices.Sort(numbers)
	return numbers, err
}

// field returns the value of a "Key: value" line.
func field(content, key string) string {
	for line := range strings.Lines(content) {
		if value, ok := strings.CutPrefix(line, key+":"); ok {
			return tidy(strings.TrimSpace(value))
		}
	}
	return ""
}
