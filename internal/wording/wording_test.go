package wording

import (
	"fmt"
	"strings"
	"testing"
)

func TestTexts(t *testing.T) {
	for _, c := range []struct{ got, want string }{
		{Printable("a\tb\n\x1b[0m é\x00"), "a b ?[0m é?"},
		{Count(0, "GPU"), "0 GPUs"},
		{Count(1, "GPU"), "1 GPU"},
		{List(strings.Split("abcdefgh", "")), "a, b, c, d, e, f, g, h"},
		{List(strings.Split("abcdefghi", "")), "a, b, c, d, e, f, g, h and 1 more"},
		{Tally([]string{"b", "a", "b"}), "2 × b, 1 × a"},
		{fmt.Sprint(GiB(65520), GiB(511), GiB(512)), "64 0 1"},
		{Nearest("shrads", []string{"cores", "shards", "links"}), "shards"},
		{fmt.Sprint(Edits("wait", "wait"), Edits("wiat", "wait"), Edits("", "wait")), "0 2 4"},
		{fmt.Sprint(Edits("wat", "wait"), Edits("waitt", "wait"), Edits("want", "wait")), "1 1 1"},
	} {
		if c.got != c.want {
			t.Errorf("got %q, want %q", c.got, c.want)
		}
	}
}

func TestGroupsKeepTheirOrder(t *testing.T) {
	var g Groups[string, int]
	g.Add("z", 1)
	g.Add("empty")
	g.Add("a", 2)
	g.Add("z", 3)
	got := ""
	for key, items := range g.All() {
		got += fmt.Sprint(key, items)
	}
	if want := "z[1 3]empty[]a[2]"; got != want || len(g.Of("z")) != 2 {
		t.Errorf("got %q, want %q", got, want)
	}
}
