package render

import (
	"cmp"
	"fmt"
	"html"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/wording"
)

// Measures of the picture, in pixels.
const (
	margin     = 20
	pad        = 10
	cardWidth  = 124
	chipHeight = 20
	socketTop  = 52
	numaTop    = socketTop + 28
	nicTop     = numaTop + 44
)

const svgStyle = `<style>
text{font:12px "DejaVu Sans",Verdana,sans-serif;fill:#1f2933;text-anchor:middle}
.left{text-anchor:start}.title{font-size:16px;font-weight:bold;text-anchor:start}` +
	`.name{font-weight:bold}.small{font-size:10px;fill:#3e4c59}
.socket{fill:#f0f4f8;stroke:#9fb3c8}.numa{fill:#fff;stroke:#bcccdc}.gpu{fill:#dceefb;stroke:#2680c2}.part{fill:#fff;stroke:#62b0e8}
.nic{fill:#e3f9e5;stroke:#3f9142}.down{fill:#f5f7fa;stroke:#9aa5b1;stroke-dasharray:4 3}.wire{stroke:#3f9142;fill:none}` +
	`.link{fill:none;stroke:#c2410c;stroke-opacity:.7}.count{fill:#fff;stroke:#c2410c}
</style>
`

type canvas struct{ strings.Builder }

func (c *canvas) box(class string, x, y, w, h int) {
	fmt.Fprintf(c, `<rect class="%s" x="%d" y="%d" width="%d" height="%d" rx="5"/>`+"\n", class, x, y, w, h)
}

func (c *canvas) label(class string, x, y int, words string) {
	fmt.Fprintf(c, `<text class="%s" x="%d" y="%d">%s</text>`+"\n", class, x, y, html.EscapeString(wording.Printable(words)))
}

// clip shortens words that would leave their box.
func clip(words string, most int) string {
	if runes := []rune(words); len(runes) > most {
		return string(runes[:most-1]) + "…"
	}
	return words
}

// column is a place in a NUMA node for a GPU, the network card above it, or both.
type column struct {
	card *card
	nic  *gres.NIC
}

type region struct {
	gres.NUMANode
	columns []column
}

func (r region) width() int { return max(len(r.columns), 1)*(cardWidth+pad) + pad }

// regions sorts the cards into NUMA nodes. Those without one go to the only one, or to a region of their own.
func regions(n *gres.Node, list []card) []region {
	var all []region
	for _, numa := range n.CPU.NUMA {
		all = append(all, region{NUMANode: numa})
	}
	slices.SortStableFunc(all, func(a, b region) int { return cmp.Compare(a.Socket, b.Socket) })
	home := func(id int) *region {
		if len(n.CPU.NUMA) == 1 {
			return &all[0]
		}
		if !slices.ContainsFunc(all, func(r region) bool { return r.ID == id }) {
			all = append(all, region{NUMANode: gres.NUMANode{ID: id, Socket: -1}})
		}
		return &all[slices.IndexFunc(all, func(r region) bool { return r.ID == id })]
	}
	for i := range list {
		r := home(list[i].NUMA)
		r.columns = append(r.columns, column{card: &list[i]})
	}
	for _, nic := range n.NICs {
		r := home(nic.NUMA)
		usesNIC := func(c column) bool { return c.nic == nil && c.card != nil && c.card.NIC == nic.Name }
		if i := slices.IndexFunc(r.columns, usesNIC); i >= 0 {
			r.columns[i].nic = &nic
		} else {
			r.columns = append(r.columns, column{nic: &nic})
		}
	}
	return all
}

// picture is an SVG under construction.
type picture struct {
	canvas
	node                *gres.Node
	cardTop, cardHeight int
	centre              map[string]int // by PCI address
	nicCentre           map[string]int // by name
}

// SVG draws sockets, NUMA nodes, network cards and GPUs in a row, and the links as arcs below.
func SVG(n *gres.Node) string {
	list := cards(n)
	p := picture{node: n, cardTop: nicTop, cardHeight: 62, centre: map[string]int{}, nicCentre: map[string]int{}}
	if len(n.NICs) > 0 {
		p.cardTop += chipHeight + 30
	}
	for _, c := range list {
		if perRow := c.chipsPerRow(); perRow > 0 {
			p.cardHeight = max(p.cardHeight, 64+(len(c.indexes)+perRow-1)/perRow*(chipHeight+4))
		}
	}
	floor, x := p.cardTop+p.cardHeight, margin
	for all := regions(n, list); len(all) > 0; {
		count, width := 0, pad
		for ; count < len(all) && all[count].Socket == all[0].Socket; count++ {
			width += all[count].width() + pad
		}
		p.box("socket", x, socketTop, width, floor+2*pad-socketTop)
		p.label("left name", x+pad, socketTop+19, "Socket "+cmp.Or(Known(all[0].Socket, 0, ""), "unknown"))
		for _, r := range all[:count] {
			p.region(r, x+pad)
			x += r.width() + pad
		}
		x, all = x+2*pad, all[count:]
	}
	p.wires(list)
	bottom, legend := p.links(list, floor)
	p.label("left small", margin, bottom+24, legend)
	width, height := max(x-pad+margin, 520), bottom+24+margin
	p.label("title", margin, 32, clip(n.Name+": "+cmp.Or(gres.Resources(n.Slurm.Gres), "no GPUs"), width/11))
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %[1]d %[2]d" width="%[1]d" height="%[2]d">`+"\n"+
		`%[3]s<rect width="%[1]d" height="%[2]d" fill="#fff"/>`+"\n%[4]s</svg>\n", width, height, svgStyle, p.String())
}

func (p *picture) region(r region, x int) {
	p.box("numa", x, numaTop, r.width(), p.cardTop+p.cardHeight+pad-numaTop)
	p.label("left", x+pad, numaTop+18, "NUMA "+cmp.Or(Known(r.ID, 0, ""), "unknown"))
	if r.Cores != "" {
		p.label("left small", x+pad, numaTop+33, "cores "+r.Cores)
	}
	for i, c := range r.columns {
		left := x + pad + i*(cardWidth+pad)
		middle := left + cardWidth/2
		if c.nic != nil {
			class, words := "nic", clip(c.nic.Name, 14)
			if isDown(p.node, *c.nic) {
				class, words = "down", clip(c.nic.Name, 8)+" down"
			}
			p.nicCentre[c.nic.Name] = middle
			p.box(class, left+12, nicTop, cardWidth-24, chipHeight+2)
			p.label("", middle, nicTop+15, words)
		}
		if c.card != nil {
			p.card(*c.card, left)
		}
	}
}

// wires joins each GPU to its assigned network card.
func (p *picture) wires(list []card) {
	const top = nicTop + chipHeight + 2
	for _, c := range list {
		if from, drawn := p.nicCentre[c.NIC]; drawn {
			fmt.Fprintf(p, `<path class="wire" d="M%d %dL%d %d"/>`+"\n", from, top, p.centre[c.PCI], p.cardTop)
		}
	}
}

func (c card) chipsPerRow() int {
	switch {
	case c.MIG != nil:
		return 1
	case c.Mode() != "SPX":
		return 4
	}
	return 0
}

func (p *picture) card(c card, x int) {
	middle := x + cardWidth/2
	p.centre[c.PCI] = middle
	p.box("gpu", x, p.cardTop, cardWidth, p.cardHeight)
	p.label("name", middle, p.cardTop+18, clip(c.title(), 14))
	name := c.Type
	if c.MIG != nil {
		name = c.Model + " MIG"
	}
	p.label("", middle, p.cardTop+36, clip(name, 16))
	p.label("small", middle, p.cardTop+52, c.PCI)
	perRow := c.chipsPerRow()
	for place := 0; perRow > 0 && place < len(c.indexes); place++ {
		step := (cardWidth - 8) / perRow
		left, top := x+6+place%perRow*step, p.cardTop+60+place/perRow*(chipHeight+4)
		words := strconv.Itoa(c.indexes[place])
		if mig := p.node.GPUs[c.indexes[place]].MIG; mig != nil && mig.Profile != "" {
			words += ": " + mig.Profile
		}
		p.box("part", left, top, step-4, chipHeight)
		p.label("small", left+(step-4)/2, top+14, words)
	}
}

// links draws an arc for each wired pair, and returns the lowest point and the legend.
func (p *picture) links(list []card, floor int) (bottom int, legend string) {
	type arc struct{ left, right, count int }
	var arcs []arc
	for i, a := range list {
		for _, b := range list[i+1:] {
			if count := a.linksTo(b); count > 0 {
				arcs = append(arcs, arc{min(p.centre[a.PCI], p.centre[b.PCI]), max(p.centre[a.PCI], p.centre[b.PCI]), count})
			}
		}
	}
	bottom = floor + 2*pad
	if arcs == nil {
		return bottom, "No direct links between GPUs are known."
	}
	most := slices.MaxFunc(arcs, func(a, b arc) int { return a.count - b.count }).count
	uniform := !slices.ContainsFunc(arcs, func(a arc) bool { return a.count != most })
	unit := min(1.8, 8/float64(most))
	if len(arcs) > 16 { // A full mesh of thick arcs would be unreadable.
		unit = min(unit, 4/float64(most))
	}
	var counts canvas
	for _, a := range arcs {
		// Longer arcs start nearer the middle of their cards and hang lower, so that they nest.
		span := a.right - a.left
		shift, depth := max(72-int(26*math.Sqrt(float64(span)/(cardWidth+pad))), 2), 24+span/5
		left, right := a.left+shift, a.right-shift
		fmt.Fprintf(p, `<path class="link" stroke-width="%.1f" d="M%d %dC%d %d %d %d %d %d"/>`+"\n",
			unit*float64(a.count), left, floor, left, floor+depth*4/3, right, floor+depth*4/3, right, floor)
		bottom = max(bottom, floor+depth+pad)
		if !uniform {
			counts.box("count", (left+right)/2-10, floor+depth-8, 20, 16)
			counts.label("small", (left+right)/2, floor+depth+4, strconv.Itoa(a.count))
		}
	}
	p.WriteString(counts.String())
	if uniform {
		return bottom, "Each arc is " + wording.Count(most, "direct link") + " between two GPUs."
	}
	return bottom, "An arc's thickness and number are the count of direct links between two GPUs."
}
