package answers

import (
	"bytes"
	"encoding/json"
	"strings"
)

// pdsh writes a long line of stdout in blocks. With 2>&1, a line of stderr can land between two of them:
//
//	c1: {"format":"gresgen-node", … "pci":"0000:cc2: gresgen: warning: …
//	1:00.0", … }
//
// Only the hosts' names tell where that line begins, so torn records wait until the whole input is read.

const (
	maxHosts      = 1 << 18
	maxHostLength = 255
	pdshLabel     = "pdsh@"
	separator     = ": "
)

// size is about the memory that a held line takes.
func (l line) size() int { return len(l.label) + len(l.text) + 128 }

// mender holds back the parts of torn records: those that another host's line has interrupted. Each part but the last ends in one.
type mender struct {
	// release takes the lines that were held back.
	release func(line)
	// pending is the record whose last part is still to come.
	pending   []line
	torn      [][]line
	heldBytes int
	hosts     map[string]bool
}

func (m *mender) noteHost(name string) {
	if name != "" && len(name) <= maxHostLength && len(m.hosts) < maxHosts {
		m.hosts[name] = true
	}
}

// take holds back a line if it may be part of a torn record, and reports whether it did.
func (m *mender) take(l line) bool {
	m.noteHost(l.label)
	if strings.HasPrefix(l.label, pdshLabel) {
		m.noteHost(describe(l.at, l.label, l.text).Host)
	}
	isLast := bytes.HasSuffix(l.text, []byte("}"))
	isFromSrun := len(l.text) == srunPiece && l.label != "" && strings.Trim(l.label, "0123456789") == ""
	mayBeTorn := !isLast && !isFromSrun && bytes.Contains(l.text, []byte(separator))
	startsRecord := bytes.HasPrefix(l.text, recordStart)
	if m.pending != nil {
		switch {
		case l.label == "" && !startsRecord && (isLast || mayBeTorn):
			m.hold(l)
			if isLast {
				m.torn, m.pending = append(m.torn, m.pending), nil
			}
			return true
		case l.label == "", l.label == m.pending[0].label, startsRecord:
			m.releasePending()
		default:
			return false // One more line of stderr.
		}
	}
	if l.label != "" && bytes.HasPrefix(l.text, []byte("{")) && mayBeTorn {
		m.hold(l)
		return true
	}
	return false
}

func (m *mender) hold(l line) {
	l.text = bytes.Clone(l.text)
	m.pending = append(m.pending, l)
	m.heldBytes += l.size()
}

// releasePending gives back the lines of a record that was not torn after all.
func (m *mender) releasePending() {
	for _, l := range m.pending {
		m.heldBytes -= l.size()
		m.release(l)
	}
	m.pending = nil
}

// mend returns a record's line, followed by the lines that tore it. If in doubt, it returns the parts as they came.
func (m *mender) mend(parts []line) []line {
	record := line{at: parts[0].at, label: parts[0].label}
	var intruders []line
	for _, part := range parts[:len(parts)-1] {
		start, found := m.findIntruder(part.text)
		if !found {
			return parts
		}
		record.text = append(record.text, part.text[:start]...)
		label, text := cutLabel(part.text[start:])
		intruders = append(intruders, line{part.at, label, text})
	}
	record.text = append(record.text, parts[len(parts)-1].text...)
	if !json.Valid(record.text) {
		return parts
	}
	return append([]line{record}, intruders...)
}

// findIntruder returns where the first "host: " in text begins. It fails if two names fit there, as n1 and gn1 may.
func (m *mender) findIntruder(text []byte) (start int, found bool) {
	for offset := 0; ; {
		before, _, more := bytes.Cut(text[offset:], []byte(separator))
		if !more {
			return 0, false
		}
		if i := bytes.LastIndex(before, []byte(pdshLabel)); i >= 0 {
			return offset + i, true
		}
		var starts []int
		for i := max(len(before)-maxHostLength, 0); i < len(before); i++ {
			if m.hosts[string(before[i:])] {
				starts = append(starts, offset+i)
			}
		}
		if len(starts) > 0 {
			// A name right after a separator stands inside the line of a host that is not known.
			return starts[0], len(starts) == 1 && starts[0] != offset
		}
		offset += len(before) + len(separator)
	}
}
