package archive

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"strconv"
	"strings"
	"time"

	"github.com/gresgen/gresgen/internal/job/usage"
	"github.com/gresgen/gresgen/internal/wording"
)

// A record is a line of four parts, with tabs between them: its format, a checksum of the rest, a summary, and the record as JSON.
// The summary is all that a sum over many jobs needs, and is ten times quicker to read than the JSON.
const (
	format, version = "gresgen-usage-record", 2
	linePrefix      = format + " 2\t"
	// maxLineBytes bounds a record. One with 64 partitions takes 50 KiB.
	maxLineBytes = 1 << 20
)

// Encode returns a record's line.
func Encode(r usage.Record) []byte {
	s := r.Summary()
	fields := []string{s.Cluster, s.Node, s.ID, s.Alias, strconv.Itoa(s.UID), s.User, s.Account, s.Partition,
		milliseconds(s.Opened), milliseconds(s.SlurmStart), milliseconds(s.Start), milliseconds(s.End)}
	for _, t := range s.Types {
		fields = append(fields, t.Type, decimal(&t.GPUSeconds), decimal(&t.MeasuredSeconds), decimal(t.Busy), decimal(t.Joules))
	}
	for i, field := range fields {
		fields[i] = wording.Printable(field)
	}
	whole, _ := json.Marshal(r) // All of its numbers are finite.
	body := fmt.Appendf(nil, "%s\t%s", strings.Join(fields, "\t"), whole)
	return fmt.Appendf(nil, "%s%08x\t%s\n", linePrefix, crc32.ChecksumIEEE(body), body)
}

func milliseconds(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return strconv.FormatInt(t.UnixMilli(), 10)
}

func decimal(known *float64) string {
	if known == nil {
		return ""
	}
	return strconv.FormatFloat(*known, 'g', -1, 64)
}

// entry is a line whose summary has been read. whole is valid only until the next line is.
type entry struct {
	usage.Summary
	whole []byte
}

var errDamaged = errors.New("a damaged record is left out")

func parseLine(line []byte) (entry, error) {
	const fixedFields, fieldsPerType = 12, 5
	rest, isOurs := bytes.CutPrefix(line, []byte(linePrefix))
	if !isOurs {
		var later int
		if _, err := fmt.Sscanf(string(line[:min(len(line), 64)]), format+" %d\t", &later); err == nil && later > version {
			return entry{}, fmt.Errorf("a record of version %d needs a later gresgen", later)
		}
		return entry{}, errDamaged
	}
	sumText, body, _ := bytes.Cut(rest, []byte("\t"))
	end := bytes.LastIndexByte(body, '\t')
	if sum, err := strconv.ParseUint(string(sumText), 16, 32); err != nil || uint32(sum) != crc32.ChecksumIEEE(body) || end < 0 {
		return entry{}, errDamaged
	}
	f := strings.Split(string(body[:end]), "\t")
	if len(f) < fixedFields || (len(f)-fixedFields)%fieldsPerType != 0 {
		return entry{}, errDamaged
	}
	e := entry{whole: body[end+1:], Summary: usage.Summary{
		Cluster: f[0], Node: f[1], ID: f[2], Alias: f[3], User: f[5], Account: f[6], Partition: f[7],
		Opened: parseTime(f[8]), SlurmStart: parseTime(f[9]), Start: parseTime(f[10]), End: parseTime(f[11]),
	}}
	e.UID, _ = strconv.Atoi(f[4]) // The checksum vouches for the numbers.
	for t := f[fixedFields:]; len(t) > 0; t = t[fieldsPerType:] {
		total := usage.Total{Busy: parseDecimal(t[3]), Joules: parseDecimal(t[4])}
		total.GPUSeconds, _ = strconv.ParseFloat(t[1], 64)
		total.MeasuredSeconds, _ = strconv.ParseFloat(t[2], 64)
		e.Types = append(e.Types, usage.TypeTotal{Type: t[0], Total: total})
	}
	return e, nil
}

func parseTime(text string) time.Time {
	if text == "" {
		return time.Time{}
	}
	count, _ := strconv.ParseInt(text, 10, 64)
	return time.UnixMilli(count).UTC()
}

func parseDecimal(text string) *float64 {
	if text == "" {
		return nil
	}
	value, _ := strconv.ParseFloat(text, 64)
	return &value
}

func (e entry) record() (r usage.Record, err error) {
	if json.Unmarshal(e.whole, &r) != nil {
		return r, errDamaged
	}
	r.User = e.User // The summary of a file of 0.3 may have corrected it.
	return r, nil
}

// Decode reads a line of Encode's.
func Decode(line []byte) (usage.Record, error) {
	e, err := parseLine(bytes.TrimSpace(line))
	if err != nil {
		return usage.Record{}, err
	}
	return e.record()
}
