// Package probe asks a vendor library in a child process, which may hang or crash without harm.
package probe

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/gresgen/gresgen/internal/hardware/dl"
	"github.com/gresgen/gresgen/internal/hardware/nvml"
	"github.com/gresgen/gresgen/rsmi"
)

// Library names a vendor library.
type Library string

// The libraries.
const (
	RSMI Library = "rocm-smi"
	NVML Library = "nvml"
)

// Status is how an attempt ended.
type Status string

// The ways in which an attempt ends.
const (
	OK         Status = "ok"
	NotFound   Status = "not-found"
	Untrusted  Status = "untrusted"
	Unloadable Status = "unloadable"
	Crashed    Status = "crashed"
	Hung       Status = "hung"
	InitFailed Status = "init-failed"
	Mismatch   Status = "mismatch"
)

// Attempt is what one copy of a library said.
type Attempt struct {
	Path    string `json:"path,omitempty"`
	Status  Status `json:"status"`
	Detail  string `json:"detail,omitempty"`
	Version string `json:"version,omitempty"`

	AMD    []AMDDevice   `json:"amd,omitempty"`
	NVIDIA []nvml.Device `json:"nvidia,omitempty"`
	// Fault is set when NVML fails to start because of a GPU.
	Fault nvml.Status `json:"fault,omitempty"`
	// Tried is where a library that was not found was looked for.
	Tried []string `json:"-"`
}

// AMDDevice is a device of rocm-smi-lib and its XGMI links to later ones.
type AMDDevice struct {
	rsmi.Device
	Links []AMDLink `json:"links,omitempty"`
}

// AMDLink leads to the device with a render minor.
type AMDLink struct {
	To int `json:"to"`
	rsmi.Link
}

// Request says which library to ask.
type Request struct {
	Library Library
	Path    string // "" to search
	// Every asks each copy that is installed, not just until one answers.
	Every bool
	// Timeout, if not 0, replaces the usual one.
	Timeout time.Duration
	// Watch, if set, asks NVML only for the load of some GPUs.
	Watch *nvml.Watch
}

// Asker queries a library, and returns one attempt for each copy that it tried, best copy first. A snapshot is an Asker too.
type Asker interface {
	Ask(ctx context.Context, r Request) []Attempt
}

// Children asks the libraries of this machine.
type Children struct {
	mu sync.Mutex
	// stuck holds the children that outlived their deadline, so that a daemon does not pile them up.
	stuck map[Library]<-chan struct{}
	// stalls holds the children that outlived it in a call on one GPU. Others may run beside them, and leave that GPU out.
	stalls []stalledChild

	watching sync.Mutex
	watcher  *watcher
}

// Ask implements [Asker].
func (c *Children) Ask(ctx context.Context, r Request) []Attempt {
	find := dl.FindRSMI
	if r.Library == NVML {
		find = dl.FindNVML
	}
	search := find("", r.Path)
	var attempts []Attempt
	for _, refusal := range search.Untrusted {
		attempts = append(attempts, Attempt{Path: refusal.Path, Status: Untrusted, Detail: refusal.Reason})
	}
	for _, path := range search.Found {
		var attempt Attempt
		if r.Watch != nil {
			attempt = c.watch(ctx, path, *r.Watch)
		} else {
			attempt = c.ask(ctx, r.Library, path)
		}
		attempts = append(attempts, attempt)
		if ctx.Err() != nil || attempt.Status == OK && !r.Every {
			break
		}
	}
	if len(search.Found) == 0 {
		attempts = append(attempts, Attempt{Status: NotFound, Tried: search.Tried})
	}
	return attempts
}

func (c *Children) ask(ctx context.Context, library Library, path string) Attempt {
	c.mu.Lock()
	earlier := c.stuck[library]
	order, skipped := c.orderFor(library)
	c.mu.Unlock()
	if earlier != nil && !isClosed(earlier) {
		return Attempt{Path: path, Status: Hung, Detail: "an earlier call has not returned"}
	}
	attempt, exited := runChild(ctx, library, path, order)
	attempt.Path = path
	c.mu.Lock()
	defer c.mu.Unlock()
	if attempt.Status == Hung || ctx.Err() != nil && !slices.ContainsFunc(attempt.NVIDIA, nvml.Device.HasStalled) {
		if c.stuck == nil {
			c.stuck = map[Library]<-chan struct{}{}
		}
		c.stuck[library] = exited
	}
	if library == NVML && attempt.Status == OK {
		c.noteStall(attempt.NVIDIA, exited)
		attempt.NVIDIA = append(attempt.NVIDIA, skipped...)
	}
	return attempt
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
