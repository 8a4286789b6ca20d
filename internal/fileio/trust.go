package fileio

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// Objection says why root must not trust the file at path, whose links must be resolved. It returns "" if root may.
func Objection(path string) string {
	if os.Geteuid() != 0 {
		return ""
	}
	for depth := 0; ; depth++ {
		info, err := os.Stat(path)
		if err != nil {
			return err.Error()
		}
		stat, ok := info.Sys().(*syscall.Stat_t)
		if !ok || stat.Uid != 0 {
			return path + " does not belong to root"
		}
		// In a sticky folder such as /tmp, users cannot rename root's files. They can add files, so it must not be the file's own folder.
		stickyAncestor := depth > 1 && info.Mode()&fs.ModeSticky != 0
		writable := info.Mode()&0o002 != 0 || info.Mode()&0o020 != 0 && (stat.Gid != 0 || hasACL(path))
		if writable && !stickyAncestor {
			return fmt.Sprintf("others can write to %s", path)
		}
		if path == "/" {
			return ""
		}
		path = filepath.Dir(path)
	}
}

// hasACL reports whether the group bits are an ACL's mask, which may let any user write.
func hasACL(path string) bool {
	size, err := syscall.Getxattr(path, "system.posix_acl_access", nil)
	return err == nil && size > 0
}
