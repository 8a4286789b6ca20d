package sim

import (
	"fmt"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/gresgen/gresgen/internal/hardware/detect"
	"github.com/gresgen/gresgen/internal/hardware/process"
	"github.com/gresgen/gresgen/internal/hardware/sysfs"
)

// Process writes the files of a process, for a test that reads the tree. It starts pid seconds after the boot.
func (t *Tree) Process(pid int, name string, parent int, variables string) {
	dir := fmt.Sprint("/proc/", pid)
	if pid == process.Self {
		dir = "/proc/self"
	}
	t.Put(dir+"/stat", fmt.Sprintf("%d (%s) S %d%s %d", pid, name, parent, strings.Repeat(" 0", 17), 100*pid))
	t.Put(dir+"/environ", strings.Join(strings.Fields(variables), "\x00")+"\x00")
}

// Confined is Machine as seen from a device cgroup that allows one GPU's file. As on real hardware, KFD hides the other GPUs.
func (t *Tree) Confined(allowed string) detect.Machine {
	m := t.Machine()
	m.Files.FS = confined{m.Files.FS, allowed}
	return m
}

type confined struct {
	sysfs.FS
	allowed string
}

func (c confined) Read(kind sysfs.Kind, path string) (string, error) {
	content, err := c.FS.Read(kind, path)
	_, minor, isNode := strings.Cut(content, "drm_render_minor ")
	minor, _, _ = strings.Cut(minor, "\n")
	if kind == sysfs.Device && path != c.allowed || isNode && minor != "0" && !strings.HasSuffix(c.allowed, minor) {
		return "", unix.EPERM
	}
	return content, err
}
