// Package signal has the health checks, one to a file. A signal reads, judges, and says whether its fault is known to have ended.
package signal

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/gresgen/gresgen/gres"
)

// Signal is one health check. Each pass makes its own, which keeps what it has read.
type Signal interface {
	// Faults lists the codes with which the signal can drain a node.
	Faults() map[string]Nature
	// Read reads what the pass does not have yet. It must keep "could not read" apart from "healthy".
	Read(ctx context.Context, p *Pass)
	// Judge adds its findings to the pass. One of severity error is a fault, and can drain the node.
	Judge(p *Pass)
	// WhyNotOver says why one of its faults, which this pass did not find, may still be there.
	// It returns "" only if the place where the fault showed has been read, and is clean.
	WhyNotOver(p *Pass, f Fault) string
}

// all is in the order of judging. A signal may skip a finding that only follows from an earlier signal's fault.
func all() []Signal {
	return []Signal{
		presence{}, division{}, count{}, order{}, gpuLinks{}, replacement{},
		badPages{}, memoryErrors{}, correctedErrors{}, recovery{}, fabric{}, slowdown{},
		pcieWidth{}, ports{}, &portDrops{}, &kernelLog{}, &leftovers{},
	}
}

// Nature says how a node recovers from a kind of fault.
type Nature struct {
	// RebootCures is set if a reboot can end the fault.
	RebootCures bool
	// Hardware is set if the fault goes into the GPU's history, and counts towards max_returns.
	Hardware bool
	// NeedsRepair is set if the GPU is damaged, so that only a person brings the node back.
	NeedsRepair bool
}

// The natures.
var (
	resettable = Nature{RebootCures: true, Hardware: true}
	broken     = Nature{Hardware: true, NeedsRepair: true}
	software   = Nature{RebootCures: true}
	external   = Nature{}
)

// Fault is a reason to stay drained. One without a code stands for any fault at all.
type Fault struct {
	Code   string `json:"code"`
	Device string `json:"device,omitempty"`
	// Library is set if it took the vendor's library to see the fault, or may have.
	Library bool `json:"library,omitempty"`
	// NoBaseline is set if new errors cannot be told from old ones, as for a fault that is known only from the node's reason.
	NoBaseline bool `json:"no_baseline,omitempty"`
	// Lasting is set if the fault is known only from a reason, which says that no reboot cures it.
	Lasting bool `json:"lasting,omitempty"`
}

// Same reports whether two faults have one code and device.
func (f Fault) Same(other Fault) bool { return f.Code == other.Code && f.Device == other.Device }

func (f Fault) String() string { return strings.TrimSpace(f.Code + " " + f.Device) }

// Rules are the site's thresholds.
type Rules struct {
	// Sightings is the number of passes in a row that must see a fault.
	Sightings int

	DrainUncorrectable, DrainMismatch, DrainNetwork        bool
	UncorrectableLimit, CorrectableLimit, RetiredPageLimit int

	KernelLog             string
	DrainXids, IgnoreXids []int
	// LogTimeout bounds the reading of the kernel's log.
	LogTimeout time.Duration
}

// alreadyRead is for a signal that needs only what every pass reads.
type alreadyRead struct{}

func (alreadyRead) Read(context.Context, *Pass) {}

// onlyWarns is for a signal that never drains. It claims no fault, so it is never asked whether one is over.
type onlyWarns struct{}

func (onlyWarns) Faults() map[string]Nature      { return nil }
func (onlyWarns) WhyNotOver(*Pass, Fault) string { return "only a warning was expected" }

// faultIf is the severity of a finding that is a fault only by the site's choice.
func faultIf(chosen bool) gres.Severity {
	if chosen {
		return gres.Error
	}
	return gres.Warning
}

func finding(severity gres.Severity, code, device, remedy, format string, args ...any) gres.Finding {
	return gres.Finding{Severity: severity, Code: code, Device: device, Message: fmt.Sprintf(format, args...), Remedy: remedy}
}
