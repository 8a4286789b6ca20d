package main

import (
	"fmt"
	"regexp"
	"strconv"
)

var idPattern = regexp.MustCompile(`(?i)([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})|((?:unique_id|hive_id)"?:? +"?)([1-9][0-9]*)`)

// withoutIDs replaces each UUID, unique id and hive id by a small number. Equal ids stay equal, so the snapshot still tells the same.
func withoutIDs(snapshot string) string {
	numbers := map[string]int{}
	return idPattern.ReplaceAllStringFunc(snapshot, func(text string) string {
		m := idPattern.FindStringSubmatch(text)
		id := m[1] + m[3]
		if numbers[id] == 0 {
			numbers[id] = len(numbers) + 1
		}
		if m[1] != "" {
			return fmt.Sprintf("%08x-0000-0000-0000-000000000000", numbers[id])
		}
		return m[2] + strconv.Itoa(numbers[id])
	})
}
