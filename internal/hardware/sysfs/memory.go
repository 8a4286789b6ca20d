package sysfs

import (
	"strconv"
	"strings"
)

// ReadMemory returns MemTotal in MiB.
func ReadMemory(fsys FS) (int, error) { return readMiB(fsys, "/proc/meminfo", "MemTotal") }

// readMiB reads one line of a meminfo file.
func readMiB(fsys FS, path, name string) (int, error) {
	content, err := fsys.Read(File, path)
	if err != nil {
		return 0, err
	}
	kib, err := strconv.ParseUint(strings.TrimSuffix(field(strings.TrimSpace(content), name), " kB"), 10, 50)
	if err != nil {
		return 0, garbled(path, content)
	}
	return int(kib >> 10), nil
}
