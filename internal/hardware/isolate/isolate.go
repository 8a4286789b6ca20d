// Package isolate runs a part of this program in a child process, where a vendor's library may hang or crash without harm.
// Parent and child exchange JSON, on descriptors of their own because libraries print.
package isolate

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/gresgen/gresgen/internal/wording"
)

// Child is the parent's side.
type Child[Request, Reply any] struct {
	cmd                       *exec.Cmd
	requests, answers, stderr *os.File
	replies                   *json.Decoder
	exited                    chan struct{}
}

// Start runs this program again, with args after its name.
func Start[Request, Reply any](args, env []string, attr *syscall.SysProcAttr) (*Child[Request, Reply], error) {
	// A file, not a pipe, so that a child which is left behind can go on writing.
	fd, err := unix.MemfdCreate("stderr", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("memfd_create", err)
	}
	answers, childsAnswers, err1 := os.Pipe()
	childsRequests, requests, err2 := os.Pipe()
	defer childsAnswers.Close()
	defer childsRequests.Close()
	c := &Child[Request, Reply]{requests: requests, answers: answers, stderr: os.NewFile(uintptr(fd), "stderr"),
		replies: json.NewDecoder(io.LimitReader(answers, 16<<20)), exited: make(chan struct{})}
	c.cmd = &exec.Cmd{Path: "/proc/self/exe", Args: append([]string{os.Args[0]}, args...), Env: append(env, "GOTRACEBACK=none"),
		Stderr: c.stderr, ExtraFiles: []*os.File{childsAnswers, childsRequests}, SysProcAttr: attr}
	err = errors.Join(err1, err2)
	if err == nil {
		started := make(chan error)
		go c.run(started)
		err = <-started
	}
	if err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

func (c *Child[Request, Reply]) run(started chan<- error) {
	runtime.LockOSThread() // Pdeathsig comes when the thread ends that has started the child.
	defer runtime.UnlockOSThread()
	err := c.cmd.Start()
	started <- err
	if err == nil {
		_ = c.cmd.Wait() // ProcessState has the outcome.
		close(c.exited)
	}
}

// Send sends a request. If the child is gone, Receive says why.
func (c *Child[Request, Reply]) Send(r Request) { _ = json.NewEncoder(c.requests).Encode(r) }

// Receive returns the next reply. It fails with a [*Death] or with the context's error, and then no more replies come.
func (c *Child[Request, Reply]) Receive(ctx context.Context) (reply Reply, err error) {
	stop := context.AfterFunc(ctx, func() { _ = c.answers.Close() })
	err = c.replies.Decode(&reply)
	if stop() && err == nil {
		return reply, nil
	}
	select {
	case <-c.exited:
		return reply, c.death()
	case <-ctx.Done():
		return reply, ctx.Err()
	}
}

// Kill ends the child, unless it hangs in a driver.
func (c *Child[Request, Reply]) Kill() { _ = c.cmd.Process.Kill() } // It may have just exited.

// Exited is closed once the child is gone.
func (c *Child[Request, Reply]) Exited() <-chan struct{} { return c.exited }

// Close frees the parent's files. The child reads the end of its requests.
func (c *Child[Request, Reply]) Close() {
	_, _, _ = c.requests.Close(), c.answers.Close(), c.stderr.Close()
}

// Death is how a child has ended before its reply.
type Death struct {
	// Signal is a name such as SIGSEGV, or "" if the child has exited with Status.
	Signal string
	Status int
	// Said is the first line on stderr, such as a failed assertion.
	Said string
}

func (d *Death) Error() string {
	return strings.TrimSuffix(cmp.Or(d.Signal, fmt.Sprint("exit status ", d.Status))+": "+d.Said, ": ")
}

func (c *Child[Request, Reply]) death() *Death {
	buf := make([]byte, 16<<10)
	n, _ := c.stderr.ReadAt(buf, 0) // A short read is the usual case.
	said, d := string(buf[:n]), &Death{Status: c.cmd.ProcessState.ExitCode()}
	// Go turns most signals into a message and exit status 2.
	if at := regexp.MustCompile(`(?m)^(?:\[signal )?(SIG[A-Z]{3,6}):`).FindStringSubmatchIndex(said); at != nil {
		d.Signal, said = said[at[2]:at[3]], said[:at[0]]
	}
	if status, ok := c.cmd.ProcessState.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		d.Signal = unix.SignalName(status.Signal())
	}
	first, _, _ := strings.Cut(strings.TrimSpace(said), "\n")
	d.Said = fmt.Sprintf("%.200s", wording.Printable(first))
	return d
}

// Parent is the child's side.
type Parent[Request, Reply any] struct {
	requests *json.Decoder
	replies  *json.Encoder
}

// Connect is called once in the child.
func Connect[Request, Reply any]() Parent[Request, Reply] {
	const replies, requests = 3, 4
	syscall.CloseOnExec(replies) // A program that the library starts must not hide the child's death.
	syscall.CloseOnExec(requests)
	return Parent[Request, Reply]{json.NewDecoder(os.NewFile(requests, "requests")), json.NewEncoder(os.NewFile(replies, "replies"))}
}

// Receive returns the next request, or [io.EOF].
func (p Parent[Request, Reply]) Receive() (r Request, err error) {
	err = p.requests.Decode(&r)
	return r, err
}

// Send fails if the parent is gone.
func (p Parent[Request, Reply]) Send(r Reply) error { return p.replies.Encode(r) }
