package phase

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"strconv"
	"strings"
	"time"

	"github.com/gresgen/gresgen/internal/health/signal"
	"github.com/gresgen/gresgen/internal/wording"
)

// ReasonPrefix starts every reason that we give.
const ReasonPrefix = "gresgen:"

// reason is the text that Slurm stores with a drain. It holds enough to rebuild the state, should the node lose that:
//
//	gresgen: CODE DEVICE: MESSAGE; also CODE DEVICE, and more; BAR; reboot asked; unfinished tests: N; accepted; it stops the fleet;
//	returned DEVICE@TIME; since TIME (#CHECKSUM)
//
// The code comes first, since `sinfo -R` shows 20 characters. The checksum shows whether anyone has edited the reason.
type reason struct {
	cause                             Cause
	faults                            []signal.Fault
	bar                               Bar
	rebootAsked, accepted, stopsFleet bool
	unfinishedTests                   int
	returns                           []Return
	since                             time.Time
}

const (
	also            = "; also "
	andMore         = "and more"
	rebootAsked     = "; reboot asked"
	unfinishedTests = "; unfinished tests: "
	accepted        = "; accepted"
	stopsFleet      = "; it stops the fleet"
	returned        = "; returned "
	since           = "; since "
	maxInText       = 16
	maxMessage      = 160
)

func (c Cause) fault() signal.Fault { return signal.Fault{Code: c.Code, Device: c.Device} }

func (c Cause) String() string {
	// scontrol strips quotes, and NHC joins the words of a reason with single spaces.
	plain := strings.NewReplacer(`"`, "'", also, ", also ", returned, ", returned ", since, ", since ", unfinishedTests, ", ")
	message := plain.Replace(wording.Printable(c.Message))
	return strings.Join(strings.Fields(fmt.Sprintf("%s: %.*s", cmp.Or(c.fault().String(), andMore), maxMessage, message)), " ")
}

// text formats the reason: its cause in full, then the code and device of each other fault.
func (r reason) text() string {
	var others, returns []string
	unnamed := false
	for _, f := range r.faults {
		switch {
		case f.Same(r.cause.fault()):
		case f.Code == "" || len(others) == maxInText:
			unnamed = true
		default:
			others = append(others, f.String())
		}
	}
	if unnamed {
		others = append(others, andMore)
	}
	for _, past := range r.returns[max(len(r.returns)-2*maxInText, 0):] {
		returns = append(returns, past.PCI+"@"+past.Time.UTC().Format(time.RFC3339))
	}
	text := ReasonPrefix + " " + r.cause.String()
	add := func(applies bool, part string) {
		if applies {
			text += part
		}
	}
	add(others != nil, also+strings.Join(others, ", "))
	add(r.bar != "", "; "+string(r.bar))
	add(r.rebootAsked, rebootAsked)
	add(r.unfinishedTests > 0, unfinishedTests+strconv.Itoa(r.unfinishedTests))
	add(r.accepted, accepted)
	add(r.stopsFleet, stopsFleet)
	add(returns != nil, returned+strings.Join(returns, " "))
	add(!r.since.IsZero(), since+r.since.UTC().Format(time.RFC3339))
	return text + checksum(text)
}

func checksum(text string) string {
	return fmt.Sprintf(" (#%06x)", crc32.ChecksumIEEE([]byte(text))>>8)
}

// parseReason reads a reason, from its end. isOurs is false unless gresgen wrote it and nobody has edited it.
func parseReason(text string) (r reason, isOurs bool) {
	end := strings.LastIndex(text, " (#")
	if end < 0 || text[end:] != checksum(text[:end]) {
		return parseReleasedReason(text)
	}
	body, isOurs := strings.CutPrefix(text[:end], ReasonPrefix+" ")
	body, when, _ := strings.Cut(body, since)
	r.since, _ = time.Parse(time.RFC3339, when) // Earlier releases gave none.
	body, returns, _ := strings.Cut(body, returned)
	for item := range strings.FieldsSeq(returns) {
		device, when, _ := strings.Cut(item, "@")
		if t, err := time.Parse(time.RFC3339, when); err == nil {
			r.returns = append(r.returns, Return{GPU{PCI: device}, t})
		}
	}
	body, r.stopsFleet = strings.CutSuffix(body, stopsFleet)
	body, r.accepted = strings.CutSuffix(body, accepted)
	body, count, _ := strings.Cut(body, unfinishedTests)
	r.unfinishedTests, _ = strconv.Atoi(count) // Without any, it is 0.
	body, r.rebootAsked = strings.CutSuffix(body, rebootAsked)
	for _, bar := range []Bar{KeepsFailing, NeedsRepair, FailedTest} {
		if rest, found := strings.CutSuffix(body, "; "+string(bar)); found {
			body, r.bar = rest, bar
		}
	}
	body, others, hasOthers := strings.Cut(body, also)
	first, message, _ := strings.Cut(body, ": ")
	items := []string{first}
	if hasOthers {
		items = append(items, strings.Split(others, ", ")...)
	}
	// Earlier releases gave no time, and did not say that a fault needs repair. Their message tells.
	isLasting := r.bar == NeedsRepair || r.since.IsZero() && tellsOfLastingFault(message)
	for _, item := range items {
		f := signal.Fault{Library: true, NoBaseline: true, Lasting: isLasting}
		if item != andMore {
			f.Code, f.Device, _ = strings.Cut(item, " ")
		}
		r.faults = append(r.faults, f)
	}
	r.cause = Cause{r.faults[0].Code, r.faults[0].Device, message}
	return r, isOurs
}
