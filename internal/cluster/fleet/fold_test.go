package fleet

import (
	"slices"
	"testing"

	"github.com/gresgen/gresgen/gres"
)

func TestFolderJoinsEqualFindings(t *testing.T) {
	warning := gres.Finding{Severity: gres.Warning, Message: "slow"}
	failure := gres.Finding{Severity: gres.Error, Message: "lost", Remedy: "add " + namesMark + "Gres=gpu:4"}
	var folder Folder
	folder.Add(warning, "c3", "c1")
	folder.Add(gres.Finding{Severity: gres.Info, Message: "of the site"})
	folder.Add(failure, "g1", "g2")
	folder.Add(warning, "c2")
	var got []string
	for _, f := range folder.Findings() {
		got = append(got, f.Nodes+"|"+f.Message+"|"+f.Remedy)
	}
	if want := []string{"g[1-2]|lost|add NodeName=g[1-2] Gres=gpu:4", "c[1-3]|slow|", "|of the site|"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
