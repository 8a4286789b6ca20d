package sim

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gresgen/gresgen/internal/hardware/detect"
	"github.com/gresgen/gresgen/internal/hardware/sysfs"
)

// deviceMajor is reserved for experiments, so that opening a file can never reach a real GPU.
const deviceMajor = 60

// Tree is a node's files. Paths are as the node sees them.
type Tree struct {
	Root           string
	t              testing.TB
	numa           map[int][]int // the CPUs of each NUMA node
	cards, records int
}

// Build writes a node's files to a folder that goes when the test ends.
func Build(t testing.TB, n Node) *Tree {
	t.Helper()
	// A node has thousands of files, which are written many times faster to memory than to a disk.
	dir, err := os.MkdirTemp("/dev/shm", "sim-")
	var fs unix.Statfs_t
	if err != nil || unix.Statfs(dir, &fs) != nil || fs.Bavail*uint64(fs.Bsize) < 1<<30 {
		_ = os.Remove(dir)
		return buildIn(t, TempDir(t), n)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return buildIn(t, dir, n)
}

func buildIn(t testing.TB, root string, n Node) *Tree {
	t.Helper()
	tree := &Tree{Root: root, t: t}
	for _, dir := range []string{"/sys/bus/pci/devices", "/sys/class/drm", "/sys/class/hwmon", "/sys/fs/cgroup", "/sys/module", "/dev/shm",
		"/dev/pts", "/proc/driver"} {
		tree.Mkdir(dir)
	}
	tree.Put("/proc/meminfo", "MemTotal:       528000000 kB\nMemFree:        500000000 kB")
	tree.check(os.WriteFile(tree.Root+"/dev/kmsg", nil, 0o644)) // No test may open the machine's own log.
	tree.cpus(n.CPU)
	for _, f := range n.Other {
		tree.function(f)
	}
	tree.AddAMD(n)
	tree.AddNVIDIA(n.NVIDIA)
	return tree
}

// TempDir is a folder that every user can enter, unlike t.TempDir.
func TempDir(t testing.TB) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "sim-")
	err = errors.Join(err, os.Chmod(dir, 0o755))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

// Machine reads the tree in this process. It has no libraries.
func (t *Tree) Machine() detect.Machine {
	return detect.Machine{Files: &sysfs.Guard{FS: sysfs.Host{Root: t.Root}, Patience: time.Minute}}
}

func (t *Tree) check(err error) {
	t.t.Helper()
	if err != nil {
		t.t.Fatal(err)
	}
}

// Mkdir makes a folder and its parents.
func (t *Tree) Mkdir(path string) { t.check(os.MkdirAll(t.Root+path, 0o755)) }

// Put writes a line or several, by rename, since a daemon may be reading.
func (t *Tree) Put(path, content string) {
	t.t.Helper()
	t.Mkdir(filepath.Dir(path))
	if _, err := os.Lstat(t.Root + path); err != nil {
		t.check(os.WriteFile(t.Root+path, []byte(content+"\n"), 0o644))
		return
	}
	t.check(os.WriteFile(t.Root+path+"~", []byte(content+"\n"), 0o644))
	t.check(os.Rename(t.Root+path+"~", t.Root+path))
}

// Get returns a file's content, or "" if there is none.
func (t *Tree) Get(path string) string {
	content, err := os.ReadFile(t.Root + path)
	if !errors.Is(err, os.ErrNotExist) {
		t.check(err)
	}
	return string(content)
}

// Replace changes text that a file must have.
func (t *Tree) Replace(path, old, replacement string) {
	t.t.Helper()
	content := t.Get(path)
	if !strings.Contains(content, old) {
		t.t.Fatalf("%s lacks %q", path, old)
	}
	t.Put(path, strings.TrimSuffix(strings.ReplaceAll(content, old, replacement), "\n"))
}

// Log adds a record of the kernel's own to its log.
func (t *Tree) Log(text string) {
	t.t.Helper()
	t.records++
	f, err := os.OpenFile(t.Root+"/dev/kmsg", os.O_WRONLY|os.O_APPEND, 0)
	t.check(err)
	_, err = fmt.Fprintf(f, "3,%d,1,-;%s\n", t.records, text)
	t.check(errors.Join(err, f.Close()))
}

// Port is the path of a file of an InfiniBand card's first port.
func Port(card, name string) string { return "/sys/class/infiniband/" + card + "/ports/1/" + name }

// Remove deletes a file, link or folder.
func (t *Tree) Remove(path string) { t.check(os.RemoveAll(t.Root + path)) }

// Hide moves a file, link or folder out of sight, and returns a function that puts it back.
func (t *Tree) Hide(path string) (restore func()) {
	t.t.Helper()
	top, _, _ := strings.Cut(path[1:], "/")
	hidden := t.Root + "/" + top + "/.hidden" + strings.ReplaceAll(path, "/", "-")
	t.check(os.Rename(t.Root+path, hidden))
	return func() { t.check(os.Rename(hidden, t.Root+path)) }
}

// Block replaces a file by one whose reader waits for ever.
func (t *Tree) Block(path string) {
	t.Remove(path)
	t.check(unix.Mkfifo(t.Root+path, 0o644))
}

func (t *Tree) link(path, target string) {
	t.Mkdir(filepath.Dir(path))
	t.Mkdir(target)
	relative, err := filepath.Rel(filepath.Dir(path), target)
	t.check(err)
	t.Remove(path)
	t.check(os.Symlink(relative, t.Root+path))
}

// Device makes a device file, or without the right to, a plain one.
func (t *Tree) Device(path string, minor int) {
	t.Mkdir(filepath.Dir(path))
	t.Remove(path)
	if unix.Mknod(t.Root+path, unix.S_IFCHR, int(unix.Mkdev(deviceMajor, uint32(minor)))) != nil {
		t.check(os.WriteFile(t.Root+path, nil, 0o666))
	}
	t.check(os.Chmod(t.Root+path, 0o666))
}

// PCI is the path of a function's file.
func PCI(address, name string) string {
	return strings.TrimSuffix("/sys/bus/pci/devices/"+address+"/"+name, "/")
}

// function writes a PCI function, and returns its folder.
func (t *Tree) function(f Function) string {
	route := append(append([]string{}, f.Bridges...), f.PCI)
	dir := "/sys/devices/pci" + route[0][:strings.LastIndex(route[0], ":")] + "/" + strings.Join(route, "/")
	if last := len(f.Bridges) - 1; last >= 0 {
		t.function(Function{PCI: f.Bridges[last], Vendor: 0x1000, Device: 0xc030, Class: 0x060400, NUMA: f.NUMA, Driver: "pcieport",
			Bridges: f.Bridges[:last]})
	}
	local := t.numa[f.NUMA]
	if f.NUMA < 0 {
		for _, cpus := range t.numa {
			local = append(local, cpus...)
		}
	}
	t.cpuSet(dir+"/local_cpus", dir+"/local_cpulist", local)
	for name, value := range map[string]string{
		"vendor": fmt.Sprintf("%#04x", f.Vendor), "device": fmt.Sprintf("%#04x", f.Device), "class": fmt.Sprintf("%#06x", f.Class),
		"subsystem_vendor": fmt.Sprintf("%#04x", f.Vendor), "subsystem_device": "0x0b0c", "revision": "0x00",
		"numa_node": fmt.Sprint(f.NUMA), "current_link_width": "16", "max_link_width": "16",
		"current_link_speed": "16.0 GT/s PCIe", "max_link_speed": "16.0 GT/s PCIe",
		"power/runtime_status": "active", "uevent": "PCI_SLOT_NAME=" + f.PCI,
		"config": string([]byte{byte(f.Vendor), byte(f.Vendor >> 8), byte(f.Device), byte(f.Device >> 8)}) + strings.Repeat("\x00", 60),
	} {
		t.Put(dir+"/"+name, value)
	}
	t.link(PCI(f.PCI, ""), dir)
	if f.Driver != "" {
		t.link(dir+"/driver", "/sys/bus/pci/drivers/"+f.Driver)
		t.link("/sys/bus/pci/drivers/"+f.Driver+"/"+f.PCI, dir)
	}
	if f.Render != 0 {
		t.drm(dir, f.Render)
		t.Mkdir("/sys/module/" + f.Driver)
	}
	if f.InfiniBand != "" {
		t.link("/sys/class/infiniband/"+f.InfiniBand, dir+"/infiniband/"+f.InfiniBand)
		for name, value := range map[string]string{"state": "4: ACTIVE", "rate": "200 Gb/sec (4X HDR)", "link_layer": "InfiniBand"} {
			t.Put(dir+"/infiniband/"+f.InfiniBand+"/ports/1/"+name, value)
		}
	}
	if f.Slingshot != "" {
		t.Mkdir(dir + "/cxi/" + f.Slingshot)
		t.Put(dir+"/port/link", "up")
	}
	if f.Ethernet != "" {
		t.Put(dir+"/net/"+f.Ethernet+"/operstate", "up")
		t.Put(dir+"/net/"+f.Ethernet+"/speed", "1000")
	}
	return dir
}
