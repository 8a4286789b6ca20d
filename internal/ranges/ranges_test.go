package ranges

import (
	"fmt"
	"slices"
	"testing"
)

func TestParseAndFormat(t *testing.T) {
	for list, want := range map[string]string{"": "", "7": "7", "0,1": "0-1", "8-9,0-3,2,10": "0-3,8-10", "0-65535": "0-65535"} {
		if numbers, err := Parse(list); err != nil || Format(numbers) != want {
			t.Errorf("%q: got %q, %v; want %q", list, Format(numbers), err, want)
		}
	}
	for _, list := range []string{"x", "3-1", "-1", "1,", "1-2-3", " 1", "65536", "0-65535,0"} {
		if numbers, err := Parse(list); err == nil {
			t.Errorf("%q gives %d numbers", list, len(numbers))
		}
	}
}

func TestBounds(t *testing.T) {
	for list, want := range map[string]string{"7": "7 7 true", "64-95,2-31": "2 95 true", "": "0 0 false", "1,3-2": "0 0 false"} {
		if got := fmt.Sprint(Bounds(list)); got != want {
			t.Errorf("%q: got %s, want %s", list, got, want)
		}
	}
}

func TestHighest(t *testing.T) {
	for list, want := range map[string]int{"": 0, "64-95,0-31": 95, "0-70000": 70000} {
		if got := Highest(list); got != want {
			t.Errorf("%q: got %d, want %d", list, got, want)
		}
	}
}

func TestCommonKeepsOrderAndRepeats(t *testing.T) {
	list := []int{5, 2, 1, 5}
	if got := Common(list, []int{1, 3, 5}); !slices.Equal(got, []int{5, 1, 5}) || !slices.Equal(list, []int{5, 2, 1, 5}) {
		t.Errorf("got %v from %v", got, list)
	}
}
