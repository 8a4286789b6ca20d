package record

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"
)

// ChildCommand is the hidden first argument with which the program stores the records.
const ChildCommand = "__store"

// Storing is a child process that stores the records.
type Storing struct {
	Started time.Time

	config Config
	done   chan struct{}
	err    error
}

// StartStoring returns at once. The child goes on if the caller ends first.
func (c Config) StartStoring() *Storing {
	s := &Storing{Started: time.Now(), config: c, done: make(chan struct{})}
	config, err := json.Marshal(c)
	var complaint strings.Builder
	cmd := exec.Command("/proc/self/exe", ChildCommand, string(config))
	cmd.Args[0], cmd.Stderr = os.Args[0], &complaint
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // Slurm kills the process group of a prolog that has ended.
	if err == nil {
		err = cmd.Start()
	}
	go func() {
		if err == nil {
			err = cmd.Wait()
		}
		if err != nil && complaint.Len() > 0 {
			err = errors.New(strings.TrimSpace(complaint.String()))
		}
		s.err = err
		close(s.done)
	}()
	return s
}

// Ended reports whether the child has ended.
func (s *Storing) Ended() bool {
	select {
	case <-s.done:
		return true
	default:
		return false
	}
}

// Await waits until the child has ended or has run for limit, and returns what has gone wrong.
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

// Child is the main function of the child.
func Child(args []string) error {
	var c Config
	if len(args) != 1 || json.Unmarshal([]byte(args[0]), &c) != nil {
		return errors.New(ChildCommand + " is for gresgen's own use")
	}
	return c.Store(context.Background())
}
