package scontrol

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/gresgen/gresgen/gres"
)

const record = `NodeName=c1 Arch=x86_64 CoresPerSocket=64
   CPUAlloc=2 CPUEfctv=128 CPUTot=128 CPULoad=0.64
   AvailableFeatures=Sockets=9
   Gres=gpu:MI250:8(S:0,1),shard:MI250:32(S:0-1)
   OS=Linux 6.1 State=X
   RealMemory=1000 AllocMem=0 FreeMem=N/A Sockets=2 Boards=1
   State=MIXED*+DRAIN+INVALID_REG ThreadsPerCore=1 TmpDisk=0
   Reason=fan [2] State=IDLE [root@2026-01-02T09:01:45]
   Comment=see
   Reason=a comment's second line
`

func parse(output string) Node {
	var n Node
	for line := range strings.Lines(output) {
		n.parseLine(line)
	}
	return n
}

func TestParseNode(t *testing.T) {
	want := Node{Name: "c1", State: []string{"MIXED", "DRAIN", "INVALID_REG"}, Reason: "fan [2] State=IDLE", RealMemory: 1000, busyCPUs: 2,
		ReasonTime: time.Date(2026, 1, 2, 9, 1, 45, 0, time.UTC), Comment: "see",
		Geometry: gres.Geometry{CPUs: 128, Sockets: 2, CoresPerSocket: 64, ThreadsPerCore: 1},
		Gres:     []gres.Resource{{Name: "gpu", Type: "MI250", Count: 8}, {Name: "shard", Type: "MI250", Count: 32}}}
	if diff := cmp.Diff(want, parse(record), cmp.AllowUnexported(Node{})); diff != "" {
		t.Error(diff)
	}
}

func FuzzNode(f *testing.F) {
	f.Add(record)
	f.Fuzz(func(t *testing.T, output string) {
		n := parse(output)
		for _, r := range n.Gres {
			if r.Count < 0 || r.Name == "" {
				t.Errorf("%+v", r)
			}
		}
		// Free text below a whole record must not change it.
		if got := parse(record + output); got.Reason != "fan [2] State=IDLE" || !got.Is("DRAIN") || got.Name != "c1" {
			t.Errorf("%+v", got)
		}
	})
}

func TestGivenReason(t *testing.T) {
	for reason, want := range map[string]string{
		"ours : reboot issued : reboot timed out": "ours",
		"ours : RMA : Not responding":             "ours : RMA",
		"ours : Not responding : RMA":             "ours : Not responding : RMA",
		"Not responding":                          "Not responding",
	} {
		if got, _ := (Node{Reason: reason}).GivenReason(); got != want {
			t.Errorf("%s: %q, want %q", reason, got, want)
		}
	}
}

func TestList(t *testing.T) {
	const others = "NodeName=c2\n   Gres=shard:2,gpu:1\n   State=IDLE\n   Comment=fan was loud\n\n" +
		"NodeName=c3\n   Gres=(null)\n   State=IDLE\n"
	got, err := printing(t, record+others, `[ "$TZ" = UTC0 ]`).List(t.Context(), "fan", nil)
	if err != nil || got.GPUNodes != 2 || len(got.Nodes) != 2 || !got.Nodes[0].Is("DRAIN") || got.Nodes[1].Comment != "fan was loud" {
		t.Errorf("%+v, %v", got, err)
	}
}
