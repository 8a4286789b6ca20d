// Package wording formats counts and lists for messages, and makes untrusted text safe to print.
package wording

import (
	"fmt"
	"strings"
	"time"
	"unicode"
)

// Printable replaces control characters, so that s stays one line of plain
// text in a terminal, a log, a comment or a drain reason.
func Printable(s string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case unicode.IsSpace(r):
			return ' '
		case !unicode.IsPrint(r):
			return '?'
		}
		return r
	}, s)
}

// Count returns "1 GPU" or "2 GPUs".
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// List joins the first few items and counts the rest.
func List(items []string) string {
	const shown = 8
	if len(items) <= shown {
		return strings.Join(items, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(items[:shown], ", "), len(items)-shown)
}

// GiB rounds to whole GiB, since drivers keep a few MiB for themselves.
func GiB(mib int) int { return (mib + 512) / 1024 }

// Tally returns "2 × mi300x, 8 × mi300x_cpx", in the order of first appearance.
func Tally(items []string) string {
	var parts []string
	counts := map[string]int{}
	for _, item := range items {
		counts[item]++
		if counts[item] == 1 {
			parts = append(parts, item)
		}
	}
	for i, item := range parts {
		parts[i] = fmt.Sprintf("%d × %s", counts[item], item)
	}
	return strings.Join(parts, ", ")
}

// Time writes a time to the minute.
func Time(t time.Time) string { return t.UTC().Format("2006-01-02 15:04 UTC") }
