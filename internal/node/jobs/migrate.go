package jobs

import (
	"cmp"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/hardware/process"
	"github.com/gresgen/gresgen/internal/node/stored"
	"github.com/gresgen/gresgen/internal/slurm/scontrol"
)

// oldFiles is what gresgen 0.2 and 0.3 knew of the jobs that run during an upgrade.
type oldFiles struct {
	paths  []string
	notes  []oldNote
	ledger oldLedger
}

// oldNote is gresgen-job 1, of 0.3. In its place 0.2 had a file for each GPU, named like its device file, with the job's id.
type oldNote struct {
	ID, SLUID, User, Account string
	// Started is in clock ticks since the boot.
	Started       uint64
	GPUs          []string
	Shared        bool
	UnownedBefore map[string]int `json:"unowned_before"`
}

// oldLedger is the part of gresgen-usage-ledger 1 that describes the jobs. Package usage takes the sums.
type oldLedger struct {
	Version      int
	Boot         string
	Open, Closed []oldEntry
}

type oldEntry struct {
	ID, Node, Alias, User, Account, Name, State string
	UID, Nodes                                  int
	IncompleteBecause                           string `json:"incomplete_because"`
	Start, Began                                time.Time
	Opened, Seen                                float64
	Tallies                                     []struct{ GPU gres.GPU }
}

// readOldFiles passes over a file that is gone or damaged, as those releases did.
func readOldFiles(dir stored.Dir, ledgerToo bool) (old oldFiles) {
	entries, _ := os.ReadDir(filepath.Join(string(dir), "jobs"))
	for _, entry := range entries {
		name := entry.Name()
		if strings.HasPrefix(name, ".") {
			continue
		}
		path := filepath.Join(string(dir), "jobs", name)
		data, _ := os.ReadFile(path)
		note := oldNote{ID: strings.TrimSpace(string(data)), GPUs: []string{name}}
		if strings.HasSuffix(name, ".json") {
			note = oldNote{}
			_ = json.Unmarshal(data, &note)
		}
		old.paths, old.notes = append(old.paths, path), append(old.notes, note)
	}
	if ledgerToo {
		data, _ := os.ReadFile(filepath.Join(string(dir), "usage", "ledger.json"))
		if json.Unmarshal(data, &old.ledger) != nil || old.ledger.Version != 1 {
			old.ledger = oldLedger{}
		}
	}
	return old
}

func (old oldFiles) isEmpty() bool { return len(old.paths) == 0 }

func (old oldFiles) remove() {
	for _, path := range old.paths {
		_ = os.Remove(path) // The next update tries again.
	}
}

func (old oldFiles) addTo(r *Registry, boot string) {
	for _, e := range slices.Concat(old.ledger.Closed, old.ledger.Open) {
		r.Jobs = append(r.Jobs, e.job())
	}
	if len(old.ledger.Open) > 0 && old.ledger.Boot != boot {
		r.reboot()
	}
	for _, note := range old.notes {
		if note.ID == "" {
			continue
		}
		j := r.Open(note.ID)
		if j == nil {
			j = r.add(Job{ID: note.ID, UID: -1, User: note.User, Facts: Facts{Account: scontrol.UsersText(note.Account)}}, Now())
		}
		j.SLUID, j.Shared, j.UnownedBefore = note.SLUID, note.Shared, note.UnownedBefore
		if j.UID < 0 {
			j.OpenedAt = cmp.Or(float64(note.Started)/process.TicksPerSecond, j.OpenedAt)
		}
		for _, name := range note.GPUs {
			if g := (gres.GPU{Files: []string{name}}); !j.Has(g) {
				j.GPUs = append(j.GPUs, g)
			}
		}
	}
}

func (e oldEntry) job() *Job {
	j := &Job{
		ID: e.ID, Node: e.Node, UID: e.UID, User: e.User, Opened: e.Start, OpenedAt: e.Opened, Phase: Running,
		Facts: Facts{Alias: e.Alias, Name: scontrol.UsersText(e.Name), Account: scontrol.UsersText(e.Account), Nodes: e.Nodes,
			SlurmStart: e.Began},
	}
	for _, t := range e.Tallies {
		j.GPUs = append(j.GPUs, t.GPU)
	}
	if e.State == "running" {
		j.askAt(e.Seen) // 0.3 did not ask for the cluster and the partition.
	} else {
		j.Phase, j.EndedAt, j.IncompleteBecause = Ended, e.Seen, e.IncompleteBecause
	}
	return j
}
