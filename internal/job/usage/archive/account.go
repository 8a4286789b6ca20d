package archive

import (
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

// account is whom the file system takes this process for.
type account struct{ uid, gid int }

// noGroup gives a user's copy no group that anyone is in.
const noGroup = 65534

func ownerOf(info fs.FileInfo) account {
	stat := info.Sys().(*syscall.Stat_t)
	return account{int(stat.Uid), int(stat.Gid)}
}

// do runs work with the account's rights on files, and none of root's. A server that squashes root still believes any other id.
// A process that is not root's can only be itself.
func (a account) do(work func() error) error {
	if os.Geteuid() != 0 {
		if a.uid != os.Geteuid() {
			return fmt.Errorf("only root can act as user %d: %w", a.uid, fs.ErrPermission)
		}
		return work()
	}
	runtime.LockOSThread() // These ids belong to the thread.
	defer runtime.UnlockOSThread()
	uidBefore, _ := unix.SetfsuidRetUid(0) // The calls never fail, and return the old id.
	gidBefore, _ := unix.SetfsgidRetGid(a.gid)
	defer func() {
		_, _ = unix.SetfsuidRetUid(0)
		_, _ = unix.SetfsgidRetGid(gidBefore)
		_, _ = unix.SetfsuidRetUid(uidBefore)
	}()
	_, _ = unix.SetfsuidRetUid(a.uid)
	if now, _ := unix.SetfsuidRetUid(a.uid); now != a.uid {
		return fmt.Errorf("cannot act as user %d without CAP_SETUID: %w", a.uid, fs.ErrPermission)
	}
	return work()
}
