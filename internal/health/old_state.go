package health

import (
	"cmp"
	"encoding/json"
	"slices"
	"time"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/hardware/process"
	"github.com/gresgen/gresgen/internal/health/phase"
	"github.com/gresgen/gresgen/internal/health/signal"
)

// oldState is the members of versions 1 and 2 that have become the node's life.
type oldState struct {
	Reasons           []string       `json:"reasons"`
	Faults            []signal.Fault `json:"faults"`
	QuietSince        time.Time      `json:"quiet_since"`
	LastQuiet         time.Time      `json:"last_quiet"`
	RebootAsked       bool           `json:"reboot_asked"`
	RebootDue         bool           `json:"reboot_due"`
	ReturnCounted     bool           `json:"return_counted"`
	KeepsFailing      bool           `json:"keeps_failing"`
	Asked             bool           `json:"asked"`
	DrainedInThisBoot bool           `json:"drained_in_this_boot"`
	Test              *struct {
		Runner  *process.ID `json:"runner"`
		Failure string      `json:"failure"`
	} `json:"return_test"`
}

// migrate completes a state that has been decoded from the text of an earlier version.
func (s *state) migrate(text string) error {
	var old oldState
	if err := json.Unmarshal([]byte(text), &old); err != nil {
		return err
	}
	s.Life = phase.State{Phase: phase.InService, Boot: s.Boot, HasAsked: old.Asked}
	for i, e := range s.History {
		gpu := phase.GPU{PCI: e.PCI, ID: e.ID}
		for _, t := range e.Returns {
			s.Life.Returns = append(s.Life.Returns, phase.Return{GPU: gpu, Time: t})
		}
		if e.KeepsFailing {
			s.Life.KeepFailing = append(s.Life.KeepFailing, gpu)
		}
		s.History[i].Returns, s.History[i].KeepsFailing = nil, false
		for j := range e.Faults {
			e.Faults[j].Severity = gres.Error
		}
	}
	if len(old.Reasons) == 0 {
		return nil
	}
	s.Life.Phase, s.Life.Drain = phase.Drained, phase.DrainOfReasons(old.Reasons)
	if s.Version == 1 {
		// It has baselines for the counters, and none for bad pages. Its quiet time never looked at whether a source was read.
		for i, f := range s.Life.Drain.Faults {
			s.Life.Drain.Faults[i].NoBaseline = f.Code == codes.BadPage
		}
		return nil
	}
	s.migrateDrain(old)
	return nil
}

func (s *state) migrateDrain(old oldState) {
	d := &s.Life.Drain
	for i, f := range old.Faults {
		old.Faults[i].Lasting = slices.ContainsFunc(d.Faults, func(named signal.Fault) bool { return named.Same(f) && named.Lasting })
	}
	if old.Faults == nil { // `accept` has forgiven them.
		d.Bar = ""
	}
	d.Faults, d.QuietSince, d.LastQuiet, d.ReturnCounted = old.Faults, old.QuietSince, old.LastQuiet, old.ReturnCounted
	if old.DrainedInThisBoot {
		d.Boot = s.Boot
	}
	if old.RebootDue {
		d.Reboot = phase.RebootDue
	} else if old.RebootAsked {
		d.Reboot = phase.RebootUsed
	}
	if old.KeepsFailing {
		d.Bar = phase.KeepsFailing
	}
	switch test := old.Test; {
	case test == nil:
	case test.Runner != nil:
		s.Life.Phase, s.Runner, d.Tests = phase.Testing, &runner{ID: *test.Runner}, phase.Tests{Running: phase.SiteTest, Unfinished: 1}
	case test.Failure != "":
		d.Bar, d.Tests.Failure = cmp.Or(d.Bar, phase.FailedTest), string(phase.SiteTest)+" failed: "+test.Failure
	default:
		d.Tests.Passed = []phase.Test{phase.SiteTest}
	}
}
