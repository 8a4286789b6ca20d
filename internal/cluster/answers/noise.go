package answers

import (
	"bytes"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/gresgen/gresgen/gres"
)

// Skipped is a line that belongs to no record.
type Skipped struct {
	At gres.Position
	// Host is the node or host list that the line came from or is about, or "".
	Host, Text string
}

// logPrefixes start the lines that a node's stderr may put in the middle of its record.
var logPrefixes = []string{"gresgen: ", `{"level":`, `{"code":`, "slurmstepd: ", "slurmstepd-", "srun: "}

func isLogLine(piece []byte) bool {
	return slices.ContainsFunc(logPrefixes, func(prefix string) bool { return bytes.HasPrefix(piece, []byte(prefix)) })
}

func lazyPattern(expression string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expression) })
}

var (
	// aboutHost matches a message about a node from pdsh, clush, srun or ssh, which starts with the program's name.
	aboutHost = lazyPattern(`^(?:(?:pdsh@\S+|clush|srun: error): ([\w.,\[\]-]+)(?: \(\d+\))?: |` +
		`ssh: (?:connect to host|Could not resolve hostname) ([\w.-]+))`)
	message = lazyPattern(`^(?:[A-Za-z][^ ]*: .*[A-Za-z]|[A-Za-z][A-Za-z]+(?: +[^ ]+){2}|[@*=~-]{3}|@ )`)
	// recordTail is text that only the inside of a record has.
	recordTail = lazyPattern(`"(?:runtime_index|cores_per_socket|autodetect_off|findings|keeps_failing)": ?|` +
		`","(?:message|remedy)":".*"}]}$|^(?:file|dir|link|head|device) /(?:sys|proc|dev)/\S+$`)
	entry = lazyPattern(`^\S+\s+"?/`)
)

// isMessage reports whether a line inside a record reads like a program's message.
// Any other line stays in the record, so that a damaged one makes the record fail, and is not skipped in silence.
func isMessage(line []byte) bool {
	return len(line) > 0 && line[0] != '|' && line[0] != '"' && !isEntry(line) && message().Match(line)
}

// isEntry reports whether a line names a file of a snapshot.
func isEntry(line []byte) bool {
	return bytes.HasPrefix(line, []byte("file /")) || entry().Match(line) && bytes.Count(line, []byte(" ")) <= 2
}

// hasFormat reports whether JSON, whole or cut off, has one of gresgen's formats, and so is no banner or other program's output.
func hasFormat(data []byte, name string) bool {
	format := []byte(`"gresgen-` + name + `"`)
	start, want := squeezed(data), append([]byte(`{"format":`), format...)
	return len(start) > len(`{"`) && bytes.HasPrefix(want, start) || bytes.Contains(data, format)
}

// isOthersJSON reports whether data is the JSON of another command, which may have the keys that a node's has.
func isOthersJSON(data []byte) bool { return bytes.HasPrefix(squeezed(data), []byte(`{"format":`)) }

// squeezed returns the start of data without white space.
func squeezed(data []byte) []byte { return bytes.Join(bytes.Fields(data[:min(len(data), 60)]), nil) }

// opensObject reports whether text can be the start of a JSON object. A banner in braces cannot.
func opensObject(text []byte) bool {
	rest, found := bytes.CutPrefix(text, []byte("{"))
	rest = bytes.TrimLeft(rest, " \t")
	return found && (len(rest) == 0 || rest[0] == '"' || bytes.HasPrefix(text, bytes.Repeat([]byte("{"), maxDepth)))
}

// skip reports some text as a skipped line, or as a damaged record if it is the tail of one.
func (s *splitter) skip(at gres.Position, label string, text []byte) {
	text = bytes.TrimSpace(text)
	switch {
	case s.headless[label]:
	case recordTail().Match(text):
		s.headless[label] = true
		s.sink.Record(Record{At: at, Label: label, Defect: StartLost})
	default:
		s.report(at, label, text)
	}
}

// report hands a skipped line to the sink. Under a heading, what looks like a label is part of the line, as in "bash: ...".
func (s *splitter) report(at gres.Position, label string, text []byte) {
	skipped := describe(at, label, text)
	if s.heading.hosts != "" && skipped.Host == label {
		skipped.Host, skipped.Text = s.heading.hosts, strings.TrimPrefix(label+": "+skipped.Text, ": ")
	}
	s.sink.Skipped(skipped)
}

func describe(at gres.Position, label string, text []byte) Skipped {
	s := Skipped{at, label, string(text[:min(len(text), 200)])}
	line := label + ": " + s.Text
	switch match := aboutHost().FindStringSubmatch(line); {
	case match == nil:
	case match[1] != "":
		s.Host, s.Text = match[1], line[len(match[0]):]
	default:
		s.Host, s.Text = match[2], line
	}
	return s
}
