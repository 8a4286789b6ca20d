package fileio

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxNodeMiB bounds a node's JSON. A node with 64 partitions takes 40 KiB.
const MaxNodeMiB = 8

// Decode strips a byte-order mark from r, and turns UTF-16 that has one into UTF-8.
func Decode(r io.Reader) (decoded io.Reader, hadBOM bool) {
	buffered := bufio.NewReader(r)
	start, _ := buffered.Peek(3) // The next read repeats any error.
	for _, mark := range []string{"\xef\xbb\xbf", "\xff\xfe", "\xfe\xff"} {
		if bytes.HasPrefix(start, []byte(mark)) {
			return transform.NewReader(buffered, unicode.BOMOverride(transform.Nop)), true
		}
	}
	return buffered, false
}

var bareCR = regexp.MustCompile(`\r[^\r\n]`)

// Contents is a text file with Unix line ends, however it was saved.
type Contents struct {
	Text   string
	HadBOM bool
	// HadBareCR is set if a line ended in CR alone, as on old Macs.
	HadBareCR bool
}

// Read reads a file of at most limitMiB.
func Read(path string, limitMiB int) (Contents, error) {
	f, err := os.Open(path)
	if err != nil {
		return Contents{}, err
	}
	defer f.Close()
	return ReadFrom(path, f, limitMiB)
}

// ReadFrom is Read for a file that is open.
func ReadFrom(path string, f io.Reader, limitMiB int) (Contents, error) {
	r, hadBOM := Decode(f)
	data, err := io.ReadAll(io.LimitReader(r, int64(limitMiB)<<20+1))
	if err != nil {
		return Contents{}, err
	}
	if len(data) > limitMiB<<20 {
		return Contents{}, &TooLargeError{path, limitMiB}
	}
	text := strings.ReplaceAll(string(data), "\r\n", "\n")
	return Contents{strings.ReplaceAll(text, "\r", "\n"), hadBOM, strings.Contains(text, "\r") && bareCR.MatchString(text)}, nil
}

// TooLargeError is a file past its reader's limit.
type TooLargeError struct {
	Path     string
	LimitMiB int
}

func (e *TooLargeError) Error() string {
	return fmt.Sprintf("%s: larger than the limit of %d MiB", e.Path, e.LimitMiB)
}

// Same reports whether two paths lead to one file, also through a link such as that from /var/run to /run.
func Same(a, b string) bool {
	if filepath.Clean(a) == filepath.Clean(b) {
		return true
	}
	first, err1 := os.Stat(a)
	second, err2 := os.Stat(b)
	return err1 == nil && err2 == nil && os.SameFile(first, second)
}

// IsGone reports whether a file has been removed, here or on another NFS client.
func IsGone(err error) bool { return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ESTALE) }
