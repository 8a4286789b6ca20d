package health

import (
	"fmt"
	"hash/crc32"
	"slices"
	"strings"
	"time"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/health/signal"
	"github.com/gresgen/gresgen/internal/wording"
)

// ReasonPrefix starts every reason that we give.
const ReasonPrefix = "gresgen:"

// reason is the text that Slurm stores with a drain. It holds enough to rebuild the state, should the node lose that:
//
//	gresgen: CODE DEVICE: MESSAGE; also CODE DEVICE, and more; it keeps failing; reboot asked; returned DEVICE@TIME (#CHECKSUM)
//
// The code comes first, since `sinfo -R` shows 20 characters. The checksum shows whether anyone has edited the reason.
type reason struct {
	faults                    []signal.Fault
	keepsFailing, rebootAsked bool
	returns                   []pastReturn
}

// pastReturn is a time at which the node was returned after a fault of a device.
type pastReturn struct {
	device string
	time   time.Time
}

const (
	also         = "; also "
	andMore      = "and more"
	keepsFailing = "; it keeps failing"
	rebootAsked  = "; reboot asked"
	returned     = "; returned "
	maxInText    = 16
	maxMessage   = 160
)

func isGone(f gres.Finding) bool { return f.Code == codes.GPULost }

// text formats the reason: the worst current finding in full, then the code and device of each other fault.
func (r reason) text(seen []gres.Finding) string {
	worst := seen[max(slices.IndexFunc(seen, isGone), 0)]
	first := signal.Fault{Code: worst.Code, Device: worst.Device}
	// scontrol strips quotes, and NHC joins the words of a reason with single spaces.
	message := strings.NewReplacer(`"`, "'", also, ", also ", returned, ", returned ").Replace(wording.Printable(worst.Message))
	text := strings.Join(strings.Fields(fmt.Sprintf("%s %s: %.*s", ReasonPrefix, first, maxMessage, message)), " ")
	var others []string
	unnamed := false
	for _, f := range r.faults {
		switch {
		case f.Same(first):
		case f.Code == "" || len(others) == maxInText:
			unnamed = true
		default:
			others = append(others, f.String())
		}
	}
	if unnamed {
		others = append(others, andMore)
	}
	if others != nil {
		text += also + strings.Join(others, ", ")
	}
	if r.keepsFailing {
		text += keepsFailing
	}
	if r.rebootAsked {
		text += rebootAsked
	}
	var returns []string
	for _, past := range r.returns[max(len(r.returns)-2*maxInText, 0):] {
		returns = append(returns, past.device+"@"+past.time.UTC().Format(time.RFC3339))
	}
	if returns != nil {
		text += returned + strings.Join(returns, " ")
	}
	return text + checksum(text)
}

func checksum(text string) string {
	return fmt.Sprintf(" (#%06x)", crc32.ChecksumIEEE([]byte(text))>>8)
}

// parseReason reads a reason. ours is false unless gresgen wrote it and nobody has edited it.
func parseReason(text string) (r reason, ours bool) {
	end := strings.LastIndex(text, " (#")
	if end < 0 || text[end:] != checksum(text[:end]) {
		r.faults, ours = parseReleasedReason(text)
		return r, ours
	}
	body, ours := strings.CutPrefix(text[:end], ReasonPrefix+" ")
	body, returns, _ := strings.Cut(body, returned)
	for item := range strings.FieldsSeq(returns) {
		device, when, _ := strings.Cut(item, "@")
		if t, err := time.Parse(time.RFC3339, when); err == nil {
			r.returns = append(r.returns, pastReturn{device, t})
		}
	}
	body, r.rebootAsked = strings.CutSuffix(body, rebootAsked)
	body, r.keepsFailing = strings.CutSuffix(body, keepsFailing)
	first, _, _ := strings.Cut(body, ": ")
	items := []string{first}
	if _, list, found := strings.Cut(body, also); found {
		items = append(items, strings.Split(list, ", ")...)
	}
	for _, item := range items {
		f := signal.Fault{Library: true, NoBaseline: true}
		if item != andMore {
			f.Code, f.Device, _ = strings.Cut(item, " ")
		}
		r.faults = append(r.faults, f)
	}
	return r, ours
}
