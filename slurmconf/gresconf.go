package slurmconf

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/fileio"
	"github.com/gresgen/gresgen/internal/slurm/conftext"
)

// maxDeviceFiles bounds the files of one node; Slurm takes 1024 for each GRES.
const maxDeviceFiles = 1 << 16

var (
	gresKeys = []string{
		"autodetect", "count", "cpus", "cores", "file", "files", "flags", "link", "links", "multiplefiles", "name", "type",
	}
	autoDetectModes = []string{"off", "full", "nvml", "rsmi", "oneapi", "nrt", "nvidia"}
)

// Record is one line of gres.conf that describes resources.
type Record struct {
	gres.Position
	Name, Type string
	// Files has a GPU for each file, unless Multiple makes them one GPU together.
	Files    []string
	Multiple bool
	// The other values are as written, or "".
	Count, Cores, Links, Flags string
}

// GresConf is a gres.conf as one node reads it.
type GresConf struct {
	// Records are in Slurm's order: lines without NodeName first.
	Records  []Record
	Problems []gres.Finding

	files         []string
	global, local setting // AutoDetect
	// named is how many of Records, at their end, have a NodeName.
	named int
	// fileOrder holds, for each of Records, its place among the lines. Flags are inherited in that order.
	fileOrder []int
}

// ReadGresConf reads the lines of a gres.conf that apply to a node.
// substitutes maps paths to text that is used in place of those files; it may be nil.
func ReadGresConf(path, node string, substitutes map[string]string) (*GresConf, error) {
	s := source{conftext.Source{Substitutes: substitutes}}
	if err := s.Read(path); err != nil {
		return nil, err
	}
	return s.gresConf(node)
}

func (s *source) gresConf(node string) (*GresConf, error) {
	c := &GresConf{files: s.Files}
	var named []Record
	var namedOrder []int
	room := maxDeviceFiles
	for place, l := range s.Lines {
		applies, err := c.applies(s, l, node)
		if err != nil {
			return nil, err
		}
		if !applies {
			continue
		}
		r, ok, err := readRecord(s, l, room)
		room -= len(r.Files)
		switch {
		case err != nil:
			return nil, err
		case ok && l.Key() == "nodename":
			named, namedOrder = append(named, r), append(namedOrder, place)
		case ok:
			c.Records, c.fileOrder = append(c.Records, r), append(c.fileOrder, place)
		}
	}
	c.Records, c.fileOrder, c.Problems = append(c.Records, named...), append(c.fileOrder, namedOrder...), s.Problems
	c.named = len(named)
	return c, nil
}

// applies checks a line's form, notes its AutoDetect, and reports whether it holds a record for the node.
func (c *GresConf) applies(s *source, l line, node string) (bool, error) {
	if !s.wellFormed(l) {
		return false, nil
	}
	for i, p := range l.Pairs {
		known := slices.Contains(gresKeys, p.Key)
		if i == 0 {
			known = p.Key == "name" || p.Key == "nodename" || p.Key == "autodetect"
		}
		if !known {
			s.Report(gres.SlurmdDies, l.Position, codes.Syntax,
				fmt.Sprintf("Slurm does not accept the key %q at this place in a line", asWritten(l, p.Key)),
				"start the line with NodeName= or Name=, then use Type, File, MultipleFiles, Cores, Links, Flags or Count")
			return false, nil
		}
	}
	if l.Key() == "nodename" {
		if names, ok, err := s.hostList(l, "nodename"); !ok || !names.Contains(node) {
			return false, err
		}
	}
	mode := strings.ToLower(l.Get("autodetect"))
	switch {
	case mode == "" && l.Get("name") == "":
		s.Report(noEffect, l.Position, codes.Syntax, "the line has no Name=, so Slurm ignores it", "add Name=gpu")
	case mode == "":
	case !slices.Contains(autoDetectModes, mode):
		s.Report(noEffect, l.Position, codes.AutoDetect,
			fmt.Sprintf("Slurm does not know AutoDetect=%.40s, and detects nothing", l.Get("autodetect")),
			"replace the line with: Include "+FragmentPath)
	case l.Key() == "autodetect":
		c.global = setting{l.Position, mode}
	case l.Key() == "name":
		s.Report(noEffect, l.Position, codes.AutoDetect, "AutoDetect within a line needs NodeName, so Slurm ignores it",
			"write NodeName="+node+" AutoDetect="+mode)
	case c.local.value != "" && c.local.value != mode:
		s.Report(gres.SlurmdDies, l.Position, codes.AutoDetect,
			fmt.Sprintf("AutoDetect=%s contradicts AutoDetect=%s at %s", mode, c.local.value, c.local.pos), "remove one of the two")
		if mode != "off" {
			c.local = setting{l.Position, mode}
		}
	default:
		c.local = setting{l.Position, mode}
	}
	return l.Get("name") != "", nil
}

func readRecord(s *source, l line, room int) (r Record, ok bool, err error) {
	r = Record{Position: l.Position, Name: strings.ToLower(l.Get("name")), Type: l.Get("type"), Count: l.Get("count"),
		Cores: l.Get("cores", "cpus"), Links: l.Get("link", "links"), Flags: l.Get("flags")}
	s.checkCase(l.Position, "Name=", l.Get("name"))
	key := "file"
	switch {
	case l.Get("multiplefiles") != "" && l.Get("file", "files") != "":
		s.Report(gres.SlurmdDies, l.Position, codes.Syntax, "a line cannot have both File and MultipleFiles", "keep one of the two")
		return r, false, nil
	case l.Get("multiplefiles") != "":
		key, r.Multiple = "multiplefiles", true
	case l.Get("files") != "":
		key = "files"
	}
	files, ok, err := s.hostList(l, key)
	if !ok {
		return r, false, err
	}
	if files.count() > room {
		return r, false, fmt.Errorf("%s: the range of files is %w of %d for a node", l.Position, ErrLimit, maxDeviceFiles)
	}
	r.Files, err = files.Expand()
	if err != nil {
		return r, false, fmt.Errorf("%s: %w", l.Position, err)
	}
	return r, true, nil
}

// AutoDetect returns the detection that Slurm runs on the node, or "", and whether a NodeName line asks for it.
func (c *GresConf) AutoDetect() (mode string, nodeLevel bool) {
	mode = cmp.Or(c.local.value, c.global.value)
	if mode == "off" {
		return "", false
	}
	return mode, c.local.value != ""
}

// Includes reports whether the file includes path, directly or not, even if that is missing.
func (c *GresConf) Includes(path string) bool {
	return slices.ContainsFunc(c.files, func(file string) bool { return fileio.Same(file, path) })
}

// GPUs returns a record for each GPU, in the order in which Slurm numbers them. d may be nil.
func (c *GresConf) GPUs(d *gres.Declared) []Record {
	gpus := slices.Grow([]Record(nil), len(c.Records))
	for _, r := range c.Records {
		if r.Name == "gpu" {
			gpus = append(gpus, r.singles()...)
		}
	}
	if d != nil {
		slices.SortStableFunc(gpus, func(a, b Record) int { return d.CompareTypes(a.Type, b.Type) })
	}
	return gpus
}

// singles returns a record for each device of r.
func (r Record) singles() []Record {
	if r.Multiple && len(r.Files) > 0 {
		return []Record{r}
	}
	singles := make([]Record, len(r.Files))
	for i := range r.Files {
		singles[i] = r
		singles[i].Files = r.Files[i : i+1 : i+1]
	}
	return singles
}

// Names reports whether the record's files are those of g.
// A MIG instance may go without its compute instance's file, which jobs can open when it is not listed.
func (r Record) Names(g gres.GPU) bool {
	needed := g.Files
	if g.MIG != nil && len(needed) == 3 && len(r.Files) == 2 {
		needed = needed[:2]
	}
	return len(needed) > 0 && !slices.ContainsFunc(needed, func(file string) bool { return !slices.Contains(r.Files, file) })
}

// inFileOrder returns the records in the order in which slurmd parses them.
func (c *GresConf) inFileOrder() []Record {
	if len(c.fileOrder) != len(c.Records) { // The caller has made or changed the list.
		return c.Records
	}
	indexes := make([]int, len(c.Records))
	for i := range indexes {
		indexes[i] = i
	}
	slices.SortFunc(indexes, func(a, b int) int { return cmp.Compare(c.fileOrder[a], c.fileOrder[b]) })
	records := make([]Record, len(indexes))
	for i, index := range indexes {
		records[i] = c.Records[index]
	}
	return records
}

// path is that of the main file, or "" for a GresConf that was not read from one.
func (c *GresConf) path() string {
	if len(c.files) == 0 {
		return ""
	}
	return c.files[0]
}
