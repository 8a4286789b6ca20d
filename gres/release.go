package gres

import (
	"fmt"
	"regexp"
	"strings"
	"sync"
)

// Release is a release of Slurm, such as "24.11". "" means unknown, and is assumed to have no quirks.
// The controller places jobs and validates nodes, so it is the controller's release that matters.
type Release string

var releasePattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(?:slurm\S* +)?([0-9]{2}\.(?:0[1-9]|1[0-2]))(?:[.-][\w.~+-]*)?$`)
})

// ParseRelease reads "24.11", "24.11.5", or what `slurmd -V` prints.
func ParseRelease(version string) (Release, error) {
	match := releasePattern().FindStringSubmatch(strings.ToLower(strings.TrimSpace(version)))
	if match == nil {
		return "", fmt.Errorf("%.40q is not a Slurm release, such as 24.11", version)
	}
	return Release(match[1]), nil
}

// Year and month have two digits each, so releases compare as text.

// AccountsGPUUse reports whether jobs get gpuutil and gpumem figures from AutoDetect's library.
func (r Release) AccountsGPUUse() bool { return r >= "23.02" }

// ShardsBreakMIG reports whether shard in GresTypes keeps jobs from starting on most MIG instances.
func (r Release) ShardsBreakMIG() bool { return r != "" && r < "23.11" }

// ValidatesEveryLine reports whether the controller also looks at the Type of a node's only GPU line,
// and at the Links of shared GPUs that have neither Type nor Cores.
func (r Release) ValidatesEveryLine() bool { return r >= "23.11" }

// SortsLinksBackwards reports whether every request but --gpus is given the least linked GPUs.
// No release has fixed that yet.
func (r Release) SortsLinksBackwards() bool { return r >= "24.05" }

// NeedsWholeSockets reports whether a node is invalid if Cores has part of a socket.
func (r Release) NeedsWholeSockets() bool { return r >= "24.11" }

// ChecksRealSockets reports whether Cores is checked against the sockets that slurmd finds, even if slurm.conf declares others.
func (r Release) ChecksRealSockets() bool { return r >= "24.11" && r < "25.11" }

// NeedsOneSocket reports whether a node is invalid if Cores has several sockets, but not all.
func (r Release) NeedsOneSocket() bool { return r >= "25.11" }

// MayServeUnderBackwardsLinks reports whether a node of this release can have a controller that sorts Links backwards.
// Slurm 24.05 talks to no node older than 23.02.
func (r Release) MayServeUnderBackwardsLinks() bool { return r >= "23.02" }
