package archive

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
)

// lineSplitter cuts a file into records, and notes its damage. A record ends at a line break, and also at a NUL:
// NFS can leave a run of those where data was lost, with a whole record right after it.
type lineSplitter struct {
	// number is that of the line which the next byte is in.
	number int
	first  error
	// lastDamaged is the number of the last line with damage, and others counts the damaged lines after the first.
	lastDamaged, others int
}

func (s *lineSplitter) note(err error) {
	switch {
	case err == nil || s.lastDamaged == s.number:
		return
	case s.first == nil:
		s.first = fmt.Errorf("%d: %w", s.number, err)
	default:
		s.others++
	}
	s.lastDamaged = s.number
}

var (
	errNULs    = errors.New("NUL bytes stand where a record was")
	errTooLong = errors.New("a line longer than the limit of 1 MiB is left out")
)

// split is a [bufio.SplitFunc] whose tokens keep their line break.
func (s *lineSplitter) split(data []byte, atEOF bool) (advance int, token []byte, err error) {
	end := bytes.IndexByte(data, '\n') + 1
	if end == 0 {
		end = len(data)
	}
	switch nul := bytes.IndexByte(data[:end], 0); {
	case nul >= 0:
		s.note(errNULs)
		return end - len(bytes.TrimLeft(data[nul:end], "\x00")), data[:nul], nil
	case end > 0 && (data[end-1] == '\n' || atEOF):
		return end, data[:end], nil
	case len(data) >= maxLineBytes:
		s.note(errTooLong)
		return end, data[:0], nil
	}
	return 0, nil, nil
}

// eachLine visits a file's records. It goes on after any damage, and returns the first as "LINE: CAUSE".
func eachLine(file io.Reader, buffer []byte, visit func(line []byte) error) error {
	s := lineSplitter{number: 1}
	lines := bufio.NewScanner(file)
	lines.Buffer(buffer, maxLineBytes)
	lines.Split(s.split)
	for lines.Scan() {
		endsLine := bytes.HasSuffix(lines.Bytes(), []byte("\n"))
		if line := bytes.TrimSpace(lines.Bytes()); len(line) > 0 {
			s.note(visit(line))
		}
		if endsLine {
			s.number++
		}
	}
	if lines.Err() != nil {
		return fmt.Errorf("%d: %w", s.number, lines.Err())
	} else if s.others > 0 {
		return fmt.Errorf("%w; %d later lines are damaged too", s.first, s.others)
	}
	return s.first
}
