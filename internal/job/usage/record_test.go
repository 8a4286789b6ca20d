package usage

import (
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
		r.SlurmStart = noon.Add(began * time.Minute)
	}
	return r
}

func TestJoin(t *testing.T) {
	others := part("c2", Finished, 0, 0, 5)
	others.UID = 9
	here, there := part("c1", Finished, 0, 0, 5), part("c2", Finished, 0, 0, 5)
	here.Cluster, there.Cluster = "a", "b"
	pair := part("c1", Finished, 0, 0, 5)
	pair.NodeList = "c[1-2]"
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
		{"requeued to another node", []Record{pair, part("c3", Finished, -1, 6, 7)}, "finished c3; finished c1"},
		{"another cluster's", []Record{here, there}, "finished c1; finished c2"},
		{"another user's", []Record{part("c1", Finished, 0, 0, 5), others}, "finished c1; finished c2"},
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
		var listing Listing
		for _, r := range c.records {
			listing.Add(r)
		}
		if strings.Join(got, "; ") != c.want || len(listing.Rows()) != len(got) {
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

func TestAJobStandsStillOnlyIfAllItsGPUsDo(t *testing.T) {
	for _, c := range []struct {
		name  string
		nodes int
		gpus  [2]GPU
		want  string
	}{
		{"both idle", 2, [2]GPU{{IdleFor: 50}, {IdleFor: 30}}, "30 0 []"},
		{"one works", 2, [2]GPU{{IdleFor: 50}, {}}, "0 0 []"},
		{"one waits for another that has crashed", 2, [2]GPU{{IdleFor: 50}, {SpinningFor: 40}}, "0 40 []"},
		{"a node is missing", 3, [2]GPU{{IdleFor: 50}, {IdleFor: 30}}, "0 0 [c3]"},
	} {
		records := []Record{part("c1", Running, 0, 0, 5), part("c2", Running, 0, 0, 5)}
		for i := range records {
			c.gpus[i].Node = records[i].Node
			records[i].GPUs, records[i].Faults = c.gpus[i:i+1], []Fault{}
			records[i].Nodes, records[i].NodeList = c.nodes, fmt.Sprintf("c[1-%d]", c.nodes)
		}
		j := Join(records)[0]
		if got := fmt.Sprint(j.IdleFor, j.SpinningFor, j.NodesWithoutRecords()); got != c.want || (j.Faults == nil) != (c.nodes == 3) {
			t.Errorf("%s: %s with the faults %#v, want %s", c.name, got, j.Faults, c.want)
		}
	}
}
