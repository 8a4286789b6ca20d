package report

import (
	"cmp"
	"encoding/csv"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gresgen/gresgen/internal/job/usage"
	"github.com/gresgen/gresgen/internal/wording"
)

// sheet writes rows whose last column says why the answer is partial, if it is.
type sheet struct {
	out     *csv.Writer
	partial string
}

func newSheet(w io.Writer, e Envelope, columns ...string) sheet {
	s := sheet{csv.NewWriter(w), strings.Join(e.Partial, " ")}
	_ = s.out.Write(append(columns, "partial")) // close returns the error.
	return s
}

func (s sheet) write(cells ...string) {
	row := append(slices.Clip(cells), s.partial)
	for i, cell := range row {
		row[i] = wording.Printable(cell)
		if start := strings.TrimSpace(row[i]); start != "" && strings.ContainsRune("=+-@", rune(start[0])) {
			row[i] = "'" + row[i] // A spreadsheet would run it as a formula.
		}
	}
	_ = s.out.Write(row)
}

func (s sheet) close() error {
	s.out.Flush()
	return s.out.Error()
}

// WriteCSV writes a row for each GPU of each job. What is unknown is empty.
func WriteCSV(w io.Writer, e Envelope, jobs []usage.Job) error {
	s := newSheet(w, e, strings.Fields("id alias user account name state start end node pci device type "+
		"seconds measured_seconds busy memory_peak_bytes memory_bytes energy_joules covers cluster partition result index "+
		"memory_bandwidth tensor power_limited heat_limited spinning celsius "+
		"suspended_seconds idle_for_seconds spinning_for_seconds timeline")...)
	for _, j := range jobs {
		for _, g := range j.GPUs {
			var caveats, timeline []string
			for _, c := range g.Caveats {
				caveats = append(caveats, string(c))
			}
			for _, part := range g.Timeline {
				timeline = append(timeline, cmp.Or(cell(part), "?"))
			}
			s.write(j.ID, j.Alias, j.User, j.Account, j.Name, string(j.State), j.Start.Format(time.RFC3339), j.End.Format(time.RFC3339),
				g.Node, g.PCI, g.Device, g.Type, cell(&g.Seconds), cell(&g.MeasuredSeconds),
				cell(g.Busy), cell(g.MemoryPeak), cell(g.MemoryBytes), cell(g.Joules), strings.Join(caveats, " "),
				j.Cluster, j.Partition, j.Result, cell(g.Index),
				cell(g.MemoryBandwidth), cell(g.Tensor), cell(g.PowerLimited), cell(g.HeatLimited), cell(g.Spinning), cell(g.Celsius),
				cell(&j.SuspendedSeconds), cell(&j.IdleFor), cell(&j.SpinningFor), strings.Join(timeline, " "))
		}
	}
	return s.close()
}

// WriteGroupsCSV writes a row for each group, and none for the total.
func WriteGroupsCSV(w io.Writer, e Envelope, groups []usage.Group) error {
	s := newSheet(w, e, append(strings.Split(e.By, ","),
		"gpu_hours", "measured_gpu_hours", "idle_gpu_hours", "busy", "energy_joules", "energy_kwh", "jobs")...)
	for _, g := range groups {
		kwh := ""
		if g.Joules != nil {
			kwh = strconv.FormatFloat(*g.Joules/3.6e6, 'f', 6, 64)
		}
		s.write(append(slices.Clip(g.Keys),
			cell(&g.GPUHours), cell(&g.MeasuredHours), cell(g.IdleHours), cell(g.Busy), cell(g.Joules), kwh, strconv.Itoa(g.Jobs))...)
	}
	return s.close()
}

func cell[T int | float64](known *T) string {
	if known == nil {
		return ""
	}
	return strconv.FormatFloat(float64(*known), 'f', -1, 64)
}
