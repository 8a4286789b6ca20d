package record

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"runtime/debug"
	"syscall"
	"time"
)

// ChildCommand is the hidden first argument with which the program stores the records.
const ChildCommand = "__store"

// ShortRunGCPercent lets a prolog, an epilog or a store end without collecting garbage, which would take an eighth of its time.
const ShortRunGCPercent = 300

// Storing is a child process that stores the records.
type Storing struct {
	Started time.Time

	config Config
	done   chan struct{}
	err    error
}

// StartStoring returns at once. The child goes on if the caller ends first.
// With the key of a run that has ended, it stays until Slurm has told how, which it does only after the epilog.
func (c Config) StartStoring(key string) *Storing {
	s := &Storing{Started: time.Now(), config: c, done: make(chan struct{})}
	config, _ := json.Marshal(c) // It holds only text and numbers.
	cmd := exec.Command("/proc/self/exe", ChildCommand, string(config), key)
	cmd.Args[0] = os.Args[0]
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // Slurm kills the process group of a prolog that has ended.
	outcome, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		s.err = err
		close(s.done)
		return s
	}
	go func() {
		if complaint, _ := io.ReadAll(outcome); len(complaint) > 0 { // A child that is killed says nothing, and the next one does its work.
			s.err = errors.New(string(complaint))
		}
		close(s.done)
		_ = cmd.Wait()
	}()
	return s
}

// Ended reports whether the child has stored what there was.
func (s *Storing) Ended() bool {
	select {
	case <-s.done:
		return true
	default:
		return false
	}
}

// Await waits until the child has stored what there was or has run for limit, and returns what has gone wrong.
func (s *Storing) Await(limit time.Duration) error {
	select {
	case <-s.done:
	case <-time.After(limit - time.Since(s.Started)):
	}
	if s.Ended() {
		return s.err
	}
	return s.config.late()
}

func (c Config) late() error {
	return fmt.Errorf("%s or the controller does not answer; the records wait on this node", c.Archive)
}

// Child is the main function of the child. It writes what has gone wrong to stdout, and closes that after its first store.
func Child(args []string) error {
	var c Config
	if len(args) != 2 || json.Unmarshal([]byte(args[0]), &c) != nil {
		return errors.New(ChildCommand + " is for gresgen's own use")
	}
	signal.Ignore(syscall.SIGPIPE) // The parent need not wait.
	usual := debug.SetGCPercent(ShortRunGCPercent)
	ctx, r := context.Background(), New(c)
	store := r.Store
	if args[1] != "" {
		store = r.storeWhatIsKnown
	}
	if err := store(ctx); err != nil {
		fmt.Print(err)
	}
	_ = os.Stdout.Close()
	debug.SetGCPercent(usual)
	r.seeOff(ctx, args[1])
	return r.tidy()
}
