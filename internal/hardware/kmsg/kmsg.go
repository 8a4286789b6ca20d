// Package kmsg finds the events of the GPUs' and network cards' drivers in the kernel's log.
package kmsg

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/gresgen/gresgen/internal/wording"
)

const (
	bufferBytes = 64 << 10 // /dev/kmsg refuses a read that is shorter than a record.
	maxKinds    = 1024
	maxRecent   = 1024
	// maxLineBytes is what is kept of a record. Those that follow it within incidentMicroseconds are of the same incident.
	maxLineBytes         = 300
	incidentMicroseconds = 1e6
)

// Log follows a log from its start: /dev/kmsg, or a plain file of the same records. The zero value is ready.
type Log struct {
	path    string
	file    *os.File
	buffer  []byte
	partial int // bytes of an unfinished line at the start of buffer
	offset  int64

	tallies map[Event]*Tally
	// Next is the sequence number that the next record will have at least.
	Next uint64
	// Boards holds, by address, what NVIDIA's driver has logged of a GPU beside its first error.
	Boards map[string]Board
	// lastBoard is the address that the next serial number belongs to.
	lastBoard string
}

// Tally sums up the records of one event.
type Tally struct {
	Event
	Count int `json:"count"`
	// Errors is the highest number of memory errors that a record gave.
	Errors int `json:"errors,omitempty"`
	// Last is the sequence number of the latest record.
	Last uint64 `json:"last"`

	// Line is the first record of the latest incident. A user can choose part of it.
	Line string `json:"line,omitempty"`

	// lineAt is the time of Line, in microseconds since the boot.
	lineAt uint64
	// recent holds the latest records that give a number of errors.
	recent []countedRecord
}

type countedRecord struct {
	sequence uint64
	errorCount
}

// ErrorsFrom returns the number of memory errors in the records from a sequence number on.
func (t Tally) ErrorsFrom(first uint64) int {
	if t.recent == nil { // The tally has been stored, and its records are gone.
		return max(t.Count, t.Errors)
	}
	var records, added, totalBefore, total int
	for _, r := range t.recent {
		switch {
		case r.sequence < first && !r.isNew:
			totalBefore = r.errors
		case r.sequence < first:
		case r.isNew:
			records, added = records+1, added+r.errors
		default:
			records, total = records+1, max(total, r.errors)
		}
	}
	return max(records, added, total-totalBefore)
}

// Read reads the new records, and returns the tally of each event so far. With an error, some may be missing.
func (l *Log) Read(ctx context.Context, path string) ([]Tally, error) {
	err := l.open(path)
	for err == nil {
		err = cmp.Or(ctx.Err(), l.readSome())
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	var tallies []Tally
	for _, t := range l.tallies {
		tallies = append(tallies, *t)
	}
	slices.SortFunc(tallies, func(a, b Tally) int {
		return cmp.Or(cmp.Compare(a.Device, b.Device), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Verdict, b.Verdict))
	})
	return tallies, err
}

// open keeps the file open, and opens it again if it has been replaced or truncated.
func (l *Log) open(path string) error {
	now, err := os.Stat(path)
	if err != nil {
		return err
	}
	if l.file != nil {
		was, err := l.file.Stat()
		if err == nil && path == l.path && os.SameFile(was, now) && (!now.Mode().IsRegular() || now.Size() >= l.offset) {
			return nil
		}
	}
	l.Close()
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return &fs.PathError{Op: "open", Path: path, Err: err}
	}
	*l = Log{path: path, file: os.NewFile(uintptr(fd), path), buffer: make([]byte, 2*bufferBytes), tallies: map[Event]*Tally{}}
	return nil
}

// Close closes the file.
func (l *Log) Close() {
	if l.file != nil {
		_ = l.file.Close()
		l.file = nil
	}
}

// readSome returns io.EOF when there is nothing more for now. It reads by system call, since package os would wait for more.
func (l *Log) readSome() error {
	raw, err := l.file.SyscallConn()
	if err != nil {
		return err
	}
	var n int
	var readErr error
	if err := raw.Control(func(fd uintptr) { n, readErr = unix.Read(int(fd), l.buffer[l.partial:]) }); err != nil {
		return err
	}
	switch {
	case errors.Is(readErr, unix.EPIPE), errors.Is(readErr, unix.EINTR): // After EPIPE, the oldest record that is left comes next.
		return nil
	case errors.Is(readErr, unix.EAGAIN), readErr == nil && n == 0:
		return io.EOF
	case readErr != nil:
		return &fs.PathError{Op: "read", Path: l.path, Err: readErr}
	}
	l.offset += int64(n)
	data := l.buffer[:l.partial+n]
	for {
		line, rest, whole := bytes.Cut(data, []byte{'\n'})
		if !whole {
			break
		}
		l.add(line)
		data = rest
	}
	l.partial = copy(l.buffer, data)
	if l.partial > bufferBytes {
		l.Close()
		return fmt.Errorf("%s has a line of over %d KiB, so it is not a kernel log", l.path, bufferBytes>>10)
	}
	return nil
}

// add takes a record: PRIORITY,SEQUENCE,MICROSECONDS,FLAGS;TEXT. The lines that continue one start with a space, and fail to parse.
func (l *Log) add(line []byte) {
	const firstOfUsers = 8 // Only the kernel can use facility 0, which is priorities 0 to 7.
	header, text, _ := bytes.Cut(line, []byte{';'})
	first, header, _ := bytes.Cut(header, []byte{','})
	second, header, _ := bytes.Cut(header, []byte{','})
	priority, err1 := strconv.ParseUint(string(first), 10, 16)
	sequence, err2 := strconv.ParseUint(string(second), 10, 63)
	if err1 != nil || err2 != nil {
		return
	}
	l.Next = max(l.Next, sequence+1)
	if priority >= firstOfUsers {
		return
	}
	event, count, found := classify(text)
	if !found {
		l.noteBoard(text)
		return
	}
	t := l.tallies[event]
	if t == nil {
		if len(l.tallies) >= maxKinds && event.Verdict != Fatal || len(l.tallies) >= 2*maxKinds {
			return
		}
		t = &Tally{Event: event}
		l.tallies[event] = t
	}
	third, _, _ := bytes.Cut(header, []byte{','})
	if at, _ := strconv.ParseUint(string(third), 10, 64); t.Line == "" || at > t.lineAt+incidentMicroseconds {
		t.Line, t.lineAt = wording.Printable(string(bytes.TrimSpace(text[:min(len(text), maxLineBytes)]))), at
	}
	t.Count, t.Errors, t.Last = t.Count+1, max(t.Errors, count.errors), sequence
	if count.errors > 0 {
		t.recent = append(t.recent[max(len(t.recent)-maxRecent, 0):], countedRecord{sequence, count})
	}
}
