// Package gpuruntime asks CUDA or HIP which GPUs it has, and copies to each of them and back. The library runs in a child process.
package gpuruntime

import (
	"context"
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/fileio"
	"github.com/gresgen/gresgen/internal/hardware/dl"
	"github.com/gresgen/gresgen/internal/hardware/isolate"
)

var runtimes = map[gres.Vendor]struct {
	name, file string
	find       func(root string) dl.Search
	open       func(path string, announce func(function string)) (api, error)
}{
	gres.NVIDIA: {"CUDA", "libcuda.so.1", dl.FindCUDA, openCUDA},
	gres.AMD:    {"HIP", "libamdhip64.so", dl.FindHIP, openHIP},
}

// Device is a GPU as the runtime names it. [Identify] finds it among the node's.
type Device struct {
	PCI  string `json:"pci"`
	UUID string `json:"uuid,omitempty"`
}

// Speed is that of copies between the host and a GPU, in bytes per second.
type Speed struct {
	ToGPU   float64 `json:"to_gpu_bytes_per_second"`
	FromGPU float64 `json:"from_gpu_bytes_per_second"`
}

// Session is a runtime that has started. A GPU is its index in Devices. After a failure that [Failure.EndsSession], only Close is left.
type Session interface {
	// Library is the path of the runtime.
	Library() string
	Devices() []Device
	// Copy writes a pattern to a GPU, and reads it back.
	Copy(ctx context.Context, gpu int) (Speed, *Failure)
	CopyBetween(ctx context.Context, from, to int) *Failure
	Close()
}

// Options say how to start a runtime.
type Options struct {
	Vendor gres.Vendor
	// Env is the child's whole environment.
	Env      []string
	Patience Patience
	// AsProgram takes a library in LD_LIBRARY_PATH even if it fails, since a user's program would get no other.
	AsProgram bool
}

// Patience is the time after which one call of the library counts as hung.
type Patience struct {
	// Start is for the calls that start the runtime, and Copy for all later ones.
	Start, Copy time.Duration
}

// Starter is [Start], or a stand-in for it.
type Starter func(context.Context, Options) (Session, *Failure)

// Start starts the first installed copy of a vendor's runtime that works.
func Start(ctx context.Context, o Options) (Session, *Failure) {
	if runtimes[o.Vendor].find == nil {
		return nil, &Failure{Vendor: o.Vendor, Kind: Missing}
	}
	search := runtimes[o.Vendor].find("")
	var failures []*Failure
	for _, path := range search.Found {
		s, failure := startOne(ctx, o, path)
		if failure == nil {
			return s, nil
		}
		if failure.Kind == Hung || o.AsProgram && failure.Kind != Unloadable && isInLibraryPath(path) {
			return nil, failure
		}
		failures = append(failures, failure)
	}
	for _, refusal := range search.Untrusted {
		failures = append(failures, &Failure{Vendor: o.Vendor, Library: refusal.Path, Kind: Untrusted, Detail: refusal.Reason})
	}
	failures = append(failures, &Failure{Vendor: o.Vendor, Kind: Missing})
	// A library that has really run says more about the node than one that is of no use.
	return nil, failures[max(slices.IndexFunc(failures, func(f *Failure) bool { return !f.IsOurs() && !f.isStub() }), 0)]
}

// isInLibraryPath takes a path whose links are resolved.
func isInLibraryPath(library string) bool {
	name, _, _ := strings.Cut(filepath.Base(library), ".")
	return slices.ContainsFunc(dl.LibraryPath(), func(dir string) bool {
		names, _ := filepath.Glob(filepath.Join(dir, name+".so*")) // An odd folder's name only fails to match.
		return slices.ContainsFunc(names, func(path string) bool { return fileio.Same(path, library) })
	})
}

type session struct {
	Options
	path    string
	child   *isolate.Child[request, reply]
	devices []Device
}

func startOne(ctx context.Context, o Options, path string) (*session, *Failure) {
	// The test compiles nothing that is worth a cache in the user's home.
	env := slices.Concat(o.Env, []string{"LD_LIBRARY_PATH=" + dl.LibraryPathFor(path), "CUDA_CACHE_DISABLE=1", "AMD_COMGR_CACHE=0"})
	child, err := isolate.Start[request, reply]([]string{ChildCommand, string(o.Vendor), path}, env,
		&syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL})
	if err != nil {
		return nil, &Failure{Vendor: o.Vendor, Library: path, Kind: Unloadable, Detail: "cannot start a child process: " + err.Error()}
	}
	s := &session{Options: o, path: path, child: child}
	answer := s.await(ctx, o.Patience.Start)
	if answer.Failure != nil {
		s.Close()
		return nil, answer.Failure
	}
	s.devices = answer.Devices
	return s, nil
}

// await returns the child's next answer. Each call that it announces gets the whole patience.
func (s *session) await(ctx context.Context, patience time.Duration) reply {
	for call := ""; ; {
		began := time.Now()
		bounded, cancel := context.WithTimeout(ctx, patience)
		r, err := s.child.Receive(bounded)
		cancel()
		var death *isolate.Death
		switch {
		case errors.As(err, &death) && death.Signal == "SIGKILL":
			r = reply{Failure: &Failure{Kind: Interrupted, Call: call, Detail: "it was killed, perhaps for lack of memory"}}
		case death != nil:
			r = reply{Failure: &Failure{Kind: Crashed, Call: call, Detail: death.Error()}}
		case errors.Is(err, context.Canceled):
			r = reply{Failure: &Failure{Kind: Interrupted, Call: call, Detail: "it was cancelled"}}
		case err != nil:
			r = reply{Failure: &Failure{Kind: Hung, Call: call, Detail: time.Since(began).Round(100 * time.Millisecond).String()}}
		case r.Call != "":
			call = r.Call
			continue
		}
		if r.Failure != nil {
			r.Failure.Vendor, r.Failure.Library = s.Vendor, s.path
		}
		return r
	}
}

func (s *session) Library() string { return s.path }

func (s *session) Devices() []Device { return s.devices }

func (s *session) Copy(ctx context.Context, gpu int) (Speed, *Failure) {
	s.child.Send(request{GPU: gpu})
	answer := s.await(ctx, s.Patience.Copy)
	return answer.Speed, answer.Failure
}

func (s *session) CopyBetween(ctx context.Context, from, to int) *Failure {
	s.child.Send(request{GPU: to, From: &from})
	return s.await(ctx, s.Patience.Copy).Failure
}

// Close waits a moment for the child's end, so that whatever comes next finds the GPUs free.
func (s *session) Close() {
	s.child.Kill()
	s.child.Close()
	select {
	case <-s.child.Exited():
	case <-time.After(5 * time.Second):
	}
}
