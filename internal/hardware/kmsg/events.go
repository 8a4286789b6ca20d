package kmsg

import (
	"bytes"
	"cmp"
	"regexp"
	"strconv"
	"strings"
	"sync"
)

// Verdict is what an event says of the GPU.
type Verdict string

// The verdicts.
const (
	Fatal Verdict = "fatal"
	// Uncorrectable is memory errors, which are a fault if the site says so.
	Uncorrectable Verdict = "uncorrectable"
	// Suspect is an event that a job can cause too, or on which the authorities differ.
	Suspect Verdict = "suspect"
	// JobsOwn is a program's own error.
	JobsOwn Verdict = "job"
)

// Event is a kind of record about one device. It holds none of the record's own text, in which a user may have a say.
type Event struct {
	Device string `json:"device"`
	// Name is such as xid-79 or reset-failed.
	Name    string  `json:"name"`
	Verdict Verdict `json:"verdict"`
	// Xid is NVIDIA's number for the event, or 0.
	Xid int `json:"xid,omitempty"`
}

// xids holds the verdicts on NVIDIA's events. Any other is suspect.
var xids = map[int]struct {
	verdict Verdict
	meaning string
}{
	48:  {Fatal, "double-bit memory error"},
	64:  {Fatal, "a bad memory row or page could not be recorded"},
	74:  {Fatal, "NVLink error"},
	79:  {Fatal, "the GPU has fallen off the bus"},
	95:  {Fatal, "uncontained memory error"},
	119: {Fatal, "the GPU's system processor does not answer"},
	120: {Fatal, "error in the GPU's system processor"},
	140: {Fatal, "unrecovered memory error"},

	62:  {Suspect, "an internal controller halted"},
	63:  {Suspect, "a bad memory row or page was recorded"},
	94:  {Suspect, "contained memory error"},
	109: {Suspect, "a context switch timed out"},

	13: {JobsOwn, "a program's exception"},
	31: {JobsOwn, "a program's page fault"},
	43: {JobsOwn, "a program was stopped"},
	45: {JobsOwn, "clean-up after a program"},
}

// amdEvents holds amdgpu's texts, after the prefix that names the device.
var amdEvents = []struct {
	pattern, name string
	verdict       Verdict
	meaning       string
}{
	{`[Uu]ncorrectable hardware error ?\(ERREVENT_ATHUB_INTERRUPT\) detected`, "fatal-interrupt", Fatal, "an uncorrectable hardware error"},
	{`GPU reset\(\d+\) failed|GPU Recovery Failed`, "reset-failed", Fatal, "a reset of the GPU failed"},
	{`Fatal error during GPU init`, "init-failed", Fatal, "the GPU failed to start"},
	{`Saved bad pages \d+ reaches threshold value`, "bad-page-limit", Fatal, "the GPU has reached its limit of bad pages"},
	{`(?:socket: \d+, die: \d+,? )?([1-9]\d{0,8}) (?:new )?uncorrectable hardware errors detected in \w+ block`, "uncorrectable", Uncorrectable, "uncorrectable errors"},
	{`GPU reset begin`, "reset", Suspect, "the GPU was reset"},
	{`poison is consumed by`, "poison", Suspect, "a program read poisoned memory"},
	{`ring \S+ timeout`, "ring-timeout", Suspect, "a command queue timed out"},
	{`qcm fence wait loop timeout expired`, "fence-timeout", Suspect, "the compute queues timed out"},
	{`\[\w+\] (?:no-)?retry page fault|\[\w+\] page fault`, "page-fault", JobsOwn, "a program's page fault"},
}

// Meaning says in a few words what happened.
func (e Event) Meaning() string {
	for _, known := range amdEvents {
		if known.name == e.Name {
			return known.meaning
		}
	}
	number := strings.NewReplacer("sxid-", "SXid ", "xid-", "Xid ").Replace(e.Name)
	if known, ok := xids[e.Xid]; ok && !strings.HasPrefix(e.Name, "sxid") {
		return number + " (" + known.meaning + ")"
	}
	return number
}

type patternSet struct {
	xid, sxid, offBus, verdict, amdPrefix *regexp.Regexp
	amd                                   []*regexp.Regexp
}

// patterns all match from the start of a record, since further on stands a program's name, which its user chooses.
var patterns = sync.OnceValue(func() patternSet {
	const device = `([0-9a-fA-F]{4,8}:[0-9a-fA-F]{2}:[0-9a-fA-F]{2})`
	p := patternSet{
		xid:       regexp.MustCompile(`^NVRM: Xid \((?:PCI:)?` + device + `(\.[0-7])?[^)]*\): (\d{1,5})\b`),
		sxid:      regexp.MustCompile(`^nvidia-nvswitch\d+: SXid \(PCI:` + device + `(\.[0-7])?\): (\d{1,6}), (Fatal)?`),
		offBus:    regexp.MustCompile(`^NVRM: GPU (?:at )?` + device + `(\.[0-7])?:? (?:GPU )?has fallen off the bus`),
		verdict:   regexp.MustCompile(`\b(?:Non-?[Ff]atal|Fatal)\b`),
		amdPrefix: regexp.MustCompile(`^amdgpu ` + device + `(\.[0-7]): (?:amdgpu: )?(?:\{\d+\} ?)?`),
	}
	for _, e := range amdEvents {
		p.amd = append(p.amd, regexp.MustCompile(`^(?:`+e.pattern+`)`))
	}
	return p
})

// classify returns the event that a record's text tells of, and the number of memory errors that it gives.
func classify(text []byte) (e Event, errorCount int, found bool) {
	switch {
	case bytes.HasPrefix(text, []byte("amdgpu ")):
		return classifyAMD(text)
	case bytes.HasPrefix(text, []byte("NVRM: ")), bytes.HasPrefix(text, []byte("nvidia-nvswitch")):
		e, found = classifyNVIDIA(string(text))
	}
	return e, 0, found
}

// address joins a device and its function, which an Xid lacks.
func address(device, function string) string { return strings.ToLower(device + cmp.Or(function, ".0")) }

func classifyAMD(text []byte) (e Event, errorCount int, found bool) {
	prefix := patterns().amdPrefix.FindSubmatch(text)
	if prefix == nil {
		return e, 0, false
	}
	for i, pattern := range patterns().amd {
		if match := pattern.FindSubmatch(text[len(prefix[0]):]); match != nil {
			if len(match) > 1 {
				errorCount, _ = strconv.Atoi(string(match[1])) // The pattern admits only what fits.
			}
			return Event{Device: address(string(prefix[1]), string(prefix[2])), Name: amdEvents[i].name, Verdict: amdEvents[i].verdict}, errorCount, true
		}
	}
	return e, 0, false
}

func classifyNVIDIA(text string) (Event, bool) {
	const fallenOffTheBus, firstNVLink, lastNVLink = 79, 144, 150
	p := patterns()
	if m := p.offBus.FindStringSubmatch(text); m != nil {
		return Event{address(m[1], m[2]), "xid-79", Fatal, fallenOffTheBus}, true
	}
	if m := p.sxid.FindStringSubmatch(text); m != nil {
		number, _ := strconv.Atoi(m[3]) // The patterns admit only what fits.
		e := Event{address(m[1], m[2]), "sxid-" + m[3], Suspect, number}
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
	e := Event{address(m[1], m[2]), "xid-" + strconv.Itoa(number), cmp.Or(xids[number].verdict, Suspect), number}
	if firstNVLink <= number && number <= lastNVLink && saysFatal(text[len(m[0]):]) {
		e.Verdict = Fatal
	}
	return e, true
}

// saysFatal reads the verdict that an NVLink Xid gives itself. It follows the program's name, which can have the same word in it.
// A name is at most 15 bytes, and a comma ends it; so the word is the driver's if it ends later than that, or no comma follows.
func saysFatal(text string) bool {
	const longestName = 15
	words := patterns().verdict.FindAllStringIndex(text, -1)
	if len(words) == 0 {
		return false
	}
	start, end := words[len(words)-1][0], words[len(words)-1][1]
	name := strings.Index(text, "name=")
	inName := name >= 0 && end <= name+len("name=")+longestName && strings.Contains(text[end:], ",")
	return text[start:end] == "Fatal" && !inName
}
