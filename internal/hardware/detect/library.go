package detect

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/hardware/nvml"
	"github.com/gresgen/gresgen/internal/hardware/probe"
	"github.com/gresgen/gresgen/internal/wording"
)

// ask starts asking a library, and returns a function that waits for the attempts.
func ask(ctx context.Context, m Machine, request probe.Request, timeout time.Duration) func() []probe.Attempt {
	if deadline, ok := ctx.Deadline(); ok { // A library that hangs must leave time for the rest.
		left := time.Until(deadline)
		timeout = min(timeout, max(left*2/3, left-2*time.Second))
	}
	done := make(chan []probe.Attempt, 1)
	go func() {
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		done <- m.Libraries.Ask(ctx, request)
	}()
	return sync.OnceValue(func() []probe.Attempt {
		select {
		case attempts := <-done:
			return attempts
		case <-time.After(timeout + min(timeout/10, time.Second/2)): // Even the search can block, on a network file system.
			return []probe.Attempt{{Status: probe.Hung, Detail: "timed out while searching for the library"}}
		}
	})
}

// answer returns the first attempt that worked, or nil.
func answer(attempts []probe.Attempt) *probe.Attempt {
	if i := slices.IndexFunc(attempts, func(a probe.Attempt) bool { return a.Status == probe.OK }); i >= 0 {
		return &attempts[i]
	}
	return nil
}

// addAttempts records what a library said, and returns the findings about it.
func (r *Result) addAttempts(request probe.Request, attempts []probe.Attempt) (findings []gres.Finding) {
	for _, a := range attempts {
		library := gres.Library{Name: string(request.Library), Path: a.Path, Version: a.Version, Status: string(a.Status)}
		r.Node.Libraries = append(r.Node.Libraries, library)
		r.Tried = append(r.Tried, a.Tried...)
		if a.Status != probe.OK {
			findings = append(findings, libraryFinding(request.Library, a, request.Path))
		}
		if a.Fault != 0 {
			findings = append(findings, faultFinding("", a.Fault))
		}
		r.nvidia = append(r.nvidia, a.NVIDIA...)
		for _, d := range a.NVIDIA {
			if r.Readings == nil {
				r.Readings = map[string]nvml.Readings{}
			}
			r.Readings[d.PCI] = d.Readings
		}
	}
	return findings
}

func libraryFinding(library probe.Library, a probe.Attempt, explicit string) gres.Finding {
	install, setting, loss := "rocm-smi-lib (EPEL: rocm-smi; Debian: librocm-smi64-1)", "rsmi_lib", "gresgen uses only the kernel's data"
	if library == probe.NVML {
		install, setting = "the driver's libnvidia-ml (RPM: libnvidia-ml or nvidia-driver-cuda-libs)", "nvml_lib"
		loss = "memory sizes, NVLinks, MIG profiles and GPU faults are unknown"
	}
	f := gres.Finding{Severity: gres.Warning, Code: statusCodes[a.Status], Remedy: "reinstall " + install}
	what := map[probe.Status]string{
		probe.Untrusted: "is not safe for root to load", probe.Unloadable: "cannot be loaded", probe.Crashed: "crashed",
		probe.Hung: "hangs", probe.InitFailed: "failed to initialise", probe.Mismatch: "does not match the driver's version",
	}[a.Status]
	f.Message = fmt.Sprintf("%s %s (%s); %s", cmp.Or(a.Path, string(library)), what, a.Detail, loss)
	switch a.Status {
	case probe.NotFound:
		if explicit != "" {
			explicit = " at " + explicit
		}
		f.Message = fmt.Sprintf("%s lib not found%s; %s", library, explicit, loss)
		f.Remedy = "install " + install + ", or set source = kernel"
	case probe.Untrusted:
		f.Remedy = "make that path writable by root only, or name the file in the " + setting + " setting"
	case probe.Hung:
		f.Remedy = "see `gresgen doctor` and `dmesg`; if it is only slow, raise both library_timeout and timeout"
	case probe.InitFailed:
		f.Remedy = "see `gresgen doctor` and `dmesg`"
	case probe.Mismatch:
		f.Remedy = "reboot, or reload the driver, to finish the driver's update"
	case probe.OK, probe.Unloadable, probe.Crashed:
	}
	f.Message = wording.Printable(f.Message)
	return f
}

var statusCodes = map[probe.Status]string{
	probe.NotFound: codes.LibraryNotFound, probe.Untrusted: codes.LibraryUntrusted,
	probe.Unloadable: codes.LibraryUnloadable, probe.Crashed: codes.LibraryCrashed,
	probe.Hung: codes.LibraryHung, probe.InitFailed: codes.LibraryInitFailed, probe.Mismatch: codes.LibraryMismatch,
}
