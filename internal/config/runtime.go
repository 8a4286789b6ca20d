package config

import (
	"cmp"
	"os"
	"time"

	"github.com/gresgen/gresgen/internal/hardware/gpuruntime"
	"github.com/gresgen/gresgen/internal/job/verify"
)

// JobRuntime is how `verify` asks CUDA or HIP. Only a timeout that was set holds for them:
// without persistence mode, eight GPUs take up to 30 s to start.
func (s *Settings) JobRuntime() verify.Runtime {
	r := verify.Runtime{Start: gpuruntime.Start, Env: os.Environ(), Patience: cmp.Or(s.LibraryTimeout, s.timeout, 45*time.Second)}
	if s.timeout > 0 {
		r.Deadline = time.Now().Add(s.timeout)
	}
	return r
}
