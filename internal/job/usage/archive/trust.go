package archive

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"
)

func owner(info fs.FileInfo) int { return int(info.Sys().(*syscall.Stat_t).Uid) }

func isOurs(info fs.FileInfo) bool { return owner(info) == 0 || owner(info) == os.Geteuid() }

func othersCanWrite(info fs.FileInfo) bool { return info.Mode()&0o022 != 0 }

// resolve follows a path from the root, makes the folders that are missing, and fails where a user could redirect it.
// It follows only root's own links.
func resolve(path string, linksLeft int) (string, error) {
	if path == "/" {
		return path, nil
	}
	parent, err := resolve(filepath.Dir(path), linksLeft)
	if err != nil {
		return "", err
	}
	path = filepath.Join(parent, filepath.Base(path))
	info, err := lstatOrMake(path)
	switch {
	case err != nil:
		return "", err
	case info.Mode()&fs.ModeSymlink != 0 && linksLeft > 0:
		target, err := os.Readlink(path)
		if err != nil {
			return "", err
		}
		if !filepath.IsAbs(target) {
			target = filepath.Join(parent, target)
		}
		return resolve(filepath.Clean(target), linksLeft-1)
	case !info.IsDir():
		return "", fmt.Errorf("%s is no folder", path)
	case othersCanWrite(info) && info.Mode()&fs.ModeSticky == 0: // In a sticky folder, users cannot move root's files.
		return "", fmt.Errorf("others can write to %s; run `chmod go-w` on it", path)
	}
	return path, nil
}

// ownFolder makes sure of a folder that is no link, and in which nobody else can put a file.
func ownFolder(path string) error {
	info, err := lstatOrMake(path)
	if err == nil && (!info.IsDir() || othersCanWrite(info)) {
		return fmt.Errorf("%s is not a folder that only root can write to; remove it", path)
	}
	return err
}

// lstatOrMake describes a file of root's. If there is none, it makes a folder that all can read.
func lstatOrMake(path string) (fs.FileInfo, error) {
	info, err := os.Lstat(path)
	isNew := errors.Is(err, fs.ErrNotExist)
	if isNew {
		err = os.Mkdir(path, 0o755)
		isNew = err == nil
		if isNew {
			err = os.Chmod(path, 0o755) // whatever the umask
		}
		if err == nil || errors.Is(err, fs.ErrExist) { // Another node may have been quicker.
			info, err = os.Lstat(path)
		}
	}
	switch {
	case errors.Is(err, fs.ErrPermission):
		return nil, fmt.Errorf("%w; if the file system squashes root, export it with no_root_squash", err)
	case err != nil:
		return nil, err
	case !isOurs(info):
		if isNew {
			_ = os.Remove(path) // It is of no use to anyone.
		}
		return nil, fmt.Errorf("%s belongs to user %d; make it root's, and on NFS export it with no_root_squash", path, owner(info))
	}
	return info, nil
}

// grant lets one user read a new file. An ACL leaves the file root's; a file system without them has to give it away.
func grant(f *os.File, uid int) error {
	if uid == os.Geteuid() {
		return nil
	}
	const aclVersion, fileOwner, namedUser, group, mask, others, none = 2, 0x01, 0x02, 0x04, 0x10, 0x20, ^uint32(0)
	acl, err := binary.Append(binary.LittleEndian.AppendUint32(nil, aclVersion), binary.LittleEndian, []struct {
		Tag, Permissions uint16
		ID               uint32
	}{{fileOwner, 6, none}, {namedUser, 4, uint32(uid)}, {group, 0, none}, {mask, 4, none}, {others, 0, none}})
	if err == nil && unix.Fsetxattr(int(f.Fd()), "system.posix_acl_access", acl, 0) == nil {
		return nil
	}
	return errors.Join(f.Chmod(0o400), f.Chown(uid, -1))
}

// open opens a plain file, and neither follows a link nor waits for a pipe.
func open(path string, flags int) (*os.File, error) {
	return os.OpenFile(path, flags|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0o600)
}
