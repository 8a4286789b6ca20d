package metrics

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	dto "github.com/prometheus/client_model/go"
)

// sink gathers series for expfmt. Prometheus's client library would do that too, but its start-up costs each rank of a job 2 ms.
type sink struct {
	families map[string]*dto.MetricFamily
	sent     map[string]bool
}

// send adds a series, once. Labels are name, value, name, value.
func (s sink) send(name, help string, value float64, labels ...string) {
	key := name + "\x00" + strings.Join(labels, "\x00")
	if s.sent[key] {
		return
	}
	s.sent[key] = true
	kind, series := dto.MetricType_GAUGE, &dto.Metric{Gauge: &dto.Gauge{Value: &value}}
	if strings.HasSuffix(name, "_total") {
		kind, series = dto.MetricType_COUNTER, &dto.Metric{Counter: &dto.Counter{Value: &value}}
	}
	for pair := range slices.Chunk(labels, 2) {
		label, text := pair[0], strings.ToValidUTF8(pair[1], "?")
		series.Label = append(series.Label, &dto.LabelPair{Name: &label, Value: &text})
	}
	slices.SortFunc(series.Label, func(a, b *dto.LabelPair) int { return cmp.Compare(a.GetName(), b.GetName()) })
	name = "gresgen_" + name
	if s.families[name] == nil {
		s.families[name] = &dto.MetricFamily{Name: &name, Help: &help, Type: &kind}
	}
	s.families[name].Metric = append(s.families[name].Metric, series)
}

// sorted returns the families by name, and their series by label.
func (s sink) sorted() []*dto.MetricFamily {
	byValue := func(a, b *dto.LabelPair) int { return cmp.Compare(a.GetValue(), b.GetValue()) }
	for _, family := range s.families {
		slices.SortFunc(family.Metric, func(a, b *dto.Metric) int { return slices.CompareFunc(a.Label, b.Label, byValue) })
	}
	return slices.SortedFunc(maps.Values(s.families), func(a, b *dto.MetricFamily) int { return cmp.Compare(a.GetName(), b.GetName()) })
}

func oneIf(b bool) float64 {
	if b {
		return 1
	}
	return 0
}
