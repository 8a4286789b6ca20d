package merge

import (
	"fmt"
	"strings"
	"testing"
)

func TestByMemory(t *testing.T) {
	for _, c := range []struct {
		memory []int
		want   string
	}{
		{[]int{4128, 4000, 4129}, "n[0-1] n2"},       // at least 128 MiB
		{[]int{100000, 100500, 100501}, "n[0-1] n2"}, // 0.5%
		{[]int{901025, 900000, 901024}, "n[1-2] n0"}, // at most 1 GiB
	} {
		var members []*Member
		for i, memory := range c.memory {
			members = append(members, &Member{Name: fmt.Sprint("n", i), RealMemory: memory})
		}
		var got []string
		for _, group := range ByMemory(members) {
			got = append(got, fold(group))
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%v gives %q, want %s", c.memory, got, c.want)
		}
	}
}

func TestIsKind(t *testing.T) {
	for counts, want := range map[[2]int]bool{{3, 3}: false, {4, 4}: true, {4, 20}: true, {4, 21}: false} {
		if IsKind(counts[0], counts[1]) != want {
			t.Errorf("IsKind%v is not %t", counts, want)
		}
	}
}
