package answers

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestSplit(t *testing.T) {
	const node, health = `{"format":"gresgen-node","name":"}{"}`, `{"format":"gresgen-health"}`
	whole := func(label string, kind Kind, text string) string { return fmt.Sprint(label, "|", kind, "|", text) }
	for name, c := range map[string]struct {
		input string
		want  []string
	}{
		"braces in a string": {node, []string{whole("", Node, node)}},
		"pdsh's labels":      {"c1: " + node + "\nc2: " + health + "\n", []string{whole("c1", Node, node), whole("c2", Health, health)}},
		"CRLF and a BOM":     {"\ufeffc1: " + node + "\r\n", []string{whole("c1", Node, node)}},
		"a banner in braces": {"c1: {welcome}\nc1: " + node + "\n", []string{"skipped from c1", whole("c1", Node, node)}},
		"a record cut off":   {"c1: " + node[:30] + "\nc2: " + node + "\n", []string{"c1 is cut off", whole("c2", Node, node)}},
	} {
		var got []string
		err := Split("input", strings.NewReader(c.input), Sink{
			Record: func(r Record) {
				if r.Defect != "" {
					got = append(got, r.Label+" "+string(r.Defect))
				} else {
					got = append(got, whole(r.Label, r.Kind, strings.TrimSpace(string(r.Data))))
				}
			},
			Skipped: func(s Skipped) { got = append(got, "skipped from "+s.Host) },
		})
		slices.Sort(got)
		if err != nil || !slices.Equal(got, slices.Sorted(slices.Values(c.want))) {
			t.Errorf("%s: got %q, %v; want %q", name, got, err, c.want)
		}
	}
}
