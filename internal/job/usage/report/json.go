package report

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/gresgen/gresgen/internal/fileio"
	"github.com/gresgen/gresgen/internal/job/usage"
)

const (
	format, version = "gresgen-usage", 1
	// maxMiB bounds a report that is read back. It holds a job on 100,000 GPUs.
	maxMiB = 64
)

// Envelope is what the JSON says beside its jobs or groups.
type Envelope struct {
	By    string    `json:"by,omitempty"`
	Since time.Time `json:"since,omitzero"`
	Until time.Time `json:"until,omitzero"`
	// Partial says why some records are missing from the answer, if any are.
	Partial []string     `json:"partial,omitempty"`
	Notes   []string     `json:"notes,omitempty"`
	Total   *usage.Group `json:"total,omitempty"`
}

// WriteJSON writes one line, with a list under some key. It encodes one item at a time, as there may be a million.
func WriteJSON[T usage.Job | usage.Group](w io.Writer, e Envelope, key string, items []T) error {
	head, _ := json.Marshal(struct { // All numbers are finite.
		Format  string `json:"format"`
		Version int    `json:"version"`
		Envelope
	}{format, version, e})
	out := bufio.NewWriter(w)
	fmt.Fprintf(out, "%s,%q:[", head[:len(head)-1], key)
	for i, item := range items {
		data, _ := json.Marshal(item)
		if i > 0 {
			data = append([]byte{','}, data...)
		}
		_, _ = out.Write(data) // Flush returns the error.
	}
	fmt.Fprintln(out, "]}")
	return out.Flush()
}

// JSON returns jobs as one line.
func JSON(jobs []usage.Job) []byte {
	var b bytes.Buffer
	_ = WriteJSON(&b, Envelope{}, "jobs", jobs) // A buffer does not fail.
	return b.Bytes()
}

// ReadJSON reads a file that holds the output of JSON. It stops at the first thing that is no job, so a wrong file costs little memory.
func ReadJSON(path string) ([]usage.Job, error) {
	data, err := readFile(path)
	if err != nil {
		return nil, err
	}
	var head struct {
		Format  string    `json:"format"`
		Version int       `json:"version"`
		Groups  isPresent `json:"groups"`
	}
	err = json.Unmarshal(data, &head)
	at := func(offset int64, cause string) error {
		return fmt.Errorf("%s:%d: %s", path, 1+bytes.Count(data[:min(offset, int64(len(data)))], []byte("\n")), cause)
	}
	var syntax *json.SyntaxError
	var mistyped *json.UnmarshalTypeError
	switch {
	case errors.As(err, &syntax):
		return nil, at(syntax.Offset, err.Error())
	case head.Format != format:
		return nil, fmt.Errorf("%s: not the JSON of `gresgen usage`", path)
	case head.Version > version:
		return nil, fmt.Errorf("%s: version %d needs a later gresgen", path, head.Version)
	case errors.As(err, &mistyped):
		return nil, at(mistyped.Offset, mistyped.Field+" cannot be a "+mistyped.Value)
	case bool(head.Groups):
		return nil, fmt.Errorf("%s: it has the sums of --by, and no jobs", path)
	}
	var body struct {
		Jobs []checkedJob `json:"jobs"`
	}
	err = json.Unmarshal(data, &body)
	if bad := (badJob{}); errors.As(err, &bad) {
		return nil, at(int64(bytes.Index(data, bad.text)), bad.cause)
	} else if errors.As(err, &mistyped) {
		return nil, at(mistyped.Offset, mistyped.Field+" must be a list of jobs")
	}
	jobs := make([]usage.Job, len(body.Jobs))
	for i, j := range body.Jobs {
		jobs[i] = usage.Job(j)
	}
	return jobs, err
}

func readFile(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	var data bytes.Buffer
	if info, err := f.Stat(); err == nil && info.Size() > maxMiB<<20 {
		return nil, &fileio.TooLargeError{Path: path, LimitMiB: maxMiB}
	} else if err == nil {
		data.Grow(int(info.Size()) + bytes.MinRead)
	}
	decoded, _ := fileio.Decode(f)
	if _, err := data.ReadFrom(io.LimitReader(decoded, maxMiB<<20+1)); err != nil {
		return nil, err
	} else if data.Len() > maxMiB<<20 {
		return nil, &fileio.TooLargeError{Path: path, LimitMiB: maxMiB}
	}
	return data.Bytes(), nil
}

// isPresent notes a member without decoding it.
type isPresent bool

func (p *isPresent) UnmarshalJSON([]byte) error {
	*p = true
	return nil
}

type badJob struct {
	text  []byte
	cause string
}

func (b badJob) Error() string { return b.cause }

// The checked types refuse an empty item, which takes a hundred times more memory than text.
type (
	checkedJob   usage.Job
	checkedGPU   usage.GPU
	checkedFault usage.Fault
)

func (j *checkedJob) UnmarshalJSON(text []byte) error {
	var read struct {
		usage.Job
		GPUs   []checkedGPU   `json:"gpus"`
		Faults []checkedFault `json:"faults"`
	}
	var mistyped *json.UnmarshalTypeError
	switch err := json.Unmarshal(text, &read); {
	case errors.As(err, &mistyped):
		field := strings.TrimPrefix(cmp.Or(mistyped.Field, "value"), "Job.")
		return badJob{text, fmt.Sprintf("a job's %s cannot be a %s", field, mistyped.Value)}
	case err != nil:
		return badJob{text, err.Error()}
	case read.State == "" || read.Start.IsZero() || read.End.IsZero():
		return badJob{text, "this is no job's report: it lacks a state, a start or an end"}
	}
	for _, g := range read.GPUs {
		read.Job.GPUs = append(read.Job.GPUs, usage.GPU(g))
	}
	if read.Faults != nil {
		read.Job.Faults = []usage.Fault{}
	}
	for _, f := range read.Faults {
		read.Job.Faults = append(read.Job.Faults, usage.Fault(f))
	}
	*j = checkedJob(read.Job)
	return nil
}

func (g *checkedGPU) UnmarshalJSON(text []byte) error {
	const mostBytes = 16 << 10
	if len(text) > mostBytes {
		return errors.New("a GPU takes more than the limit of 16 KiB")
	}
	if err := json.Unmarshal(text, (*usage.GPU)(g)); err != nil || g.Node != "" && len(g.Timeline) <= 60 {
		return err
	}
	return errors.New("a GPU lacks its node, or its timeline has more than 60 parts")
}

func (f *checkedFault) UnmarshalJSON(text []byte) error {
	if err := json.Unmarshal(text, (*usage.Fault)(f)); err != nil || f.Event != "" {
		return err
	}
	return errors.New("a fault lacks its event")
}
