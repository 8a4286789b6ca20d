package usage

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// IDs are jobs, as Slurm's commands take them: 7, 7_2, 7_[1-3,9], 7+1 or 7.batch, with commas between them.
// The plain id of an array or a heterogeneous job names all of its parts, and a step names its job.
type IDs struct {
	all    []*selector
	byBase map[int][]*selector
	// bases is sorted.
	bases []int
}

type selector struct {
	text string
	// separator is _ for tasks and + for parts. Without one, there are no parts either.
	separator string
	parts     []partRange
	isFound   bool
}

type partRange struct{ first, last, step int }

// BaseID returns the number that an id or an alias starts with.
func BaseID(id string) (number int, known bool) {
	if end := strings.IndexAny(id, "_+"); end >= 0 {
		id = id[:end]
	}
	number, err := strconv.Atoi(id)
	return number, err == nil
}

// ParseIDs reads a command's arguments.
func ParseIDs(args ...string) (*IDs, error) {
	const parts = `\d{1,10}(?:-\d{1,10}(?::[1-9]\d{0,9})?)?`
	const bracketed = `\[` + parts + `(?:,` + parts + `)*(?:%\d+)?\]`
	item := regexp.MustCompile(`^((\d{1,10})(?:_\*|([_+])(` + parts + `|` + bracketed + `))?)(?:\.[\w+]+)?(?:,|$)`)
	ids := &IDs{byBase: map[int][]*selector{}}
	for _, arg := range args {
		for rest := arg; ; {
			match := item.FindStringSubmatch(rest)
			if match == nil {
				return nil, fmt.Errorf("%.40q is no job id, such as 7, 7_2, 7_[1-3] or 7+1", arg)
			}
			base, _ := strconv.Atoi(match[2]) // The pattern has checked the numbers.
			s := &selector{text: match[1], separator: match[3], parts: parseParts(match[4])}
			ids.all, ids.byBase[base] = append(ids.all, s), append(ids.byBase[base], s)
			rest = rest[len(match[0]):]
			if rest == "" {
				break
			}
		}
	}
	ids.bases = slices.Sorted(maps.Keys(ids.byBase))
	return ids, nil
}

func parseParts(text string) (parts []partRange) {
	text, _, _ = strings.Cut(strings.Trim(text, "[]"), "%")
	for item := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ',' }) {
		p := partRange{step: 1}
		if count, _ := fmt.Sscanf(item, "%d-%d:%d", &p.first, &p.last, &p.step); count == 1 {
			p.last = p.first
		}
		parts = append(parts, p)
	}
	return parts
}

// Match reports whether a job is named.
func (ids *IDs) Match(id, alias string) bool { return len(ids.naming(id, alias)) > 0 }

func (ids *IDs) naming(id, alias string) (found []*selector) {
	number, _ := BaseID(id) // No id is 0.
	for _, s := range ids.byBase[number] {
		if s.separator == "" {
			found = append(found, s)
		}
	}
	end := strings.IndexAny(alias, "_+")
	if end < 0 {
		return found
	}
	base, _ := BaseID(alias)
	part, _ := strconv.Atoi(alias[end+1:])
	hasPart := func(p partRange) bool { return p.first <= part && part <= p.last && (part-p.first)%p.step == 0 }
	for _, s := range ids.byBase[base] {
		if s.separator == "" || s.separator == alias[end:end+1] && slices.ContainsFunc(s.parts, hasPart) {
			found = append(found, s)
		}
	}
	return found
}

// AnyWithin reports whether the number of one of the ids lies between two others.
func (ids *IDs) AnyWithin(low, high int) bool {
	i, _ := slices.BinarySearch(ids.bases, low)
	return i < len(ids.bases) && ids.bases[i] <= high
}

// Found notes that a job has a record.
func (ids *IDs) Found(id, alias string) {
	for _, s := range ids.naming(id, alias) {
		s.isFound = true
	}
}

// Missing returns the ids for which no job was found.
func (ids *IDs) Missing() (missing []string) {
	for _, s := range ids.all {
		if !s.isFound {
			missing = append(missing, s.text)
		}
	}
	return missing
}
