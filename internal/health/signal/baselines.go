package signal

import (
	"time"

	"github.com/gresgen/gresgen/internal/hardware/kmsg"
)

// Baselines is what the signals keep from one pass to the next. It is part of the stored state.
type Baselines struct {
	// FailedPages holds, by address, the bad pages that are not new. Like the pages, it outlasts a boot.
	FailedPages counts `json:"failed_pages"`
	// IDs holds the unique id of the GPU that the baselines at each address are for.
	IDs map[string]string `json:"ids"`

	// Damage holds the logged faults that no reboot cures, until `accept` or until the GPU is replaced.
	Damage []Damage `json:"damage,omitempty"`
	// PortDrops holds, by "address/port", how often each network port has gone down.
	PortDrops map[string]Drops `json:"port_drops,omitempty"`

	ThisBoot
}

// ThisBoot is the part that is cleared at each boot.
type ThisBoot struct {
	// Uncorrectable holds, by "address/block", the errors that are not new. Deferred ones have "/deferred" after that.
	Uncorrectable counts `json:"uncorrectable"`
	// Corrected holds, by "address/block", the corrected errors that `accept` has taken as known.
	Corrected counts `json:"corrected,omitempty"`
	// Events are the log's fatal ones, which must outlast their records in the kernel's ring buffer.
	Events []kmsg.Tally `json:"events,omitempty"`
	// LogFrom is the first record of the log that `accept` has not taken as known.
	LogFrom  uint64 `json:"log_from,omitempty"`
	Accepted bool   `json:"accepted,omitempty"`
	// StartedAt holds, by address, the log's position when NVML reached a GPU that had failed to start.
	StartedAt map[string]uint64 `json:"started_at,omitempty"`
	// PendingSince holds, by address, since when a GPU has been waiting to join its fabric.
	PendingSince map[string]time.Time `json:"pending_since,omitempty"`
	// SlowPasses counts, by address, the passes in a row that have seen the hardware slow a GPU down.
	SlowPasses counts `json:"slow_passes,omitempty"`
	// Blamed holds, by address, the job that has left something on a GPU.
	Blamed map[string]Blame `json:"blamed,omitempty"`
}

// counts holds numbers by a key that starts with an address.
type counts map[string]int

// note sets a counter's baseline when it is first seen, and when a reset or a reload of the driver has lowered it.
func (c counts) note(key string, count int) {
	if old, known := c[key]; !known || count < old {
		c[key] = count
	}
}

// Complete makes the maps that a stored or new value lacks.
func (b *Baselines) Complete() {
	ensure(&b.FailedPages)
	ensure(&b.IDs)
	ensure(&b.Uncorrectable)
	ensure(&b.Corrected)
	ensure(&b.PortDrops)
	ensure(&b.StartedAt)
	ensure(&b.PendingSince)
	ensure(&b.SlowPasses)
	ensure(&b.Blamed)
}

func ensure[Map ~map[string]Value, Value any](m *Map) {
	if *m == nil {
		*m = Map{}
	}
}

// Accept takes all that has been counted or logged so far as known, and judges again.
func (p *Pass) Accept() {
	from := p.Known.LogFrom
	for _, s := range p.signals {
		if log, isLog := s.(*kernelLog); isLog && log.err == nil {
			from = p.Log.Next
		}
	}
	*p.Known = Baselines{ThisBoot: ThisBoot{LogFrom: from, Accepted: true}}
	p.Known.Complete()
	p.accepting = true
	p.Judge()
	p.accepting = false
}
