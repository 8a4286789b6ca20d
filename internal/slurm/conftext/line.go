// Package conftext is the syntax of Slurm's files: lines, includes, and what a node inherits from NodeName=DEFAULT.
package conftext

import (
	"slices"
	"strings"

	"github.com/gresgen/gresgen/gres"
)

// Spaces separate a line's pairs.
const Spaces = " \t\v\f"

// Line is one logical line, which backslashes may have joined from several physical ones.
type Line struct {
	gres.Position
	// Text has no comments, and its backslashes are resolved.
	Text  string
	Pairs []Pair
	// Junk is what follows the last well-formed pair.
	Junk string
}

// Parse reads the text of a logical line.
func Parse(at gres.Position, text string) Line {
	l := Line{Position: at, Text: text}
	l.Pairs, l.Junk = pairsOf(text)
	return l
}

// Key returns the first key, which tells what the line is about.
func (l Line) Key() string {
	if len(l.Pairs) == 0 {
		return ""
	}
	return l.Pairs[0].Key
}

// Find returns the pair for a key, which may have several names, in any letter case. If the line repeats a name, the last one counts.
func (l Line) Find(names ...string) (Pair, bool) {
	for _, name := range names {
		for _, p := range slices.Backward(l.Pairs) {
			if strings.EqualFold(p.Key, name) {
				return p, true
			}
		}
	}
	return Pair{}, false
}

// Get returns the value that Find finds, or "".
func (l Line) Get(names ...string) string {
	p, _ := l.Find(names...)
	return p.Value
}

// Strip removes a physical line's comment and resolves its backslashes.
// If places is not nil, it gets the offset of each byte that is kept.
func Strip(physical string, places *[]int) (body string, continued bool) {
	physical = strings.TrimRight(physical, "\r\n")
	if places == nil && !strings.Contains(physical, `\`) {
		body, _, _ = strings.Cut(physical, "#")
		return body, false
	}
	var b strings.Builder
	for i := 0; i < len(physical) && physical[i] != '#'; i++ {
		if physical[i] == '\\' {
			if rest := strings.TrimLeft(physical[i+1:], Spaces); rest == "" || rest[0] == '#' && physical[i+1] != '#' {
				return b.String(), true
			}
			i++
		}
		b.WriteByte(physical[i])
		if places != nil {
			*places = append(*places, i)
		}
	}
	return b.String(), false
}

// Pair is one Key=value.
type Pair struct {
	// Key is in lower case.
	Key, Value string
	// Start is the offset of the key, and ValueStart that of the value, inside any quotes.
	Start, ValueStart int
}

// pairsOf reads Key=value and Key = "some value" until the text ends or stops making sense.
func pairsOf(text string) (pairs []Pair, junk string) {
	pairs = make([]Pair, 0, min(strings.Count(text, "="), 16))
	for body := strings.TrimLeft(text, Spaces); body != ""; {
		key, rest, found := strings.Cut(body, "=")
		key = strings.TrimRight(key, Spaces+"+-*/") // as in Key+=value
		rest = strings.TrimLeft(rest, Spaces)
		if !found || !gres.IsWord(key) || rest == "" {
			return pairs, body
		}
		p := Pair{Key: strings.ToLower(key), Start: len(text) - len(body), ValueStart: len(text) - len(rest)}
		if inner, after, closed := strings.Cut(rest[1:], `"`); rest[0] == '"' && closed {
			p.Value, rest = inner, after
			p.ValueStart++
		} else {
			end := strings.IndexAny(rest, Spaces)
			if end < 0 {
				end = len(rest)
			}
			p.Value, rest = rest[:end], rest[end:]
		}
		pairs, body = append(pairs, p), strings.TrimLeft(rest, Spaces)
	}
	return pairs, ""
}
