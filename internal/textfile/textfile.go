// Package textfile reads text files, however they were saved.
package textfile

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Decode strips a byte-order mark from r, and turns UTF-16 that has one into UTF-8.
func Decode(r io.Reader) (decoded io.Reader, hadBOM bool) {
	buffered := bufio.NewReader(r)
	start, _ := buffered.Peek(3) // A short or failing read shows again later.
	for _, mark := range []string{"\xef\xbb\xbf", "\xff\xfe", "\xfe\xff"} {
		if bytes.HasPrefix(start, []byte(mark)) {
			return transform.NewReader(buffered, unicode.BOMOverride(transform.Nop)), true
		}
	}
	return buffered, false
}

// File is a text file with Unix line ends, however it was saved.
type File struct {
	Text   string
	HadBOM bool
}

// Read reads a file of at most limitMiB.
func Read(path string, limitMiB int) (File, error) {
	f, err := os.Open(path)
	if err != nil {
		return File{}, err
	}
	defer f.Close()
	r, hadBOM := Decode(f)
	data, err := io.ReadAll(io.LimitReader(r, int64(limitMiB)<<20+1))
	if err != nil {
		return File{}, err
	}
	if len(data) > limitMiB<<20 {
		return File{}, &TooLargeError{path, limitMiB}
	}
	unix := strings.ReplaceAll(strings.ReplaceAll(string(data), "\r\n", "\n"), "\r", "\n")
	return File{unix, hadBOM}, nil
}

// TooLargeError is a file past its reader's limit.
type TooLargeError struct {
	Path     string
	LimitMiB int
}

func (e *TooLargeError) Error() string {
	return fmt.Sprintf("%s: larger than the limit of %d MiB", e.Path, e.LimitMiB)
}
