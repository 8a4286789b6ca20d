package usage

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"
)

// part is a node's record of job 7, with times in minutes after noon. A began of -1 is unknown.
func part(node string, state State, began, start, end time.Duration) Record {
	r := Record{Node: node, Job: Job{ID: "7", State: state, Start: noon.Add(start * time.Minute), End: noon.Add(end * time.Minute),
		GPUs: []GPU{{Node: node, Seconds: 60}}}}
	if began >= 0 {
		r.Began = noon.Add(began * time.Minute)
	}
	return r
}

func TestJoin(t *testing.T) {
	others := part("c2", Finished, 0, 0, 5)
	others.UID = 9
	for _, c := range []struct {
		name    string
		records []Record
		want    string
	}{
		{"nodes in order", []Record{part("c10", Finished, 0, 0, 5), part("c9", Finished, 0, 1, 6)}, "finished c9 c10"},
		{"one node still runs", []Record{part("c1", Finished, 0, 0, 5), part("c2", Running, 0, 0, 4)}, "running c1 c2"},
		{"one node is lost", []Record{part("c1", Running, 0, 0, 5), part("c2", Incomplete, 0, 0, 1)}, "incomplete c1 c2"},
		{"a node that joins late", []Record{part("c1", Incomplete, 0, 0, 1), part("c2", Finished, 0, 30, 40)}, "incomplete c1 c2"},
		{"requeued at once", []Record{part("c1", Finished, 0, 0, 5), part("c2", Running, 5, 5, 6)}, "running c2; finished c1"},
		{"requeued on one node", []Record{part("c1", Finished, -1, 0, 5), part("c1", Running, -1, 5, 6)}, "running c1; finished c1"},
		{"no controller, same time", []Record{part("c1", Finished, -1, 0, 5), part("c2", Finished, 0, 1, 5)}, "finished c1 c2"},
		{"no controller, the id returns", []Record{part("c2", Finished, -1, 60, 65), part("c1", Finished, -1, 0, 5)},
			"finished c2; finished c1"},
		{"another user's", []Record{part("c1", Finished, 0, 0, 5), others}, "finished c2; finished c1"},
	} {
		var got []string
		for _, j := range Join(c.records) {
			text := string(j.State)
			for _, g := range j.GPUs {
				text += " " + g.Node
			}
			if j.Total.GPUSeconds != 60*float64(len(j.GPUs)) {
				t.Errorf("%s: the total is %+v", c.name, j.Total)
			}
			got = append(got, text)
		}
		if strings.Join(got, "; ") != c.want {
			t.Errorf("%s: %q, want %s", c.name, got, c.want)
		}
	}
}

func TestNoFaultNeedsEveryNodesLog(t *testing.T) {
	clean, faulty := []Fault{}, []Fault{{Event: "xid-79"}}
	for _, c := range [][3][]Fault{
		{clean, clean, clean}, {clean, nil, nil}, {nil, clean, nil}, {nil, faulty, faulty}, {faulty, nil, faulty},
	} {
		a, b := part("c1", Finished, 0, 0, 5), part("c2", Finished, 0, 0, 5)
		a.Faults, b.Faults = c[0], c[1]
		if got := Join([]Record{a, b})[0].Faults; fmt.Sprintf("%#v", got) != fmt.Sprintf("%#v", c[2]) {
			t.Errorf("%#v and %#v give %#v", c[0], c[1], got)
		}
	}
}

func TestMatches(t *testing.T) {
	for _, c := range []struct {
		alias, id string
		want      bool
	}{
		{"", "12", true}, {"", "1", false}, {"7_2", "7_2", true}, {"7_2", "7", true}, {"7_2", "12", true}, {"7_21", "7_2", false},
		{"70_2", "7", false}, {"7+1", "7", true}, {"7+1", "7+0", false},
	} {
		if got := (Job{ID: "12", Alias: c.alias}).Matches(c.id); got != c.want {
			t.Errorf("job 12 as %q, asked for as %s: %t", c.alias, c.id, got)
		}
	}
}

func TestGroups(t *testing.T) {
	job := func(user, account, node string, start, end time.Duration, busy, joules *float64) Record {
		r := part(node, Finished, -1, 60*start, 60*end)
		r.User, r.Account, r.Total = user, account, Total{GPUSeconds: r.End.Sub(r.Start).Seconds(), Busy: busy, Joules: joules}
		if busy != nil {
			r.Total.MeasuredSeconds = r.Total.GPUSeconds
		}
		return r
	}
	records := []Record{
		job("u1", "a", "c1", 0, 4, pointer(1.0), pointer(400.0)), job("u2", "a", "c2", -2, 2, pointer(0.25), pointer(100.0)),
		job("u3", "b", "c2", 0, 9, nil, nil), job("u4", "c", "c3", -9, -1, pointer(0.0), nil),
	}
	for by, want := range map[By]string{
		ByUser:    "u2 2 2 1.5 0.25 50; u3 9 0 null null null; u1 4 4 0 1 400",
		ByAccount: "a 6 6 1.5 0.75 450; b 9 0 null null null",
		ByNode:    "c2 11 2 1.5 0.25 50; c1 4 4 0 1 400",
	} {
		groups := Groups{By: by, Since: noon}
		for _, r := range records {
			groups.Add(r)
		}
		var got []string
		for _, g := range groups.WorstFirst() {
			figures, _ := json.Marshal([]*float64{&g.GPUHours, &g.MeasuredHours, g.IdleHours, g.Busy, g.Joules})
			got = append(got, g.Name+" "+strings.ReplaceAll(strings.Trim(string(figures), "[]"), ",", " "))
		}
		if strings.Join(got, "; ") != want {
			t.Errorf("by %s: %q, want %s", by, got, want)
		}
	}
}
