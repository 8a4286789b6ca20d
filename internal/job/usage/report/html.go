package report

import (
	"cmp"
	_ "embed"
	"fmt"
	"html"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/gresgen/gresgen/internal/job/usage"
	"github.com/gresgen/gresgen/internal/wording"
)

//go:embed style.css
var styleSheet string

// page builds HTML. html/template would do that too, but it makes the program a third larger, and each rank under `exec` slower.
type page struct{ strings.Builder }

// add formats like Printf, and escapes each argument that is text.
func (p *page) add(layout string, args ...any) {
	for i, arg := range args {
		if text, isText := arg.(string); isText {
			args[i] = html.EscapeString(wording.Printable(text))
		}
	}
	fmt.Fprintf(p, layout+"\n", args...)
}

// HTML returns one page, with no script and nothing to fetch.
func HTML(sections ...Section) string {
	var p page
	p.add(`<!DOCTYPE html>` + "\n" + `<html lang="en"><head><meta charset="utf-8">`)
	p.add(`<meta name="viewport" content="width=device-width, initial-scale=1">`)
	p.add(`<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">`)
	p.add("<title>%s</title>", cmp.Or(append(sections, Section{})[0].Heading, "GPU usage"))
	p.WriteString("<style>\n" + styleSheet + "</style></head><body>\n")
	for _, s := range sections {
		p.add("<section>")
		if s.Heading != "" {
			p.add("<h1>%s</h1>", s.Heading)
		}
		for _, remark := range s.Remarks {
			p.add("<p>%s</p>", strings.ReplaceAll(remark, "`", ""))
		}
		if len(s.Days) > 0 {
			p.chart(s.Days)
		}
		if s.Map != nil {
			p.heatMap(*s.Map)
		}
		for _, table := range s.Tables {
			if !table.TextOnly {
				p.table(table)
			}
		}
		p.add("</section>")
	}
	p.add("</body></html>")
	return p.String()
}

func (p *page) table(t Table) {
	if t.Caption != "" {
		p.add("<h2>%s</h2>", t.Caption)
	}
	p.add(`<div class="scroll"><table>`)
	for i, row := range t.filled() {
		p.WriteString("<tr>")
		for _, cell := range row {
			switch {
			case i == 0:
				p.add("<th>%s</th>", cell)
			case strings.ContainsAny(cell, "█░▁▂▃▄▅▆▇") || strings.HasPrefix(cell, "__"):
				p.add(`<td class="drawn">%s</td>`, cell)
			default:
				p.add("<td>%s</td>", cell)
			}
		}
		p.add("</tr>")
	}
	p.add("</table></div>")
}

// level is a class of the style sheet: 0 to 9 for a use, or x for none.
func level(part *float64) string {
	if part == nil {
		return "ux"
	}
	return fmt.Sprint("u", min(max(int(math.Ceil(*part*9-0.09)), 0), 9))
}

// heatMap labels each row while there is room. Past that the rows get thin, and only some are labelled.
func (p *page) heatMap(m HeatMap) {
	const rowPixels, labelPixels, mostPixels = 20, 16, 640
	rows := len(m.Timelines)
	height := min(rows*rowPixels, mostPixels)
	every := (rows*labelPixels + height - 1) / height
	p.add("<h2>Use over time</h2>")
	p.add(`<div class="map"><div class="labels" style="height:%dpx">`, height)
	for i := 0; i < rows; i += every {
		p.add(`<div style="height:%.3fpx">%s</div>`, float64(every*height)/float64(rows), m.Labels[i])
	}
	p.add(`</div><svg role="img" aria-label="Use over time" height="%d" viewBox="0 0 1 %d" preserveAspectRatio="none">`, height, rows)
	paths := map[string]*strings.Builder{}
	thickness := "1"
	if every == 1 {
		thickness = ".9"
	}
	for row, timeline := range m.Timelines {
		if len(timeline) == 0 {
			timeline = usage.Timeline{nil}
		}
		for first, end := 0, 0; first < len(timeline); first = end {
			class := level(timeline[first])
			for end < len(timeline) && level(timeline[end]) == class {
				end++
			}
			if paths[class] == nil {
				paths[class] = &strings.Builder{}
			}
			from, to := float64(first)/float64(len(timeline)), float64(end)/float64(len(timeline))
			fmt.Fprintf(paths[class], "M%.3g %dH%.3gv%sH%.3gz\n", from, row, to, thickness, from) // Mail takes no long lines.
		}
	}
	for _, class := range slices.Sorted(maps.Keys(paths)) {
		p.WriteString(`<path class="` + class + `" d="` + paths[class].String() + "\"/>\n")
	}
	p.add(`</svg><div></div><div class="ends"><span>%s</span><span>%s</span></div></div>`, m.From, m.To)
	p.add(`<p class="key"><i class="u0"></i> idle <i class="u3"></i> 30%% <i class="u6"></i> 60%% ` +
		`<i class="u9"></i> 100%% <i class="ux"></i> not measured</p>`)
}

// chart draws a bar for each day from the first to the last, with what was used, idle and not measured of the hours that jobs held.
func (p *page) chart(days []usage.Group) {
	place := func(g usage.Group) int {
		first, _ := time.Parse(time.DateOnly, days[0].Name) // A group by day is named so.
		day, _ := time.Parse(time.DateOnly, g.Name)
		return int(day.Sub(first).Hours() / 24)
	}
	var most float64
	for _, g := range days {
		most = max(most, g.GPUHours)
	}
	most = max(most, 0.01)
	width := place(days[len(days)-1]) + 1
	p.add("<h2>GPU-hours held and used on each day</h2>")
	p.add(`<div class="map"><div class="scale"><span>%s</span><span>%s</span><span>0</span></div>`, hours(most), hours(most/2))
	p.add(`<svg role="img" aria-label="GPU-hours on each day" height="200" viewBox="0 0 %d 100" preserveAspectRatio="none">`, width)
	for _, g := range days {
		used := g.MeasuredHours - valueOf(g.IdleHours)
		p.add("<g><title>%s: %s GPU-hours held, %s used</title>", g.Name, hours(g.GPUHours), hours(used))
		for _, bar := range []struct {
			class string
			hours float64
		}{{"ux", g.GPUHours}, {"u2", g.MeasuredHours}, {"u8", used}} {
			height := 100 * bar.hours / most
			p.add(`<rect class="%s" x="%.1f" width=".8" y="%.2f" height="%.2f"/>`, bar.class, float64(place(g))+0.1, 100-height, height)
		}
		p.add("</g>")
	}
	p.add(`</svg><div></div><div class="ends"><span>%s</span><span>%s</span></div></div>`, days[0].Name, days[len(days)-1].Name)
	p.add(`<p class="key"><i class="u8"></i> used <i class="u2"></i> held and idle <i class="ux"></i> held and not measured</p>`)
}
