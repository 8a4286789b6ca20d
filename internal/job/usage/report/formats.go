// Package report shows what jobs have used: as text with advice, as JSON and as CSV.
package report

import (
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/gresgen/gresgen/internal/fileio"
	"github.com/gresgen/gresgen/internal/job/usage"
	"github.com/gresgen/gresgen/internal/wording"
)

const (
	format, version = "gresgen-usage", 1
	// maxMiB bounds a report that is read back. A job on 100,000 GPUs takes a third of that.
	maxMiB = 64
)

type jobsFile struct {
	Format  string      `json:"format"`
	Version int         `json:"version"`
	Jobs    []usage.Job `json:"jobs"`
}

// JSON returns jobs as one line.
func JSON(jobs []usage.Job) []byte {
	data, _ := json.Marshal(jobsFile{format, version, append([]usage.Job{}, jobs...)}) // All of its numbers are finite.
	return append(data, '\n')
}

// ReadJSON reads a file that holds the output of JSON.
func ReadJSON(path string) ([]usage.Job, error) {
	contents, err := fileio.Read(path, maxMiB)
	if err != nil {
		return nil, err
	}
	var file jobsFile
	err = json.Unmarshal([]byte(contents.Text), &file)
	lineAt := func(offset int64) int { return 1 + strings.Count(contents.Text[:offset], "\n") }
	var syntax *json.SyntaxError
	var mistyped *json.UnmarshalTypeError
	switch {
	case errors.As(err, &syntax):
		return nil, fmt.Errorf("%s:%d: %w", path, lineAt(syntax.Offset), err)
	case file.Format != format:
		return nil, fmt.Errorf("%s: not the JSON of `gresgen usage`", path)
	case file.Version > version:
		return nil, fmt.Errorf("%s: version %d needs a later gresgen", path, file.Version)
	case errors.As(err, &mistyped):
		return nil, fmt.Errorf("%s:%d: %s cannot be a %s", path, lineAt(mistyped.Offset), mistyped.Field, mistyped.Value)
	case err != nil:
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return file.Jobs, nil
}

// CSV returns a row for each GPU of each job. What is unknown is empty.
func CSV(jobs []usage.Job) string {
	rows := [][]string{strings.Fields("id alias user account name state start end node pci device type " +
		"seconds measured_seconds busy memory_peak_bytes memory_bytes energy_joules covers")}
	for _, j := range jobs {
		for _, g := range j.GPUs {
			var covers []string
			for _, c := range g.Covers {
				covers = append(covers, string(c))
			}
			rows = append(rows, []string{
				j.ID, j.Alias, j.User, j.Account, j.Name, string(j.State), j.Start.Format(time.RFC3339), j.End.Format(time.RFC3339),
				g.Node, g.PCI, g.Device, g.Type, number(&g.Seconds), number(&g.MeasuredSeconds),
				number(g.Busy), number(g.MemoryPeak), number(g.MemoryBytes), number(g.Joules), strings.Join(covers, " "),
			})
		}
	}
	return csvText(rows)
}

// GroupsCSV returns a row for each group.
func GroupsCSV(by usage.By, groups []usage.Group) string {
	rows := [][]string{{string(by), "gpu_hours", "measured_gpu_hours", "idle_gpu_hours", "busy", "energy_joules"}}
	for _, g := range groups {
		rows = append(rows, []string{
			g.Name, number(&g.GPUHours), number(&g.MeasuredHours), number(g.IdleHours), number(g.Busy), number(g.Joules),
		})
	}
	return csvText(rows)
}

func number[T int | float64](known *T) string {
	if known == nil {
		return ""
	}
	return strconv.FormatFloat(float64(*known), 'f', -1, 64)
}

func csvText(rows [][]string) string {
	for _, row := range rows {
		for i, cell := range row {
			row[i] = wording.Printable(cell)
			if start := strings.TrimSpace(row[i]); start != "" && strings.ContainsRune("=+-@", rune(start[0])) {
				row[i] = "'" + row[i] // A spreadsheet would run it as a formula.
			}
		}
	}
	var b strings.Builder
	_ = csv.NewWriter(&b).WriteAll(rows) // A builder does not fail.
	return b.String()
}
