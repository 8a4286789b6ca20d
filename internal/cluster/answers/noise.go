package answers

import (
	"bytes"
	"regexp"
	"slices"
	"sync"

	"github.com/gresgen/gresgen/gres"
)

// Skipped is a line that belongs to no record.
type Skipped struct {
	At gres.Position
	// Host is the node that the line came from or is about, or "".
	Host, Text string
}

// chatter starts the lines that a node's stderr may put in the middle of its record.
var chatter = []string{"gresgen: ", `{"level":`, `{"code":`, "slurmstepd: ", "slurmstepd-", "srun: "}

func isChatter(piece []byte) bool {
	return slices.ContainsFunc(chatter, func(prefix string) bool { return bytes.HasPrefix(piece, []byte(prefix)) })
}

var patterns = sync.OnceValue(func() (p struct{ aboutHost, message, remnant, entry *regexp.Regexp }) {
	// What pdsh, clush, srun and ssh say of a node starts with their own name.
	p.aboutHost = regexp.MustCompile(`^(?:(?:pdsh@\S+|clush|srun: error): ([\w.-]+): |ssh: (?:connect to host|Could not resolve hostname) ([\w.-]+))`)
	p.message = regexp.MustCompile(`^(?:[A-Za-z][^ ]*: .*[A-Za-z]|[A-Za-z][A-Za-z]+(?: +[^ ]+){2}|[@*=~-]{3}|@ )`)
	p.remnant = regexp.MustCompile(`"(?:runtime_index|cores_per_socket|autodetect_off|findings)": ?|","(?:message|remedy)":".*"}]}$|^(?:file|dir|link|head|device) /(?:sys|proc|dev)/\S+$`)
	p.entry = regexp.MustCompile(`^\S+\s+"?/`)
	return p
})

// isMessage reports whether a line inside a record reads like a program's message.
// What does not stays in the record, whose reader then refuses it: a damaged line must not be passed over.
func isMessage(line []byte) bool {
	return len(line) > 0 && line[0] != '|' && line[0] != '"' && !isEntry(line) && patterns().message.Match(line)
}

func isEntry(line []byte) bool {
	return bytes.HasPrefix(line, []byte("file /")) || patterns().entry.Match(line) && bytes.Count(line, []byte(" ")) <= 2
}

// isRecord reports whether JSON, whole or not, begins a node's record, and is no banner or other program's output.
func isRecord(data []byte) bool {
	start := squeezed(data)
	return bytes.HasPrefix(start, recordStart) || len(start) > len(`{"`) && bytes.HasPrefix(recordStart, start) || bytes.Contains(data, []byte(`"gresgen-node"`))
}

// isOthersJSON reports whether data is the JSON of another command, which may have the keys that a node's has.
func isOthersJSON(data []byte) bool { return bytes.HasPrefix(squeezed(data), []byte(`{"format":`)) }

// squeezed returns the start of data without white space.
func squeezed(data []byte) []byte { return bytes.Join(bytes.Fields(data[:min(len(data), 60)]), nil) }

// opensObject reports whether text can be the start of a JSON object, as a banner in braces cannot.
func opensObject(text []byte) bool {
	rest, found := bytes.CutPrefix(text, []byte("{"))
	rest = bytes.TrimLeft(rest, " \t")
	return found && (len(rest) == 0 || rest[0] == '"' || bytes.HasPrefix(text, bytes.Repeat([]byte("{"), maxDepth)))
}

// skip passes over some text, unless it is what remains of a record.
func (s *splitter) skip(at gres.Position, label string, text []byte) {
	text = bytes.TrimSpace(text)
	switch {
	case s.headless[label]:
	case patterns().remnant.Match(text):
		s.headless[label] = true
		s.sink.Record(Record{At: at, Label: label, Defect: StartLost})
	default:
		s.sink.Skipped(describe(at, label, text))
	}
}

func describe(at gres.Position, label string, text []byte) Skipped {
	s := Skipped{at, label, string(text[:min(len(text), 200)])}
	line := label + ": " + s.Text
	switch match := patterns().aboutHost.FindStringSubmatch(line); {
	case match == nil:
	case match[1] != "":
		s.Host, s.Text = match[1], line[len(match[0]):]
	default:
		s.Host, s.Text = match[2], line
	}
	return s
}
