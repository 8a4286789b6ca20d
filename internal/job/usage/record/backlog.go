package record

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/google/renameio/v2"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/job/usage/spool"
	"github.com/gresgen/gresgen/internal/wording"
)

// errSending is what a store leaves behind while it runs, and so for good if it hangs or is killed.
var errSending = errors.New("usage_dir does not answer")

func (r *Recorder) troublePath() string { return filepath.Join(string(r.ledger.Dir), "trouble") }

// noteSending keeps the outcome of a store for the health pass. The last real error stays while the next store tries.
func (r *Recorder) noteSending(outcome error) {
	_, err := os.Stat(r.troublePath())
	switch { // At worst the finding lacks its cause.
	case outcome == nil:
		_ = os.Remove(r.troublePath())
	case !errors.Is(outcome, errSending) || err != nil:
		_ = renameio.WriteFile(r.troublePath(), []byte(outcome.Error()), 0o600, renameio.WithTempDir(string(r.ledger.Dir)))
	}
}

// Backlog is the records that have not reached the archive.
type Backlog struct {
	Waiting, Dropped int
	Findings         []gres.Finding
}

// Backlog never touches the archive. A record that is only on its way does not count.
func (r *Recorder) Backlog() (b Backlog) {
	const slowStore = 5 * time.Second
	trouble, _ := os.ReadFile(r.troublePath()) // Without the file, the last store has worked.
	isSending := string(trouble) == errSending.Error()
	if info, err := os.Stat(r.troublePath()); err == nil && isSending && time.Since(info.ModTime()) < slowStore {
		trouble = nil
	}
	_, err := os.Stat(string(r.ledger.Dir))
	if len(trouble) > 0 || err != nil { // After a boot, no store may have run yet.
		b.Waiting = len(r.spool().List(spool.Waiting))
	}
	warn := func(code, message, remedy string) {
		finding := gres.Finding{Severity: gres.Warning, Code: code, Message: wording.Printable(message), Remedy: remedy}
		b.Findings = append(b.Findings, finding)
	}
	switch {
	case b.Waiting > 0:
		warn(codes.RecordsWaiting, fmt.Sprintf("this node holds back %s of jobs: %s", wording.Count(b.Waiting, "record"),
			cmp.Or(string(trouble), "nothing has been stored since the boot")),
			"mend usage_dir; the daemon or the next job then sends them")
	case len(trouble) > 0:
		warn(codes.RecordsWaiting, "the jobs' records cannot be stored in full: "+string(trouble), "mend usage_dir")
	}
	b.Dropped = r.spool().Dropped()
	if b.Dropped > 0 {
		warn(codes.RecordsDropped, fmt.Sprintf("this node has dropped %s of jobs, as they were damaged or more than %d waited",
			wording.Count(b.Dropped, "record"), spool.MaxWaiting), "to start the count anew, remove "+r.spool().DroppedPath())
	}
	return b
}

// hasUnsent reports whether the last store, by any process, has failed or has yet to end.
func (r *Recorder) hasUnsent() bool {
	_, err := os.Stat(r.troublePath())
	return err == nil
}
