package codes

import (
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func matches(t *testing.T, path, pattern string) [][]string {
	t.Helper()
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return regexp.MustCompile(pattern).FindAllStringSubmatch(string(content), -1)
}

func TestEveryConstantHasARow(t *testing.T) {
	var constants []string
	for _, m := range matches(t, "codes.go", `= "(.*)"`) {
		constants = append(constants, m[1])
	}
	slices.Sort(constants)
	if diff := cmp.Diff(constants, slices.Sorted(maps.Keys(Table))); diff != "" {
		t.Errorf("-constants +rows:\n%s", diff)
	}
}

// A row of the manual starts with some codes, and may end with whether they drain.
func TestTheManualListsTheTable(t *testing.T) {
	drains := map[Class]string{Failure: "if expected", Fault: "yes", Optional: "if set"}
	want, got := map[string]string{}, map[string]string{}
	for code, facts := range Table {
		want[code] = drains[facts.Class]
	}
	for _, row := range matches(t, "../../docs/findings.md", "(?m)^\\| (`.*?) \\| .*? \\|(?: (.*?) ?\\|)?$") {
		for code := range strings.SplitSeq(row[1], ", ") {
			got[strings.Trim(code, "`")] = strings.TrimPrefix(row[2], "no")
		}
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("-table +docs/findings.md:\n%s", diff)
	}
}
