package process

import (
	"os"
	"strconv"
	"strings"
)

// Scanner lists the processes again and again. It reads each of the kernel's threads only once, as a large node has thousands.
type Scanner struct {
	Table
	threads map[int]bool
}

// Scan returns the processes other than the kernel's threads. If /proc cannot be read, there are none.
func (s *Scanner) Scan() (found []Info) {
	const threadsParent = 2
	dir, err := os.Open(s.Root + "/proc")
	if err != nil {
		return nil
	}
	defer dir.Close()
	names, _ := dir.Readdirnames(0) // It returns what it has read before an error.
	threads := make(map[int]bool, len(s.threads))
	parent, _ := s.Lookup(threadsParent) // In a container, any process may have that id.
	for _, name := range names {
		pid, err := strconv.Atoi(name)
		if err != nil {
			continue
		}
		if s.threads[pid] {
			threads[pid] = true
		} else if info, runs := s.Lookup(pid); runs && info.Parent == threadsParent && parent.Name == "kthreadd" {
			threads[pid] = true
		} else if runs {
			found = append(found, info)
		}
	}
	s.threads = threads
	return found
}

// IsFrozen reports whether a process's control group is frozen, in version 1 or 2.
func (t Table) IsFrozen(pid int) bool {
	for line := range strings.Lines(t.Cgroups(pid)) {
		_, line, _ = strings.Cut(strings.TrimSpace(line), ":")
		controllers, group, _ := strings.Cut(line, ":")
		var state []byte
		switch controllers { // A group that cannot be read counts as running.
		case "":
			state, _ = os.ReadFile(t.Root + "/sys/fs/cgroup" + group + "/cgroup.events")
		case "freezer":
			state, _ = os.ReadFile(t.Root + "/sys/fs/cgroup/freezer" + group + "/freezer.state")
		}
		if strings.Contains(string(state), "frozen 1") || strings.Contains(string(state), "FROZEN") {
			return true
		}
	}
	return false
}
