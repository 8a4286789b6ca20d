// Package answers finds nodes' records in the output of pdsh, dshbak, clush, srun or ssh, and in mail.
package answers

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/fileio"
	"github.com/gresgen/gresgen/internal/hardware/snapshot"
)

const (
	maxRecordBytes = fileio.MaxNodeMiB << 20
	maxOpenBytes   = 256 << 20 // all unfinished records together
	maxOpenRecords = 1 << 17
	maxDepth       = 32
	srunPiece      = 1024
)

// recordStart begins the one-line JSON of every command, and cannot occur inside a JSON string.
var recordStart = []byte(`{"format":"gresgen-`)

// Kind tells which command a record comes from.
type Kind int

// The kinds of record.
const (
	Node Kind = iota
	NodeSnapshot
	Health
)

// Record is one node's text, or what there is of it.
type Record struct {
	At     gres.Position
	Label  string
	Data   []byte
	Kind   Kind
	Defect Defect
}

// Defect says what is wrong with a record, or is "".
type Defect string

// The defects.
const (
	CutOff    Defect = "is cut off"
	StartLost Defect = "is missing its beginning"
	BareCR    Defect = "has lines that end in CR alone, where LF or CRLF is needed"
)

// Sink takes the records and the other lines in the order of the input, except that torn records come last.
type Sink struct {
	Record  func(Record)
	Skipped func(Skipped)
}

// line is a line of the input, or a piece of a very long one.
type line struct {
	at    gres.Position
	label string
	text  []byte
}

// stream is the unfinished record of one label.
type stream struct {
	Record
	depth             int
	inString, escaped bool
	// midLine is set when the last piece had srun's full length, so that more of its line is to come.
	midLine bool
}

// splitter takes apart the output of pdsh, clush, srun or cat.
type splitter struct {
	open      map[string]*stream
	openBytes int
	// headless holds the labels whose lines are the rest of a record without a start.
	headless map[string]bool
	heading  heading
	sink     Sink
}

// Split hands each record of r, and each other line, to the sink. It fails only if reading does, or past a limit.
func Split(name string, r io.Reader, sink Sink) (err error) {
	s := splitter{open: map[string]*stream{}, headless: map[string]bool{}, sink: sink}
	decoded, _ := fileio.Decode(r)
	reader := bufio.NewReaderSize(decoded, 256<<10)
	m := mender{release: func(l line) { s.feed(l) }, hosts: map[string]bool{}}
	at, label, idle := gres.Position{File: name}, "", 0
	for startsLine := true; err == nil || errors.Is(err, bufio.ErrBufferFull); startsLine = err == nil {
		var piece []byte
		piece, err = reader.ReadSlice('\n')
		if !errors.Is(err, bufio.ErrBufferFull) {
			piece = bytes.TrimRight(piece, "\r\n")
		}
		if startsLine {
			at.Line++
			label, piece = cutLabel(bytes.TrimPrefix(piece, []byte("\ufeff"))) // cat keeps each file's byte-order mark.
			idle = 0
			if label == "" && s.heading.take(piece) {
				continue
			}
		}
		idle += len(piece)
		current, held := line{at, label, piece}, false
		if startsLine && !errors.Is(err, bufio.ErrBufferFull) {
			held = m.take(current)
		} else {
			m.releasePending()
		}
		if !held && s.feed(current) {
			idle = 0
		}
		if idle > maxRecordBytes || s.open[label] != nil && len(s.open[label].Data) > maxRecordBytes {
			return fmt.Errorf("%s: a line or record is past the limit of %d MiB", at, fileio.MaxNodeMiB)
		}
		if s.openBytes+m.heldBytes > maxOpenBytes || len(s.open)+len(s.headless) > maxOpenRecords {
			return fmt.Errorf("%s: unfinished records are past the limit of %d MiB or %d nodes", at, maxOpenBytes>>20, maxOpenRecords)
		}
	}
	m.releasePending()
	s.closeUnfinished()
	for _, parts := range m.torn {
		for _, l := range m.mend(parts) {
			s.feed(l)
		}
		s.closeUnfinished()
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return fmt.Errorf("%s: %w", name, err)
}

func (s *splitter) closeUnfinished() {
	unfinished := slices.SortedFunc(maps.Values(s.open), func(a, b *stream) int { return cmp.Compare(a.At.Line, b.At.Line) })
	for _, st := range unfinished {
		s.close(st, true)
	}
}

// cutLabel removes "host: " or srun's " 7: ". It takes just one space, as a piece may start with its own.
func cutLabel(line []byte) (label string, rest []byte) {
	trimmed := bytes.TrimLeft(line, " \t")
	end := bytes.IndexFunc(trimmed, func(r rune) bool { return r <= ' ' || bytes.ContainsRune([]byte(`:"{}[],|`), r) })
	if end <= 0 || trimmed[end] != ':' || end+1 < len(trimmed) && trimmed[end+1] != ' ' {
		return "", line
	}
	return string(trimmed[:end]), trimmed[min(end+2, len(trimmed)):]
}

// feed takes one line of a label, and reports whether it finished a record.
func (s *splitter) feed(l line) (finished bool) {
	at, label, piece := l.at, l.label, l.text
	st, trimmed := s.open[label], bytes.TrimSpace(piece)
	startsSnapshot := len(trimmed) >= len(snapshot.Magic) && bytes.EqualFold(trimmed[:len(snapshot.Magic)], []byte(snapshot.Magic))
	startsIndented := st != nil && string(piece) == "{" && st.Data[len(st.Data)-1] != '['
	if st != nil && (!st.midLine && (startsSnapshot || startsIndented) ||
		st.Kind == NodeSnapshot && bytes.HasPrefix(trimmed, recordStart)) {
		s.close(st, true)
		st = nil
	}
	if startsSnapshot || string(piece) == "{" || bytes.Contains(piece, recordStart) {
		delete(s.headless, label)
	}
	// Within a snapshot or indented JSON, a line is whole, and so can be told from a message.
	betweenLines := st != nil && !st.midLine && !st.inString
	switch {
	case s.headless[label]:
	case isLogLine(piece), betweenLines && isMessage(trimmed) && !bytes.Contains(piece, recordStart):
		s.report(at, label, trimmed)
		if st != nil && st.Kind == NodeSnapshot {
			s.add(st, []byte{'\n'}) // The later lines keep their numbers.
		}
	case startsSnapshot && st == nil:
		st = &stream{Record: Record{At: at, Label: label, Kind: NodeSnapshot}}
		s.open[label] = st
		fallthrough
	case st != nil && st.Kind == NodeSnapshot:
		s.add(st, piece)
		s.add(st, []byte{'\n'})
		if bytes.EqualFold(trimmed, []byte(snapshot.End)) {
			s.close(st, false)
			return true
		}
	default:
		return s.feedJSON(at, label, st, piece)
	}
	return false
}

func (s *splitter) feedJSON(at gres.Position, label string, st *stream, piece []byte) (finished bool) {
	whole := len(piece) == srunPiece
	for first := true; len(piece) > 0; first = false {
		if st == nil {
			// Records may stand in a JSON array, or follow a message that lacked its line end.
			rest := bytes.TrimLeft(piece, " \t[],")
			if len(rest) > 0 && !opensObject(rest) {
				end := indexOr(rest, recordStart)
				s.skip(at, label, rest[:end])
				rest = rest[end:]
			}
			piece = rest
			if bytes.HasPrefix(piece, recordStart) {
				delete(s.headless, label)
			}
			if len(piece) == 0 || s.headless[label] {
				break
			}
			st = &stream{Record: Record{At: at, Label: label}}
			s.open[label] = st
		}
		skip := 0
		if len(st.Data) == 0 {
			skip = 1
		}
		limit := skip + indexOr(piece[skip:], recordStart)
		before := *st
		used := st.scan(piece[:limit])
		if first && before.midLine && !whole && st.depth > 0 && limit == len(piece) {
			*st = before // srun's last piece would have finished the record, so this is something else.
			s.report(at, label, piece)
			break
		}
		s.add(st, piece[:used])
		st.midLine = whole
		piece = piece[used:]
		if st.depth > maxDepth {
			piece = piece[indexOr(piece, recordStart):]
		}
		if st.depth == 0 || st.depth > maxDepth || len(piece) > 0 {
			s.close(st, st.depth != 0)
			st, finished = nil, true
		}
	}
	return finished
}

// indexOr is the index of needle in b, or the length of b.
func indexOr(b, needle []byte) int {
	if i := bytes.Index(b, needle); i >= 0 {
		return i
	}
	return len(b)
}

// scan follows the braces, and returns how much of piece belongs to the record.
func (st *stream) scan(piece []byte) int {
	for i, c := range piece {
		switch {
		case st.escaped:
			st.escaped = false
		case st.inString:
			st.escaped, st.inString = c == '\\', c != '"'
		case c == '"':
			st.inString = true
		case c == '{' || c == '[':
			st.depth++
			if st.depth > maxDepth {
				return i + 1
			}
		case c == '}' || c == ']':
			st.depth--
			if st.depth == 0 {
				return i + 1
			}
		}
	}
	return len(piece)
}

func (s *splitter) add(st *stream, data []byte) {
	st.Data = append(st.Data, data...)
	s.openBytes += len(data)
}

func (s *splitter) close(st *stream, cutOff bool) {
	delete(s.open, st.Label)
	s.openBytes -= len(st.Data)
	switch {
	case cutOff && st.Kind == NodeSnapshot && bytes.Count(st.Data, []byte("\r")) > bytes.Count(st.Data, []byte("\n")):
		st.Defect = BareCR
	case cutOff:
		st.Defect = CutOff
	}
	switch {
	case st.Kind == NodeSnapshot, st.depth > maxDepth, hasFormat(st.Data, "node"):
		s.sink.Record(st.Record)
	case hasFormat(st.Data, "health"):
		st.Kind = Health
		s.sink.Record(st.Record)
	case isOthersJSON(st.Data):
		s.report(st.At, st.Label, st.Data)
	default:
		s.skip(st.At, st.Label, st.Data)
	}
}
