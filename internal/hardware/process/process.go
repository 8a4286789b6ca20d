// Package process reads the machine's processes from /proc.
package process

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gresgen/gresgen/internal/ranges"
)

// Table is the processes below Root/proc. The zero value is this machine's.
type Table struct{ Root string }

// Self stands for the calling process, where a method takes a process id.
const Self = 0

// ID distinguishes a process from a later one that reuses its pid.
type ID struct {
	PID int `json:"pid"`
	// Started is in clock ticks since the boot.
	Started uint64 `json:"started"`
}

// Info is a process that has not ended.
type Info struct {
	ID
	Name   string
	Parent int
	// Stopped is set if a signal has stopped it.
	Stopped bool
}

func (t Table) path(pid int, name string) string {
	if pid == Self {
		return t.Root + "/proc/self/" + name
	}
	return t.Root + "/proc/" + strconv.Itoa(pid) + "/" + name
}

// Lookup finds a process. A zombie is not found.
func (t Table) Lookup(pid int) (Info, bool) {
	const state, parent, started = 0, 1, 19 // among the fields after the name
	var buffer [1024]byte
	stat := readStart(t.path(pid, "stat"), buffer[:]) // Without the file there is no such process.
	open, end := bytes.IndexByte(stat, '('), bytes.LastIndexByte(stat, ')')
	fields := strings.Fields(string(stat[end+1:]))
	if open < 0 || end < open || len(fields) <= started || fields[state] == "Z" {
		return Info{}, false
	}
	info := Info{ID: ID{PID: pid}, Name: string(stat[open+1 : end]), Stopped: fields[state] == "T"}
	info.Parent, _ = strconv.Atoi(fields[parent])
	info.Started, _ = strconv.ParseUint(fields[started], 10, 64)
	return info, true
}

// readStart returns as much of a file as fits into buffer, or nothing.
// Each sample reads every process, and os.ReadFile makes three times as many system calls.
func readStart(path string, buffer []byte) []byte {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	defer unix.Close(fd)
	length, _ := unix.Read(fd, buffer)
	return buffer[:max(length, 0)]
}

// Runs reports whether a process is still there.
func (t Table) Runs(id ID) bool {
	info, found := t.Lookup(id.PID)
	return found && info.ID == id
}

// IsRoots reports whether root runs a process. Only then can its name be trusted.
func (t Table) IsRoots(pid int) bool {
	var stat unix.Stat_t
	return unix.Stat(t.path(pid, ""), &stat) == nil && stat.Uid == 0
}

// Roots returns the processes of this name that root runs.
func (t Table) Roots(name string) (found []ID) {
	entries, _ := os.ReadDir(t.Root + "/proc") // If /proc cannot be read, no process is found.
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		if info, ok := t.Lookup(pid); ok && info.Name == name && t.IsRoots(pid) {
			found = append(found, info.ID)
		}
	}
	return found
}

// Oldest returns the earliest started of [Table.Roots].
func (t Table) Oldest(name string) (oldest ID, found bool) {
	for _, id := range t.Roots(name) {
		if !found || id.Started < oldest.Started {
			oldest, found = id, true
		}
	}
	return oldest, found
}

// CommandLine returns a process's arguments, each ended by a NUL, or "".
func (t Table) CommandLine(pid int) string {
	content, _ := os.ReadFile(t.path(pid, "cmdline")) // A process that has ended has none.
	return string(content)
}

// Ancestor returns the nearest process above another that matches.
func (t Table) Ancestor(pid int, matches func(Info) bool) (Info, bool) {
	info, found := t.Lookup(pid)
	for found && info.Parent != 0 {
		info, found = t.Lookup(info.Parent)
		if found && matches(info) {
			return info, true
		}
	}
	return Info{}, false
}

// Environment returns the variables with which a process was started. What it has set since does not show.
func (t Table) Environment(pid int) (map[string]string, error) {
	content, err := os.ReadFile(t.path(pid, "environ"))
	variables := map[string]string{}
	for variable := range strings.SplitSeq(string(content), "\x00") {
		if name, value, found := strings.Cut(variable, "="); found {
			variables[name] = value
		}
	}
	return variables, err
}

// Affinity returns the CPUs that a process may run on.
func (t Table) Affinity(pid int) ([]int, error) {
	status, err := os.ReadFile(t.path(pid, "status"))
	if err != nil {
		return nil, err
	}
	lines := strings.Split(string(status), "\n")
	const key = "Cpus_allowed_list:"
	i := slices.IndexFunc(lines, func(line string) bool { return strings.HasPrefix(line, key) })
	if i < 0 {
		return nil, fmt.Errorf("%s lacks %s", t.path(pid, "status"), key)
	}
	return ranges.Parse(strings.TrimSpace(lines[i][len(key):]))
}

// Cgroups returns the text that names a process's control groups, or "".
func (t Table) Cgroups(pid int) string {
	content, _ := os.ReadFile(t.path(pid, "cgroup")) // A process that has ended is in none.
	return string(content)
}

// Service returns the systemd service that a process runs in, or "". A user's own services do not count.
func (t Table) Service(pid int) string {
	_, path, _ := strings.Cut(t.Cgroups(pid), ":/system.slice/")
	path, _, _ = strings.Cut(path, "\n")
	for unit := range strings.SplitSeq(path, "/") {
		if strings.HasSuffix(unit, ".service") {
			return unit
		}
	}
	return ""
}

// TicksPerSecond is the unit of the kernel's times of processes, on x86_64 and arm64.
const TicksPerSecond = 100

// Ticks converts a time to clock ticks since the boot, as in [ID.Started]. A time before the boot is 0.
func Ticks(when time.Time) uint64 {
	return uint64(max(Uptime()-time.Since(when).Seconds(), 0) * TicksPerSecond)
}

// Uptime returns the seconds since the boot. Unlike the clock, they are never set back.
func Uptime() float64 {
	var uptime unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &uptime) // Linux has had this clock since 2.6.39.
	return time.Duration(uptime.Nano()).Seconds()
}

// BootID returns a text that is new with each boot, or "".
func (t Table) BootID() string {
	id, _ := os.ReadFile(t.Root + "/proc/sys/kernel/random/boot_id") // Without it, reboots go unnoticed.
	return strings.TrimSpace(string(id))
}
