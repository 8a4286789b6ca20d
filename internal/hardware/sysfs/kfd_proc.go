package sysfs

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// procDir has a folder for each process that uses ROCm, with a file vram_ID for each GPU that it has opened.
const procDir = "/sys/class/kfd/kfd/proc"

// ReadKFDProcesses returns, by process id, the memory that each process has on the GPU with a render minor.
func ReadKFDProcesses(fsys FS, renderMinor int) (map[int]int, error) {
	names, err := List(fsys, procDir)
	if len(names) == 0 {
		return nil, ignoreAbsent(err)
	}
	kfd, err := ReadKFD(fsys)
	i := slices.IndexFunc(kfd.GPUs, func(n KFDNode) bool { return n.RenderMinor == renderMinor })
	if i < 0 {
		return nil, cmp.Or(err, fmt.Errorf("KFD has no node for renderD%d", renderMinor))
	}
	id, first := readInt(fsys, kfdPath(kfd.GPUs[i].ID, "gpu_id"))
	held := map[int]int{}
	for _, name := range names {
		pid, notNumber := strconv.Atoi(name)
		bytes, err := readInt(fsys, fmt.Sprintf("%s/%s/vram_%d", procDir, name, id))
		first = cmp.Or(first, ignoreAbsent(err)) // A process may end between the two reads.
		if notNumber == nil && bytes > 0 {
			held[pid] = bytes
		}
	}
	return held, first
}

// KFDMemory is the memory that all processes have on each GPU or partition.
type KFDMemory struct {
	byMinor     map[int]int
	noProcesses bool
}

// On returns the bytes on the GPU or partition with a render minor.
func (m KFDMemory) On(renderMinor int) (bytes int, known bool) {
	bytes, known = m.byMinor[renderMinor]
	return bytes, known || m.noProcesses
}

// ReadKFDMemory sums up the processes' memory. Without a process, as around a job, it spares reading two files for each partition.
func ReadKFDMemory(fsys FS) KFDMemory {
	pids, err := List(fsys, procDir)
	if len(pids) == 0 || err != nil {
		return KFDMemory{noProcesses: err == nil}
	}
	byID := map[string]int{}
	for _, pid := range pids {
		names, _ := List(fsys, procDir+"/"+pid) // A process may end at any time, and then holds nothing.
		for _, name := range names {
			if id, isMemory := strings.CutPrefix(name, "vram_"); isMemory {
				bytes, _ := readInt(fsys, procDir+"/"+pid+"/"+name)
				byID[id] += bytes
			}
		}
	}
	kfd, _ := ReadKFD(fsys) // A node that cannot be read is left out.
	byMinor := map[int]int{}
	for _, node := range kfd.GPUs {
		if id, err := readText(fsys, kfdPath(node.ID, "gpu_id")); err == nil {
			byMinor[node.RenderMinor] = byID[id]
		}
	}
	return KFDMemory{byMinor: byMinor}
}
