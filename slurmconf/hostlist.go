package slurmconf

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/gresgen/gresgen/internal/slurm/conftext"
)

const (
	maxDigits   = 18
	maxBrackets = 8
	// maxExpansion bounds what is spelt out; matching has no such limit.
	maxExpansion = 1 << 20
	// maxCount caps the size of a list, so that sums and products cannot overflow.
	maxCount = 1 << 40
)

// ErrLimit marks input that is refused for its size or nesting.
var ErrLimit = conftext.ErrLimit

// HostList is a list such as "c[01-16,20],r[1-2]n[1-4]". Slurm writes lists of files the same way.
type HostList struct{ patterns []pattern }

// pattern is one comma-separated item: text and brackets in turn, then more text.
type pattern struct {
	groups []group
	suffix string
}

type group struct {
	prefix string
	spans  []span
}

type span struct {
	first, last int
	width       int
}

func (s span) format(n int) string { return fmt.Sprintf("%0*d", s.width, n) }

// ParseHostList parses a list without expanding it.
func ParseHostList(list string) (HostList, error) {
	var h HostList
	var p pattern
	for rest := list + ","; rest != ""; {
		i := strings.IndexAny(rest, "[], \t")
		if i < 0 || rest[i] == ']' {
			return HostList{}, fmt.Errorf("%.60q has a ] without a [", list)
		}
		literal, mark := rest[:i], rest[i]
		rest = rest[i+1:]
		if mark != '[' {
			p.suffix = literal
			if literal != "" || p.groups != nil {
				h.patterns = append(h.patterns, p)
			}
			p = pattern{}
			continue
		}
		inside, after, closed := strings.Cut(rest, "]")
		if !closed {
			return HostList{}, fmt.Errorf("%.60q has a [ without a ]", list)
		}
		spans, err := parseSpans(inside)
		if err != nil {
			return HostList{}, fmt.Errorf("%.60q: %w", list, err)
		}
		p.groups, rest = append(p.groups, group{literal, spans}), after
		if len(p.groups) > maxBrackets {
			return HostList{}, fmt.Errorf("%.60q is %w of %d brackets in a name", list, ErrLimit, maxBrackets)
		}
	}
	return h, nil
}

func parseSpans(inside string) ([]span, error) {
	var spans []span
	for item := range strings.SplitSeq(inside, ",") {
		from, to, isRange := strings.Cut(item, "-")
		if !isRange {
			to = from
		}
		first, ok1 := parseDigits(from)
		last, ok2 := parseDigits(to)
		if !ok1 || !ok2 || last < first {
			return nil, fmt.Errorf("%.40q is not a number or a rising range", item)
		}
		spans = append(spans, span{first, last, len(from)})
	}
	return spans, nil
}

func parseDigits(s string) (int, bool) {
	n, err := strconv.ParseUint(s, 10, 63)
	return int(n), err == nil && len(s) <= maxDigits
}

// Contains reports whether name is in the list.
func (h HostList) Contains(name string) bool { return h.index(name) >= 0 }

// index is the place of name in the expanded list, or -1. It is exact below maxCount.
func (h HostList) index(name string) int {
	before := 0
	for _, p := range h.patterns {
		if i := p.index(name); i >= 0 {
			return min(before+i, maxCount)
		}
		before = min(before+p.count(), maxCount)
	}
	return -1
}

func (p pattern) index(name string) int {
	if len(p.groups) == 0 {
		if name == p.suffix {
			return 0
		}
		return -1
	}
	rest, ok := strings.CutPrefix(name, p.groups[0].prefix)
	tail := pattern{p.groups[1:], p.suffix}
	// More digits may follow the bracket, so try each length.
	for size := 1; ok && size <= len(rest); size++ {
		n, isNumber := parseDigits(rest[:size])
		if !isNumber {
			break
		}
		if place := p.groups[0].place(n, rest[:size]); place >= 0 {
			if i := tail.index(rest[size:]); i >= 0 {
				return times(place, tail.count()) + i
			}
		}
	}
	return -1
}

func (g group) place(n int, digits string) int {
	before := 0
	for _, s := range g.spans {
		if s.first <= n && n <= s.last && s.format(n) == digits {
			return min(before+n-s.first, maxCount)
		}
		before = min(before+s.last-s.first+1, maxCount)
	}
	return -1
}

func times(a, b int) int {
	if b > 0 && a > maxCount/b {
		return maxCount
	}
	return a * b
}

func (p pattern) count() int {
	count := 1
	for _, g := range p.groups {
		size := 0
		for _, s := range g.spans {
			size = min(size+s.last-s.first+1, maxCount)
		}
		count = times(count, size)
	}
	return count
}

func (h HostList) count() int {
	count := 0
	for _, p := range h.patterns {
		count = min(count+p.count(), maxCount)
	}
	return count
}

// at is the name at index i, or "".
func (h HostList) at(i int) string {
	for _, p := range h.patterns {
		if i < p.count() {
			return p.at(i)
		}
		i -= p.count()
	}
	return ""
}

func (p pattern) at(i int) string {
	if len(p.groups) == 0 {
		return p.suffix
	}
	tail := pattern{p.groups[1:], p.suffix}
	place := i / tail.count()
	for _, s := range p.groups[0].spans {
		if place <= s.last-s.first {
			return p.groups[0].prefix + s.format(s.first+place) + tail.at(i%tail.count())
		}
		place -= s.last - s.first + 1
	}
	return ""
}

// Expand spells the list out. It refuses more than 1,048,576 names or 64 MiB with [ErrLimit].
func (h HostList) Expand() ([]string, error) {
	if h.count() > maxExpansion {
		return nil, fmt.Errorf("the list is %w of %d names", ErrLimit, maxExpansion)
	}
	var all []string
	size := 0
	for _, p := range h.patterns {
		size += p.count() * len(p.at(p.count()-1))
		if size > 64<<20 {
			return nil, fmt.Errorf("the list is %w of 64 MiB", ErrLimit)
		}
		all = p.expand("", all)
	}
	return all, nil
}

func (p pattern) expand(stem string, names []string) []string {
	if len(p.groups) == 0 {
		return append(names, stem+p.suffix)
	}
	for _, s := range p.groups[0].spans {
		for n := s.first; n <= s.last; n++ {
			names = pattern{p.groups[1:], p.suffix}.expand(stem+p.groups[0].prefix+s.format(n), names)
		}
	}
	return names
}
