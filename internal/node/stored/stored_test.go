package stored

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/slurm/site"
)

// gpusAt returns a GPU for each letter, which is its address. Its unique id starts with ids.
func gpusAt(addresses, ids string) (gpus []gres.GPU) {
	for _, pci := range strings.Split(addresses, "") {
		gpus = append(gpus, gres.GPU{PCI: pci, DeviceID: "740f", UniqueID: ids + pci, Files: []string{"/dev/" + pci}})
	}
	return gpus
}

func TestExpected(t *testing.T) {
	with := func(gpus, missing string) *gres.Node {
		return &gres.Node{GPUs: gpusAt(gpus, ""), Missing: gpusAt(missing, "")}
	}
	for name, c := range map[string]struct {
		accepted, inUse *gres.Node
		exclude         []string
		want            string
	}{
		"nothing is stored":                 {},
		"the record alone":                  {accepted: with("ab", ""), want: "ab"},
		"a GPU lost in this boot":           {inUse: with("a", "b"), want: "ab"},
		"a lost GPU that is listed again":   {inUse: with("ab", "b"), want: "ab"},
		"an accepted loss":                  {accepted: with("a", ""), inUse: with("a", "b"), want: "a"},
		"a loss that slurmd has not seen":   {accepted: with("a", ""), inUse: with("ab", ""), want: "ab"},
		"an excluded GPU":                   {accepted: with("ab", ""), exclude: []string{"/dev/b"}, want: "a"},
		"an excluded GPU that slurmd lists": {inUse: with("ab", ""), exclude: []string{"/dev/b"}, want: "ab"},
	} {
		got := ""
		for _, g := range Expected(c.accepted, c.inUse, gres.Policy{Exclude: c.exclude}) {
			got += g.PCI
		}
		if got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestIsFor(t *testing.T) {
	for name, c := range map[string]struct {
		reference       bool
		node, gpus, ids string
		want            bool
	}{
		"the same name, with new GPUs":       {false, "c1", "x", "new", true},
		"a renamed node":                     {false, "c2", "abcd", "old", true},
		"a cloned image":                     {false, "c2", "abcd", "new", false},
		"equal ids at other addresses":       {false, "c2", "ab", "old", false},
		"a node of the kind":                 {true, "c2", "abcd", "new", true},
		"one of the kind that has lost one":  {true, "c2", "abc", "new", true},
		"a kind with half as many":           {true, "c2", "ab", "new", false},
		"a kind with a GPU at another place": {true, "c1", "abcx", "new", false},
	} {
		record := &gres.Node{Name: "c1", Reference: c.reference, GPUs: gpusAt("abcd", "old")}
		if got := IsFor(record, &gres.Node{Name: c.node, GPUs: gpusAt(c.gpus, c.ids)}); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func TestWhichLastResultCounts(t *testing.T) {
	for name, c := range map[string]struct {
		old, new string
		counts   bool
	}{
		"this machine's":    {"", "", true},
		"a cloned image's":  {`"host":"`, `"host":"other-`, false},
		"a newer release's": {`"gresgen-last","version":1`, `"gresgen-last","version":2`, false},
		"a damaged one":     {"{", "", false},
	} {
		nodes := Nodes{RunDir: Dir(t.TempDir()), StateDir: t.TempDir()}
		path := filepath.Join(nodes.StateDir, lastName)
		err := nodes.Remember(Published{gres.New("c1"), "the fragment"}, site.Site{})
		text, readErr := os.ReadFile(path)
		if err := errors.Join(err, readErr, os.WriteFile(path, []byte(strings.Replace(string(text), c.old, c.new, 1)), 0o644)); err != nil {
			t.Fatal(err)
		}
		if got := nodes.LastGood(); (got != nil) != c.counts || c.counts && got.Fragment != "the fragment" {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}
