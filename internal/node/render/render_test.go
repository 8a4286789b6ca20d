package render

import (
	"slices"
	"strings"
	"testing"

	"github.com/gresgen/gresgen/gres"
)

func TestFoldDevices(t *testing.T) {
	at := func(device, message string) gres.Finding {
		return gres.Finding{Device: device, Message: message, Remedy: "reset " + device}
	}
	for name, c := range map[string]struct {
		findings []gres.Finding
		want     []string
	}{
		"one keeps its remedy": {[]gres.Finding{at("01", "hot")}, []string{"01|hot|reset 01"}},
		"equal ones fold": {[]gres.Finding{at("01", "hot"), at("02", "lost"), at("03", "hot")},
			[]string{"01, 03|hot|reset ADDRESS", "02|lost|reset 02"}},
		"those without a device do not": {[]gres.Finding{at("", "hot"), at("", "hot")}, []string{"|hot|reset ", "|hot|reset "}},
	} {
		var got []string
		for _, f := range FoldDevices(c.findings) {
			got = append(got, f.Device+"|"+f.Message+"|"+f.Remedy)
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestLabelsFitKubernetes(t *testing.T) {
	long := strings.Repeat("a", 62)
	for text, want := range map[string]string{"1g.18gb+me": "1g.18gb_me", "(6.8 \n=x)": "6.8_x", long + ".b": long, "+": ""} {
		if got := labelPart(text); got != want {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}
