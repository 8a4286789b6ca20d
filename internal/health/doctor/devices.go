package doctor

import (
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/vendors"
	"github.com/gresgen/gresgen/internal/wording"
)

const readWrite, readOnly = 0o6, 0o4

// deviceFiles checks that ordinary users can open what a job needs. ROCm fails if even one render node is closed to them.
func (d Doctor) deviceFiles(n *gres.Node) Step {
	var files []string
	for _, g := range n.All() {
		if g.RuntimeIndex >= 0 {
			files = append(files, g.Files...)
			if control := vendors.Named(g.Vendor).ControlFile; control != "" {
				files = append(files, control)
			}
		}
	}
	slices.Sort(files)
	files = slices.Compact(files)
	step := Step{Name: codes.StepDeviceFiles, Summary: wording.Count(len(files), "file")}
	if !d.Live || len(files) == 0 {
		return step
	}
	var problems wording.Groups[gres.Finding, string]
	for _, file := range files {
		if f, ok := access(file); !ok {
			problems.Add(f, file)
		}
	}
	for f, affected := range problems.All() {
		step.report(f.Severity, f.Code, wording.List(affected)+": "+f.Message, f.Remedy)
	}
	if step.Findings == nil {
		step.Summary += ", open to all users"
	}
	return step
}

func access(file string) (problem gres.Finding, ok bool) {
	var stat unix.Stat_t
	if err := unix.Stat(file, &stat); err != nil {
		return gres.Finding{Severity: gres.Error, Code: codes.NoDeviceFile, Message: err.Error(),
			Remedy: "check udev; in a container, pass the file in"}, false
	}
	need := uint32(readWrite)
	if strings.HasPrefix(file, "/dev/nvidia-caps/") {
		need = readOnly
	}
	if stat.Mode&need == need {
		return problem, true
	}
	var who []string
	if mask := stat.Mode >> 3; mask&need == need { // With an ACL, these bits are its mask.
		var owningGroup bool
		who, owningGroup = aclGrants(file, need)
		if owningGroup && stat.Gid != 0 {
			who = append(who, "group "+groupName(stat.Gid))
		}
	}
	problem = gres.Finding{Severity: gres.Warning, Code: codes.DeviceMode,
		Message: fmt.Sprintf("mode %04o gives access only to %s", stat.Mode&0o777, strings.Join(who, ", ")),
		Remedy:  `make every GPU user a member, or set MODE="0666" in a udev rule`}
	if who == nil {
		problem.Severity = gres.Error
		problem.Message = fmt.Sprintf("mode %04o and group %s keep ordinary users out", stat.Mode&0o777, groupName(stat.Gid))
		problem.Remedy = `set MODE="0666" in a udev rule, or GROUP="render" MODE="0660" with the users in that group`
	}
	return problem, false
}

// aclGrants lists the named users and groups whom a POSIX ACL lets in, and whether the owning group is let in.
func aclGrants(file string, need uint32) (who []string, owningGroup bool) {
	const header, entrySize, namedUser, owner, namedGroup = 4, 8, 0x02, 0x04, 0x08
	buf := make([]byte, 4096)
	size, err := unix.Getxattr(file, "system.posix_acl_access", buf)
	if err != nil || size < header {
		return nil, true
	}
	for entry := range slices.Chunk(buf[header:size], entrySize) {
		if len(entry) < entrySize || uint32(binary.LittleEndian.Uint16(entry[2:]))&need != need {
			continue
		}
		switch id := binary.LittleEndian.Uint32(entry[4:]); binary.LittleEndian.Uint16(entry) {
		case owner:
			owningGroup = true
		case namedUser:
			who = append(who, fmt.Sprintf("user %d (ACL)", id))
		case namedGroup:
			who = append(who, "group "+groupName(id)+" (ACL)")
		}
	}
	return who, owningGroup
}

func groupName(gid uint32) string {
	id := strconv.Itoa(int(gid))
	groups, _ := os.ReadFile("/etc/group") // Without the file, the number is shown.
	for line := range strings.Lines(string(groups)) {
		if fields := strings.Split(line, ":"); len(fields) > 2 && fields[2] == id {
			return fields[0]
		}
	}
	return id
}

// mutexFiles finds what a process leaves when it is killed inside rsmi_init.
func mutexFiles() Step {
	files, _ := filepath.Glob("/dev/shm/rocm_smi_*") // The pattern is valid.
	step := Step{Name: codes.StepMutexFiles, Summary: wording.Count(len(files), "rocm-smi lock file") + " in /dev/shm"}
	var stale []string
	for _, file := range files {
		if info, err := os.Stat(file); err == nil && info.Size() == 0 {
			stale = append(stale, file)
		}
	}
	if stale != nil {
		step.report(gres.Error, codes.StaleMutex,
			wording.List(stale)+": empty, which hangs rocm-smi and AutoDetect=rsmi, though not gresgen",
			"stop all rocm-smi tools, then run `rm /dev/shm/rocm_smi_*`")
	}
	return step
}
