package probe

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/gresgen/gresgen/internal/hardware/nvml"
)

// WatchCommand is the first argument with which the program reads NVIDIA GPUs' load for its parent.
//
// The child stays between two readings only where that gains something: the performance monitors need two samples in one process,
// and without persistence mode each new process starts the GPUs.
const WatchCommand = "__watch"

type watchReply struct {
	Attempt
	Stays bool `json:"stays,omitempty"`
}

// WatchChild is that child's main. Its argument is NVML's path. It answers each [nvml.Watch] on its input, and ends with that.
func WatchChild(args []string) error {
	if len(args) != 1 {
		return errors.New(WatchCommand + " is for gresgen's own use")
	}
	signal.Ignore() // Slurm sends a job's signals to all of its processes.
	questions, replies := json.NewDecoder(os.Stdin), json.NewEncoder(os.NewFile(3, "replies"))
	lib, err := nvml.Open(args[0])
	if err != nil {
		return replies.Encode(watchReply{Attempt: Attempt{Status: Unloadable, Detail: err.Error()}})
	}
	if err := lib.Init(); err != nil {
		return replies.Encode(watchReply{Attempt: Attempt{Status: InitFailed, Detail: err.Error()}})
	}
	watcher := nvml.Watcher{Library: lib}
	for stays := true; stays; {
		var watch nvml.Watch
		if questions.Decode(&watch) != nil {
			return nil
		}
		reply := watchReply{Attempt: Attempt{Status: OK}}
		reply.NVIDIA, reply.Stays = watcher.Read(watch)
		stays = replies.Encode(reply) == nil && reply.Stays
	}
	return nil
}

// watcher is the parent's end.
type watcher struct {
	cmd       *exec.Cmd
	questions io.WriteCloser
	// replies closes when the child has ended.
	replies <-chan watchReply
	exited  <-chan struct{}
	// touched is all that it has been asked, and askedAt is set while it owes a reply.
	touched nvml.Watch
	askedAt time.Time
	isEnded bool
}

func startWatcher(path string) (*watcher, error) {
	ours, theirs, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	cmd := exec.Command("/proc/self/exe", WatchCommand, path)
	cmd.Args[0], cmd.Env = os.Args[0], append(os.Environ(), "GOTRACEBACK=none")
	cmd.ExtraFiles, cmd.SysProcAttr = []*os.File{theirs}, &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	questions, err := cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		_ = ours.Close()
		return nil, err
	}
	replies, exited := make(chan watchReply, 1), make(chan struct{})
	go func() {
		defer ours.Close()
		for decoder := json.NewDecoder(ours); ; {
			var reply watchReply
			if decoder.Decode(&reply) != nil {
				break
			}
			replies <- reply // Only one is ever owed.
		}
		close(replies)
		_ = cmd.Wait() // A missing reply has told of a crash.
		close(exited)
	}()
	return &watcher{cmd: cmd, questions: questions, replies: replies, exited: exited, touched: nvml.Watch{SkipGPM: true}}, nil
}

func (w *watcher) ask(watch nvml.Watch) {
	_ = json.NewEncoder(w.questions).Encode(watch) // A child that has gone gives no reply.
	w.askedAt, w.touched.SkipGPM = time.Now(), w.touched.SkipGPM && watch.SkipGPM
	w.touched.Addresses = slices.Compact(slices.Sorted(slices.Values(slices.Concat(w.touched.Addresses, watch.Addresses))))
}

// await waits for the reply that is owed. A child that is late is left to it for a while, since starting GPUs can take half a minute.
func (w *watcher) await(ctx context.Context) Attempt {
	const longest = time.Minute
	select {
	case reply, isOpen := <-w.replies:
		w.askedAt = time.Time{}
		if !reply.Stays {
			w.end()
		}
		if !isOpen {
			return Attempt{Status: Crashed}
		}
		return reply.Attempt
	case <-ctx.Done():
		if time.Since(w.askedAt) > longest {
			w.end()
		}
		return Attempt{Status: Hung, Detail: "timed out while reading the GPUs"}
	}
}

func (w *watcher) end() {
	w.isEnded = true
	_ = w.cmd.Process.Kill() // It may have just exited.
}

// holdsMoreThan reports whether the child has a GPU or its performance monitors open, and should not.
func (w *watcher) holdsMoreThan(watch nvml.Watch) bool {
	return watch.SkipGPM && !w.touched.SkipGPM ||
		slices.ContainsFunc(w.touched.Addresses, func(address string) bool { return !slices.Contains(watch.Addresses, address) })
}

func (c *Children) watch(ctx context.Context, path string, watch nvml.Watch) Attempt {
	c.watching.Lock()
	defer c.watching.Unlock()
	if w := c.watcher; w != nil && !w.isEnded && !w.askedAt.IsZero() {
		if late := w.await(ctx); late.Status == Hung { // Any other reply is out of date.
			return late
		}
	}
	if failure := c.needWatcher(ctx, path); failure != nil {
		return *failure
	}
	c.watcher.ask(watch)
	attempt := c.watcher.await(ctx)
	if !c.watcher.isEnded && c.watcher.holdsMoreThan(watch) {
		c.watcher.end()
		if c.needWatcher(ctx, path) == nil { // It takes the monitors' first sample now, so that the next reading lacks nothing.
			c.watcher.ask(watch)
		}
	}
	return attempt
}

// needWatcher starts a child unless one runs. It starts none beside one that is stuck in the driver.
func (c *Children) needWatcher(ctx context.Context, path string) *Attempt {
	if c.watcher != nil && !c.watcher.isEnded {
		return nil
	}
	if c.watcher != nil {
		select {
		case <-c.watcher.exited:
		case <-ctx.Done():
			return &Attempt{Status: Hung, Detail: "an earlier call has not returned"}
		}
	}
	var err error
	c.watcher, err = startWatcher(path)
	if err != nil {
		return &Attempt{Status: Unloadable, Detail: "cannot start a child process: " + err.Error()}
	}
	return nil
}

// Close ends the child that has NVML open, if there is one.
func (c *Children) Close() error {
	c.watching.Lock()
	defer c.watching.Unlock()
	if c.watcher != nil && !c.watcher.isEnded {
		c.watcher.end()
	}
	return nil
}
