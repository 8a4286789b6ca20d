package sim

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// kernelVariable is set for the tests that run inside the virtual machine.
const kernelVariable = "SIM_OWN_KERNEL"

// KernelCPUs is the number of CPUs that the virtual machine has.
const KernelCPUs = 16

// UnderOwnKernel reports whether this process runs in a virtual machine that [RunUnderKernel] has started.
func UnderOwnKernel() bool { return os.Getenv(kernelVariable) != "" }

// guestInit mounts this machine's files read-only, and runs one test with /mnt for its temporary files.
const guestInit = `#!/busybox sh
set -e
for module in /modules/*; do /busybox insmod $module; done
/busybox mkdir /host
/busybox mount -t 9p -o ro,trans=virtio,cache=loose,msize=262144 host /host
cd /host
/busybox mount -t proc proc proc
/busybox mount -t sysfs sysfs sys
/busybox mount -t cgroup2 cgroup2 sys/fs/cgroup
/busybox mount -t devtmpfs dev dev
/busybox mount -t tmpfs tmp mnt
# This is the layout in which Slurm expects to find itself where there is no systemd.
/busybox mkdir sys/fs/cgroup/init.scope sys/fs/cgroup/system.slice
echo +cpuset +cpu +memory >sys/fs/cgroup/cgroup.subtree_control
echo +cpuset +cpu +memory >sys/fs/cgroup/system.slice/cgroup.subtree_control
exec /busybox switch_root /host /bin/sh %s
`

// modules are those for the shared files, the nodes' overlays, [Host.Printk] and NFS.
var modules = []string{"virtio_pci", "9pnet_virtio", "9p", "overlay", "crc32c_generic", "nft_log", "nf_log_syslog", "nfsd", "nfsv3",
	"nfsv4"}

// RunUnderKernel runs the calling test again in QEMU, without KVM or a network, and fails if it fails there.
// kernelDir holds an unpacked kernel package. Each of env is NAME=value.
func RunUnderKernel(t *testing.T, kernelDir string, env ...string) {
	t.Helper()
	Need(t, "qemu-system-x86_64", "busybox", "modprobe", "nft")
	if !canBoot() {
		t.Skip("needs root, namespaces and overlayfs")
	}
	images, _ := filepath.Glob(kernelDir + "/boot/vmlinuz-*") // The pattern is valid.
	if len(images) != 1 {
		t.Skipf("needs one kernel in %s/boot", kernelDir)
	}
	files := &Tree{Root: TempDir(t), t: t}
	files.Put("/start", guestScript(files, env))
	ctx := t.Context()
	if deadline, ok := t.Deadline(); ok {
		// A guest that hangs is stopped while there is still time to show its console.
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, deadline.Add(-time.Minute))
		defer cancel()
	}
	qemu := exec.CommandContext(ctx, "qemu-system-x86_64", "-accel", "tcg,thread=single", "-cpu", "Nehalem",
		"-smp", fmt.Sprint(KernelCPUs), "-m", "2G",
		"-nodefaults", "-display", "none", "-no-reboot", "-serial", "stdio",
		"-kernel", images[0], "-initrd", initrd(files, kernelDir, images[0]),
		"-append", "console=ttyS0 loglevel=1 panic=-1 mitigations=off nowatchdog",
		"-virtfs", "local,mount_tag=host,path=/,readonly=on,security_model=none,multidevs=remap")
	qemu.SysProcAttr = &unix.SysProcAttr{Pdeathsig: unix.SIGKILL}
	out, err := qemu.CombinedOutput()
	// The prefix keeps `go test` from taking these lines for its own.
	console := strings.ReplaceAll("\n"+string(out), "\n", "\n| ")
	if err != nil || !bytes.Contains(out, []byte("--- PASS: "+t.Name()+" ")) {
		t.Fatal(err, console)
	}
	t.Log(console)
}

func guestScript(files *Tree, env []string) string {
	program, err := os.Executable()
	files.check(err)
	dir, err := os.Getwd()
	files.check(err)
	pattern := "^" + strings.ReplaceAll(files.t.Name(), "/", "$/^") + "$"
	command := append([]string{"env", kernelVariable + "=1", "TMPDIR=/mnt", "PATH=" + os.Getenv("PATH")}, env...)
	command = append(command, program, "-test.v", "-test.run", pattern)
	for i, word := range command {
		command[i] = quote(word)
	}
	return fmt.Sprintf("cd %s\n%s\necho o >/proc/sysrq-trigger\nsleep 60", quote(dir), strings.Join(command, " "))
}

func quote(word string) string { return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'" }

// initrd returns the path of an archive with busybox, the modules in their order, and guestInit.
func initrd(files *Tree, kernelDir, image string) string {
	const script = `set -e
		mkdir -p initrd/modules; cd initrd
		cp "$(command -v busybox)" .; install ../init .
		dir=$1 release=$2; shift 2
		modprobe --dirname "$dir" --set-version "$release" --show-depends --all "$@" |
			awk '$1 == "insmod" && !seen[$2]++ {printf "%s modules/%02d.ko\n", $2, NR}' | xargs -n2 cp
		find . | busybox cpio -o -H newc >../initrd.cpio`
	files.Put("/init", fmt.Sprintf(guestInit, quote(files.Root+"/start")))
	_, release, _ := strings.Cut(filepath.Base(image), "-")
	cmd := exec.Command("sh", append([]string{"-c", script, "sh", kernelDir, release}, modules...)...)
	cmd.Dir = files.Root
	if out, err := cmd.CombinedOutput(); err != nil {
		files.t.Fatalf("%v\n%s", err, out)
	}
	return files.Root + "/initrd.cpio"
}

// Printk has the virtual machine's kernel log a text as its own, which a firewall rule can do.
func (h *Host) Printk(text string) {
	h.t.Helper()
	if !UnderOwnKernel() {
		h.t.Fatal("this would write to the machine's own log")
	}
	h.check(os.WriteFile("/proc/sys/net/netfilter/nf_log_all_netns", []byte("1"), 0))
	h.Put("/run/log.nft",
		fmt.Sprintf("flush ruleset\ntable ip sim { chain out { type filter hook output priority 0; udp dport 9 log prefix %q; }; }", text))
	h.Must("bash", "-c", "nft -f /run/log.nft && echo >/dev/udp/127.0.0.1/9")
}

// initScope takes a node's first process and its slurmd. Newer releases refuse a cgroup with processes from outside the node.
const initScope = "/sys/fs/cgroup/init.scope/cgroup.procs"
