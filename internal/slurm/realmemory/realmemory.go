// Package realmemory is Slurm's rule for a node's memory against its declared RealMemory.
package realmemory

import (
	"cmp"

	"github.com/gresgen/gresgen/gres"
)

// Fit is how a node's memory compares with its RealMemory.
type Fit int

// The cases, from good to bad.
const (
	// Accepted is a RealMemory that the node has, or that the site has told Slurm not to enforce.
	Accepted Fit = iota
	// CountsGPUs is one that the node reaches only with its GPUs' memory.
	CountsGPUs
	// TooHigh makes the node invalid.
	TooHigh
)

// Compare takes a node's total memory (0 if unknown), the part of it that is its GPUs', and its declaration, which may be nil.
func Compare(totalMiB, gpuMiB int, d *gres.Declared) Fit {
	switch {
	case d == nil || d.ConfigOverrides || totalMiB == 0:
		return Accepted
	case float64(totalMiB)*100 < float64(d.RealMemory)*cmp.Or(d.MemoryPercent, 100):
		return TooHigh
	case totalMiB-gpuMiB < d.RealMemory && d.RealMemory <= totalMiB:
		return CountsGPUs
	}
	return Accepted
}
