// Package process tells about the machine's processes, from /proc.
package process

import (
	"bytes"
	"os"
	"regexp"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// ID tells one process from a later one that has been given the same number.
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
}

func path(pid int, name string) string { return "/proc/" + strconv.Itoa(pid) + "/" + name }

// Lookup finds a process. One that has ended and only waits for its parent is not found.
func Lookup(pid int) (Info, bool) {
	const state, parent, started = 0, 1, 19   // among the fields after the name
	stat, _ := os.ReadFile(path(pid, "stat")) // Without the file there is no such process.
	open, end := bytes.IndexByte(stat, '('), bytes.LastIndexByte(stat, ')')
	fields := strings.Fields(string(stat[end+1:]))
	if open < 0 || end < open || len(fields) <= started || fields[state] == "Z" {
		return Info{}, false
	}
	info := Info{ID: ID{PID: pid}, Name: string(stat[open+1 : end])}
	info.Parent, _ = strconv.Atoi(fields[parent])
	info.Started, _ = strconv.ParseUint(fields[started], 10, 64)
	return info, true
}

// Runs reports whether the process is still there.
func (id ID) Runs() bool {
	info, found := Lookup(id.PID)
	return found && info.ID == id
}

// IsRoots reports whether root runs a process, so that its name is not of a user's choosing.
func IsRoots(pid int) bool {
	var stat unix.Stat_t
	return unix.Stat(path(pid, ""), &stat) == nil && stat.Uid == 0
}

// Oldest finds the first of root's processes with a name.
func Oldest(name string) (oldest ID, found bool) {
	entries, _ := os.ReadDir("/proc") // Without it, none is found.
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		if info, ok := Lookup(pid); ok && info.Name == name && IsRoots(pid) && (!found || info.Started < oldest.Started) {
			oldest, found = info.ID, true
		}
	}
	return oldest, found
}

var jobCgroup = regexp.MustCompile(`/job_([0-9]+)/step_`)

// Job returns the id of the Slurm job that a process belongs to, or "". The cgroup comes first, since a process cannot change it.
func Job(pid int) string {
	cgroups, _ := os.ReadFile(path(pid, "cgroup")) // What cannot be read tells nothing.
	if match := jobCgroup.FindSubmatch(cgroups); match != nil {
		return string(match[1])
	}
	environment, _ := os.ReadFile(path(pid, "environ"))
	for variable := range bytes.SplitSeq(environment, []byte{0}) {
		if id, ok := bytes.CutPrefix(variable, []byte("SLURM_JOB_ID=")); ok {
			return string(id)
		}
	}
	return ""
}
