package wording

import "slices"

// Nearest returns the candidate that the fewest edits turn word into.
func Nearest(word string, candidates []string) string {
	return slices.MinFunc(candidates, func(a, b string) int { return Edits(word, a) - Edits(word, b) })
}

// Edits counts the letters to add, drop or change to turn one word into another. It looks at the first 40.
func Edits(word, to string) int {
	word = word[:min(len(word), 40)]
	row := make([]int, len(to)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(word) {
		diagonal := row[0]
		row[0]++
		for j := range len(to) {
			if word[i] != to[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(to)]
}
