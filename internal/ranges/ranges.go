// Package ranges reads and writes lists of small numbers such as "0-31,64-95".
package ranges

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Max is the highest number in a list. Linux allows 8192 CPUs.
const Max = 65535

// Parse returns the numbers of a list, sorted and without repeats.
func Parse(list string) ([]int, error) {
	if list == "" {
		return nil, nil
	}
	var numbers []int
	for part := range strings.SplitSeq(list, ",") {
		first, last, err := parseSpan(part)
		if err != nil {
			return nil, err
		}
		if len(numbers)+last-first > Max {
			return nil, fmt.Errorf("the list has more than %d numbers", Max+1)
		}
		numbers = slices.Grow(numbers, last-first+1)
		for n := first; n <= last; n++ {
			numbers = append(numbers, n)
		}
	}
	slices.Sort(numbers)
	return slices.Compact(numbers), nil
}

func parseSpan(part string) (first, last int, err error) {
	fromText, toText, isSpan := strings.Cut(part, "-")
	if !isSpan {
		toText = fromText
	}
	from, err1 := strconv.ParseUint(fromText, 10, 16)
	to, err2 := strconv.ParseUint(toText, 10, 16)
	if err1 != nil || err2 != nil || to < from {
		return 0, 0, fmt.Errorf("%.40q is not a number or a rising range within 0-%d", part, Max)
	}
	return int(from), int(to), nil
}

// Bounds returns a list's lowest and highest number, without the cost of expanding its ranges. It is false for an empty or a bad list.
func Bounds(list string) (lowest, highest int, isValid bool) {
	lowest = Max
	for part := range strings.SplitSeq(list, ",") {
		first, last, err := parseSpan(part)
		if err != nil {
			return 0, 0, false
		}
		lowest, highest = min(lowest, first), max(highest, last)
	}
	return lowest, highest, true
}

// Format writes sorted numbers as a list.
func Format(numbers []int) string {
	var parts []string
	for i := 0; i < len(numbers); i++ {
		first := numbers[i]
		for i+1 < len(numbers) && numbers[i+1] == numbers[i]+1 {
			i++
		}
		parts = append(parts, Span(first, numbers[i]))
	}
	return strings.Join(parts, ",")
}

// Span writes first to last, both included.
func Span(first, last int) string {
	if first == last {
		return strconv.Itoa(first)
	}
	return strconv.Itoa(first) + "-" + strconv.Itoa(last)
}

// Highest returns the highest number in a list, without the cost of expanding its ranges.
func Highest(list string) int {
	highest := 0
	for digits := range strings.FieldsFuncSeq(list, func(r rune) bool { return r < '0' || r > '9' }) {
		n, _ := strconv.Atoi(digits) // Too long a number counts as the largest.
		highest = max(highest, n)
	}
	return highest
}

// Common returns the numbers of a list that are also in a sorted one.
func Common(list, sorted []int) []int {
	return slices.DeleteFunc(slices.Clone(list), func(n int) bool {
		_, found := slices.BinarySearch(sorted, n)
		return !found
	})
}
