package usage

import (
	"encoding/json"
	"slices"
	"time"

	"github.com/gresgen/gresgen/internal/hardware/detect"
	"github.com/gresgen/gresgen/internal/node/jobs"
)

// migrateLedger takes the sums of gresgen-usage-ledger 1. Package jobs takes what that said of the jobs themselves.
func migrateLedger(content []byte) Ledger {
	type entry struct {
		ID    string
		Start time.Time
		Account
		Tallies []struct {
			tally
			Busy, Measured float64
			LastBusy       *float64 `json:"last_busy"`
		} `json:"tallies"`
	}
	var old struct {
		Open, Closed []entry
		Meters       map[string]*meter
	}
	if json.Unmarshal(content, &old) != nil {
		return Ledger{}
	}
	l := Ledger{Accounts: map[string]*Account{}, Meters: old.Meters}
	for _, e := range slices.Concat(old.Closed, old.Open) {
		for _, t := range e.Tallies {
			for _, m := range t.means() {
				m.At = t.SampledAt
			}
			if t.Measured > 0 {
				t.Use.Sum, t.Use.Seconds, t.Use.Last = t.Busy, t.Measured, t.LastBusy
				t.History.add([]detect.Span{{From: t.SampledAt - t.Measured, To: t.SampledAt, Share: t.Busy / t.Measured}})
			}
			if slices.Contains(t.Caveats, Partition) {
				t.addCaveat(UseOfWhole)
			}
			e.Account.Tallies = append(e.Account.Tallies, &t.tally)
		}
		l.Accounts[jobs.Key(e.ID, e.Start)] = &e.Account
	}
	return l
}
