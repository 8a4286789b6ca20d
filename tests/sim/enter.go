package sim

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	rootVariable = "SIM_ROOT"
	initVariable = "SIM_INIT"
)

// Main turns the process into a node's first one, if [Boot] started it. Call it first in TestMain.
func Main() {
	root := os.Getenv(rootVariable)
	if root == "" {
		return
	}
	err := awaitTree(root)
	if err == nil {
		err = enter(root)
	}
	if err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
	fmt.Println("ready")
	if program := os.Getenv(initVariable); program != "" {
		// The container variable, the read-only /proc/sys and the units' own folder keep systemd from the real machine.
		panic(unix.Exec(program, []string{program}, []string{"container=test", "SYSTEMD_UNIT_PATH=/run/units:/etc/systemd/test"}))
	}
	signal.Ignore(unix.SIGCHLD) // The kernel then reaps the orphans.
	_, _ = os.Stdin.Read(make([]byte, 1))
	os.Exit(0)
}

// awaitTree mounts a folder in memory, and waits until [Boot] has written the node's files to it.
// On a busy disk a read can stall for seconds, which gresgen would take for a hung driver.
func awaitTree(root string) error {
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return err
	}
	if err := unix.Mount("tmpfs", root, "tmpfs", 0, "mode=755"); err != nil {
		return fmt.Errorf("mount %s: %w", root, err)
	}
	fmt.Println("mounted")
	_, err := os.Stdin.Read(make([]byte, 1))
	return err
}

// enter lays the tree over the machine. Changes to /etc, /usr and /var stay in the node.
func enter(root string) error {
	var errs []error
	mount := func(source, target, kind string, flags uintptr, data string) {
		_ = os.MkdirAll(target, 0o755) // It may be a file, or exist.
		if err := unix.Mount(source, target, kind, flags, data); err != nil {
			errs = append(errs, fmt.Errorf("mount %s: %w", target, err))
		}
	}
	for _, dir := range []string{"/etc", "/usr", "/var"} {
		errs = append(errs, os.MkdirAll(root+"/upper"+dir, 0o755), os.MkdirAll(root+"/upper/work"+dir, 0o755))
		mount("overlay", dir, "overlay", 0, fmt.Sprintf("lowerdir=%[1]s,upperdir=%[2]s/upper%[1]s,workdir=%[2]s/upper/work%[1]s",
			dir, root))
	}
	mount("tmpfs", "/run", "tmpfs", 0, "mode=755")
	if err := errors.Join(errs...); err != nil {
		return err // What follows would change the real machine.
	}
	for _, dir := range []string{"/etc/slurm", "/etc/gresgen", "/etc/default", "/var/lib/gresgen"} {
		errs = append(errs, os.RemoveAll(dir))
	}
	devices := strings.Fields("null zero full random urandom tty")
	if UnderOwnKernel() {
		devices = append(devices, "kmsg")
	}
	for _, name := range devices {
		errs = append(errs, os.WriteFile(root+"/dev/"+name, nil, 0o666))
		mount("/dev/"+name, root+"/dev/"+name, "", unix.MS_BIND, "")
	}
	mount("tmpfs", root+"/dev/shm", "tmpfs", 0, "")
	mount("devpts", root+"/dev/pts", "devpts", 0, "newinstance,ptmxmode=666")
	errs = append(errs, os.Symlink("pts/ptmx", root+"/dev/ptmx"), os.Symlink("/proc/self/fd", root+"/dev/fd"))
	mount("proc", "/proc", "proc", 0, "")
	mount("/proc/sys", "/proc/sys", "", unix.MS_BIND, "")
	mount("", "/proc/sys", "", unix.MS_BIND|unix.MS_REMOUNT|unix.MS_RDONLY, "")
	for _, path := range []string{"/proc/cpuinfo", "/proc/driver", "/sys", "/dev"} {
		mount(root+path, path, "", unix.MS_BIND|unix.MS_REC, "")
	}
	if os.Getenv(initVariable) != "" || UnderOwnKernel() {
		mount("cgroup2", "/sys/fs/cgroup", "cgroup2", 0, "")
	}
	if UnderOwnKernel() && os.Getenv(initVariable) == "" { // systemd moves itself.
		errs = append(errs, os.WriteFile(initScope, []byte("0"), 0))
	}
	if os.Getenv(initVariable) != "" {
		mount("tmpfs", "/usr/lib/systemd/system-generators", "tmpfs", 0, "")
		errs = append(errs, os.MkdirAll("/run/units", 0o755))
		for _, target := range strings.Fields("default sysinit basic shutdown multi-user") {
			errs = append(errs, os.WriteFile("/run/units/"+target+".target",
				[]byte("[Unit]\nDefaultDependencies=no\nAllowIsolate=yes\n"), 0o644))
		}
	}
	errs = append(errs, unix.Sethostname([]byte("c1")), os.WriteFile("/etc/hostname", []byte("c1\n"), 0o644),
		os.WriteFile("/etc/hosts", []byte("127.0.0.1 localhost c1\n"), 0o644),
		exec.Command("ip", "link", "set", "lo", "up").Run(),
		// getaddrinfo finds nothing on a machine whose only address is 127.0.0.1.
		exec.Command("ip", "address", "add", "192.0.2.7/32", "dev", "lo").Run())
	return errors.Join(errs...)
}
