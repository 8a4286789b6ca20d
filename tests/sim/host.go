package sim

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

// patience bounds every wait. It only catches a hang, and measures nothing.
func patience() time.Duration {
	if UnderOwnKernel() { // Emulation is slow, and several machines share the processors.
		return 4 * time.Minute
	}
	return time.Minute
}

// Host is a running node, with its own mounts, processes, host name and loopback network.
// Its Tree is the node's whole file system.
type Host struct {
	*Tree
	Env []string
	pid int
}

// Need skips the test unless every program is installed.
func Need(t testing.TB, programs ...string) {
	t.Helper()
	for _, program := range programs {
		if _, err := exec.LookPath(program); err != nil {
			t.Skipf("needs %s", program)
		}
	}
}

var canBoot = sync.OnceValue(func() bool {
	filesystems, _ := os.ReadFile("/proc/filesystems")
	return os.Geteuid() == 0 && strings.Contains(string(filesystems), "overlay") && exec.Command("unshare", "-mnpuf", "true").Run() == nil
})

// Boot starts a node, which stops with everything on it when the test ends.
func Boot(t testing.TB, n Node) *Host {
	t.Helper()
	return boot(t, n, func(*exec.Cmd) {})
}

func boot(t testing.TB, n Node, adjust func(*exec.Cmd)) *Host {
	t.Helper()
	Need(t, "nsenter", "unshare", "ip")
	if !canBoot() {
		t.Skip("needs root, namespaces and overlayfs")
	}
	dir := TempDir(t)
	cmd := exec.Command("/proc/self/exe")
	cmd.Env = append(os.Environ(), rootVariable+"="+dir)
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: syscall.CLONE_NEWNS | syscall.CLONE_NEWPID | syscall.CLONE_NEWNET | syscall.CLONE_NEWUTS | syscall.CLONE_NEWIPC,
	}
	adjust(cmd)
	in, err1 := cmd.StdinPipe() // The node ends when this closes, even if the test is killed.
	out, err2 := cmd.StdoutPipe()
	if err := errors.Join(err1, err2, cmd.Start()); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	replies := bufio.NewReader(out)
	await := func(want string) {
		if line, _ := replies.ReadString('\n'); line != want+"\n" {
			t.Skipf("cannot set the node up here: %s", line)
		}
	}
	root := fmt.Sprintf("/proc/%d/root", cmd.Process.Pid)
	await("mounted")
	tree := buildIn(t, root+dir, n)
	_, err := fmt.Fprintln(in)
	tree.check(err)
	await("ready")
	tree.Root = root
	// hwloc would ask the real processor.
	return &Host{Tree: tree, pid: cmd.Process.Pid, Env: []string{"PATH=" + os.Getenv("PATH"), "HOME=/run", "HWLOC_COMPONENTS=-x86"}}
}

// Command returns a command that runs on the node. Leading NAME=value words go to its environment.
func (h *Host) Command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "nsenter", slices.Concat([]string{"--all", "--target", strconv.Itoa(h.pid), "env"}, args)...)
	cmd.Env, cmd.WaitDelay = h.Env, patience()/4 // Output that is unread by then is lost.
	return cmd
}

// Result is how a command ended.
type Result struct {
	Out, Err string
	Code     int
}

func (r Result) String() string { return fmt.Sprintf("exit %d\n%s%s", r.Code, r.Out, r.Err) }

// Run runs a command to its end.
func (h *Host) Run(args ...string) Result {
	h.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), patience())
	defer cancel()
	var out, stderr strings.Builder
	cmd := h.Command(ctx, args...)
	cmd.Stdout, cmd.Stderr = &out, &stderr
	if err := cmd.Run(); ctx.Err() != nil || cmd.ProcessState == nil || errors.Is(err, exec.ErrWaitDelay) {
		h.t.Errorf("%q: %v\n%s%s", args, err, &out, &stderr)
	}
	return Result{out.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// Expect runs a command, and demands an exit code and some words on stdout or stderr.
func (h *Host) Expect(code int, args []string, words ...string) Result {
	h.t.Helper()
	r := h.Run(args...)
	if r.Code != code || slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(r.Out+r.Err, word) }) {
		h.t.Fatalf("%q: want exit %d and %q, got %s", args, code, words, r)
	}
	return r
}

// Must returns the output of a command that has to succeed.
func (h *Host) Must(args ...string) string {
	h.t.Helper()
	return strings.TrimSpace(h.Expect(0, args).Out)
}

// Start runs a command in the background, with its output going to a file on the node.
func (h *Host) Start(log string, args ...string) (wait func() int) {
	h.t.Helper()
	f, err := os.OpenFile(h.Root+log, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o644)
	h.check(err)
	defer f.Close()
	cmd := h.Command(context.Background(), args...)
	cmd.Stdout, cmd.Stderr = f, f
	h.check(cmd.Start())
	wait = sync.OnceValue(func() int {
		_ = cmd.Wait()
		return cmd.ProcessState.ExitCode()
	})
	go wait()
	h.t.Cleanup(func() {
		if lines := strings.SplitAfter(h.Get(log), "\n"); h.t.Failed() {
			h.t.Logf("%s ends with:\n%s", log, strings.Join(lines[max(len(lines)-5, 0):], ""))
		}
	})
	return wait
}

// Await waits until what get returns contains want.
func (h *Host) Await(want string, get func() string) {
	h.t.Helper()
	for deadline := time.Now().Add(patience()); ; time.Sleep(50 * time.Millisecond) {
		got := get()
		if strings.Contains(got, want) {
			return
		}
		if time.Now().After(deadline) {
			h.t.Fatalf("never saw %q; last saw:\n%s", want, got)
		}
	}
}

// AwaitFile waits until a file contains want.
func (h *Host) AwaitFile(path, want string) {
	h.t.Helper()
	h.Await(want, func() string { return h.Get(path) })
}

// AwaitOutput waits until a command prints want.
func (h *Host) AwaitOutput(want string, args ...string) {
	h.t.Helper()
	h.Await(want, func() string { return h.Run(args...).String() })
}
