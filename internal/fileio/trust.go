package fileio

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// Objection says why root must not trust the file at a resolved path, or returns "".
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
		// Nobody can rename what is in a sticky folder; but right beside the file they could plant others.
		sheltered := depth > 1 && info.Mode()&fs.ModeSticky != 0
		if writable := info.Mode()&0o002 != 0 || info.Mode()&0o020 != 0 && (stat.Gid != 0 || hasACL(path)); writable && !sheltered {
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
