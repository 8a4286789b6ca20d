package metrics

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/gresgen/gresgen/internal/wording"
)

// sink gathers series in Prometheus's text format.
// Prometheus's client library would do that too, but loading it costs every rank under `gresgen exec` 3 ms.
type sink struct {
	help   map[string]string   // by metric
	series map[string][]string // by metric: the lines
	sent   map[string]bool
}

func newSink() sink { return sink{map[string]string{}, map[string][]string{}, map[string]bool{}} }

var labelEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`)

// send adds a series, once. Labels are name, value, name, value.
func (s sink) send(name, help string, value float64, labels ...string) {
	var pairs []string
	for pair := range slices.Chunk(labels, 2) {
		pairs = append(pairs, pair[0]+`="`+labelEscapes.Replace(wording.Printable(strings.ToValidUTF8(pair[1], "?")))+`"`)
	}
	slices.Sort(pairs)
	name = "gresgen_" + name
	series := name
	if pairs != nil {
		series += "{" + strings.Join(pairs, ",") + "}"
	}
	if !s.sent[series] {
		s.sent[series], s.help[name] = true, help
		s.series[name] = append(s.series[name], series+" "+strconv.FormatFloat(value, 'g', -1, 64))
	}
}

func (s sink) text() []byte {
	var text []byte
	for _, name := range slices.Sorted(maps.Keys(s.series)) {
		kind := "gauge"
		if strings.HasSuffix(name, "_total") {
			kind = "counter"
		}
		slices.Sort(s.series[name])
		text = fmt.Appendf(text, "# HELP %[1]s %[2]s\n# TYPE %[1]s %[3]s\n%[4]s\n", name, s.help[name], kind,
			strings.Join(s.series[name], "\n"))
	}
	return text
}

func oneIf(b bool) float64 {
	if b {
		return 1
	}
	return 0
}
