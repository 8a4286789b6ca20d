package kmsg

import (
	"bytes"
	"cmp"
	"regexp"
	"strconv"
	"strings"
	"sync"
)

// The Xids that need special handling.
const (
	xidRemapFailed = 64
	xidOffBus      = 79
	// XidStartFailed is logged when a GPU does not start.
	XidStartFailed = 143
	// XidRecovery names the recovery action that is now due.
	XidRecovery = 154

	firstNVLinkXid, lastNVLinkXid = 144, 150
)

// xids holds the verdicts on NVIDIA's events. Any other is suspect.
// The fatal ones are those for which NVIDIA's catalogue asks for a reset or a restart, except 109, which a program can cause.
var xids = map[int]struct {
	verdict Verdict
	meaning string
}{
	46:  {Fatal, "the GPU has stopped processing"},
	48:  {Fatal, "double-bit memory error"},
	62:  {Fatal, "an internal controller halted"},
	64:  {Fatal, "a bad memory row or page could not be recorded"},
	74:  {Fatal, "NVLink error"},
	79:  {Fatal, "the GPU has fallen off the bus"},
	95:  {Fatal, "uncontained memory error"},
	110: {Fatal, "security fault"},
	119: {Fatal, "the GPU's system processor does not answer"},
	120: {Fatal, "error in the GPU's system processor"},
	136: {Fatal, "a link could not be trained"},
	140: {Fatal, "unrecovered memory error"},
	143: {Fatal, "the GPU failed to start"},
	151: {Fatal, "a key could not be rotated"},
	154: {Suspect, "the recovery action has changed"},
	155: {Fatal, "an NVLink went down"},
	156: {Fatal, "a part of the GPU was retired"},
	158: {Fatal, "fatal timeout"},

	54:  {Suspect, "a power cable is not connected"},
	63:  {Suspect, "a bad memory row or page was recorded"},
	92:  {Suspect, "many single-bit memory errors"},
	94:  {Suspect, "contained memory error"},
	109: {Suspect, "a context switch timed out"},

	13: {Harmless, "a program's exception"},
	31: {Harmless, "a program's page fault"},
	43: {Harmless, "a program was stopped"},
	45: {Harmless, "clean-up after a program"},
}

// RecoverIMEX is the recovery action that follows an abrupt stop of nvidia-imex. It needs no reset.
const RecoverIMEX = 5

// RecoveryAction says what the driver asks for, by the number that Xid 154 and NVML give.
func RecoveryAction(number int) string {
	known := map[int]string{
		1: "a reset of the GPU", 2: "a reboot", 3: "a halt to the GPU's peer-to-peer traffic", 4: "a drain, and then a reset of the GPU",
		RecoverIMEX: "a restart of nvidia-imex",
	}
	return cmp.Or(known[number], "recovery action "+strconv.Itoa(number))
}

type nvidiaSet struct{ xid, sxid, offBus, startFailed, verdict, action, board *regexp.Regexp }

var nvidiaPatterns = sync.OnceValue(func() nvidiaSet {
	return nvidiaSet{
		xid:  regexp.MustCompile(`^NVRM: Xid \((?:PCI:)?` + devicePattern + `[^)]*\): (\d{1,5})\b`),
		sxid: regexp.MustCompile(`^nvidia-nvswitch\d+: SXid \(PCI:` + devicePattern + `\): (\d{1,6}), (Fatal)?`),
		// When a GPU starts, the driver reports this in one record of three lines.
		offBus: regexp.MustCompile(`^NVRM: (?:GPU (?:at )?|The NVIDIA GPU )` + devicePattern +
			`(?::? (?:GPU )?has |[ \\].{0,90}\\x0a *NVRM: )fallen off the bus`),
		startFailed: regexp.MustCompile(`^NVRM: GPU ` + devicePattern + `: (?:RmInitAdapter|rm_init_adapter) failed`),
		verdict:     regexp.MustCompile(`\b(?:Non-?[Ff]atal|Fatal)\b`),
		board: regexp.MustCompile(`^NVRM: GPU (?:at PCI:` + devicePattern + `: (GPU-[0-9a-f-]{36})|` +
			`(?:Board Serial Number:|` + devicePattern + `: GPU serial number is) (\w{1,40}))`),
		action: regexp.MustCompile(`recovery action changed from .* to 0x([0-9a-fA-F]{1,2}) \(`),
	}
})

func classifyNVIDIA(text string) (Event, bool) {
	p := nvidiaPatterns()
	if m := p.offBus.FindStringSubmatch(text); m != nil {
		return xid(address(m[1], m[2]), xidOffBus), true
	}
	if m := p.startFailed.FindStringSubmatch(text); m != nil {
		return Event{Device: address(m[1], m[2]), Name: StartFailed, Verdict: Fatal}, true
	}
	if m := p.sxid.FindStringSubmatch(text); m != nil {
		number, _ := strconv.Atoi(m[3]) // The patterns admit only what fits.
		e := Event{Device: address(m[1], m[2]), Name: "sxid-" + m[3], Verdict: Suspect, Xid: number}
		if m[4] != "" {
			e.Verdict = Fatal
		}
		return e, true
	}
	m := p.xid.FindStringSubmatch(text)
	if m == nil {
		return Event{}, false
	}
	number, _ := strconv.Atoi(m[3])
	e, rest := xid(address(m[1], m[2]), number), text[len(m[0]):]
	if firstNVLinkXid <= number && number <= lastNVLinkXid && saysFatal(rest) {
		e.Verdict = Fatal
	}
	if action := p.action.FindStringSubmatch(rest); number == XidRecovery && action != nil {
		due, _ := strconv.ParseUint(action[1], 16, 8)
		e.Action, e.Verdict = int(due), Fatal
		if due == 0 {
			e.Verdict = Harmless
		}
	}
	return e, true
}

func xid(device string, number int) Event {
	return Event{Device: device, Name: "xid-" + strconv.Itoa(number), Verdict: cmp.Or(xids[number].verdict, Suspect), Xid: number}
}

// saysFatal reads the verdict that an NVLink Xid gives itself. It follows the program's name, which can have the same word in it.
// A name is at most 15 bytes, and a comma ends it; so the word is the driver's if it ends later than that, or no comma follows.
func saysFatal(text string) bool {
	const longestName = 15
	words := nvidiaPatterns().verdict.FindAllStringIndex(text, -1)
	if len(words) == 0 {
		return false
	}
	start, end := words[len(words)-1][0], words[len(words)-1][1]
	name := strings.Index(text, "name=")
	inName := name >= 0 && end <= name+len("name=")+longestName && strings.Contains(text[end:], ",")
	return text[start:end] == "Fatal" && !inName
}

// Board is a GPU as its maker knows it.
type Board struct{ UUID, Serial string }

// noteBoard takes the records that name a GPU. They are the only source of its serial number without NVML.
func (l *Log) noteBoard(text []byte) {
	if !bytes.HasPrefix(text, []byte("NVRM: GPU ")) || len(l.Boards) >= maxKinds {
		return
	}
	m := nvidiaPatterns().board.FindStringSubmatch(string(text))
	if m == nil {
		return
	}
	if l.Boards == nil {
		l.Boards = map[string]Board{}
	}
	if device := cmp.Or(m[1], m[4]); device != "" {
		l.lastBoard = address(device, m[5])
	}
	board := l.Boards[l.lastBoard]
	l.Boards[l.lastBoard] = Board{cmp.Or(m[3], board.UUID), cmp.Or(m[6], board.Serial)}
}
