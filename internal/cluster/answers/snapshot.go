package answers

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/gresgen/gresgen/internal/fileio"
	"github.com/gresgen/gresgen/internal/hardware/snapshot"
)

// ErrNotOneSnapshot means a file with a node's JSON, or with several records.
var ErrNotOneSnapshot = errors.New("this command takes one node's snapshot; make one with `gresgen snapshot`")

// NoRecordError means a file without any record. Its text says why the file is not a snapshot.
type NoRecordError struct{ error }

// Snapshot reads a file with one snapshot, whatever a mail or a terminal has put around it.
func Snapshot(path string, r io.Reader) (*snapshot.Snapshot, error) {
	buffered := bufio.NewReaderSize(r, 1<<20)
	if start, err := buffered.Peek(buffered.Size()); err == nil && hasSeveral(start) { // Avoid reading a whole cluster's answers.
		return nil, fmt.Errorf("%s: %w", path, ErrNotOneSnapshot)
	}
	file, err := fileio.ReadFrom(path, buffered, snapshot.MaxMiB)
	if err != nil {
		return nil, err
	}
	s, asItIs := snapshot.Parse(path, file.Text)
	if asItIs == nil {
		return s, nil
	}
	var first Record
	count := 0
	keep := func(r Record) {
		count++
		if count == 1 {
			first = r
		}
	}
	err = Split(path, strings.NewReader(file.Text), Sink{keep, func(Skipped) {}})
	switch {
	case err != nil:
		return nil, asItIs
	case count == 0:
		return nil, NoRecordError{asItIs}
	case count == 1 && first.Defect == StartLost:
		return nil, fmt.Errorf("%s: the record %s", first.At, first.Defect)
	case count > 1 || first.Kind != NodeSnapshot:
		return nil, fmt.Errorf("%s: %w", path, ErrNotOneSnapshot)
	}
	return snapshot.Parse(path, strings.Repeat("\n", first.At.Line-1)+string(first.Data)) // Errors then name the file's own lines.
}

func hasSeveral(start []byte) bool {
	count := 0
	_ = Split("", bytes.NewReader(start), Sink{func(Record) { count++ }, func(Skipped) {}}) // The full read reports any error.
	return count > 1
}
