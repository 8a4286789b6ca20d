package sim

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// ownCgroup makes and opens a version 2 cgroup, and removes it after the node has stopped.
func ownCgroup(t testing.TB) *os.File {
	t.Helper()
	hierarchies := []string{"/sys/fs/cgroup", "/sys/fs/cgroup/unified"}
	for _, parent := range hierarchies {
		var stat unix.Statfs_t
		if unix.Statfs(parent, &stat) != nil || stat.Type != unix.CGROUP2_SUPER_MAGIC {
			continue
		}
		dir, err := os.MkdirTemp(parent, "sim-")
		if err != nil {
			continue
		}
		t.Cleanup(func() {
			var dirs []string
			_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
				if err == nil && entry.IsDir() {
					dirs = append(dirs, path)
				}
				return nil
			})
			for _, path := range slices.Backward(dirs) {
				for tries := 0; unix.Rmdir(path) != nil && tries < 100; tries++ {
					time.Sleep(20 * time.Millisecond)
				}
			}
		})
		cgroup, err := os.Open(dir)
		if err != nil {
			t.Fatal(err)
		}
		return cgroup
	}
	t.Skipf("needs a writable cgroup in one of %q", hierarchies)
	return nil
}

// BootSystemd starts a node with systemd as its first process. It knows only the units in /run/units and /etc/systemd/test.
func BootSystemd(t testing.TB, n Node) *Host {
	t.Helper()
	const systemd = "/lib/systemd/systemd"
	Need(t, systemd, "systemctl")
	cgroup := ownCgroup(t)
	defer cgroup.Close()
	h := boot(t, n, func(cmd *exec.Cmd) {
		cmd.Env = append(cmd.Env, initVariable+"="+systemd)
		attr := cmd.SysProcAttr
		attr.UseCgroupFD, attr.CgroupFD = true, int(cgroup.Fd())
		attr.Unshareflags, attr.Pdeathsig = syscall.CLONE_NEWCGROUP, syscall.SIGKILL
	})
	h.AwaitOutput("exit 0", "systemctl", "is-active", "default.target")
	return h
}

// Denying returns the start of a command that runs in a real device cgroup, which denies some files as ConstrainDevices does.
func (h *Host) Denying(files ...string) []string {
	h.t.Helper()
	cgroup := ownCgroup(h.t)
	defer cgroup.Close()
	var minors []uint32
	for _, file := range files {
		var stat unix.Stat_t
		h.check(unix.Stat(h.Root+file, &stat))
		minors = append(minors, unix.Minor(stat.Rdev))
	}
	if err := denyMinors(int(cgroup.Fd()), minors); err != nil {
		h.t.Skipf("needs a cgroup device filter: %v", err)
	}
	mountPoint := "/run/" + filepath.Base(cgroup.Name())
	h.Mkdir(mountPoint)
	h.Must("mount", "-t", "cgroup2", "none", mountPoint)
	return []string{"sh", "-c", fmt.Sprintf(`echo $$ >%s/%s/cgroup.procs && exec env "$@"`, mountPoint, filepath.Base(cgroup.Name())), "-"}
}
