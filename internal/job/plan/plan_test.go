package plan

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/gresgen/gresgen/internal/hardware/layout"
	"github.com/gresgen/gresgen/internal/ranges"
)

// layoutOf makes two threads to a core, and two NUMA nodes to a socket.
func layoutOf(nodes, caches, cores int) layout.Layout {
	var l layout.Layout
	total := nodes * caches * cores
	for i := range total {
		numa := i / (caches * cores)
		l.Cores = append(l.Cores, layout.Core{CPUs: []int{i, i + total}, Socket: numa / 2, NUMA: numa, L3: i / cores})
	}
	return l
}

// randomJob returns a node with GPUs and cards in odd places, and a share of it.
func randomJob(random *rand.Rand) (layout.Layout, []layout.Card, Request) {
	nodes := 1 << random.IntN(4)
	l := layoutOf(nodes, 1+random.IntN(4), 1+random.IntN(8))
	r := Request{Options: Options{AllCores: random.IntN(3) == 0, ReserveCores: random.IntN(4) / 3}}
	count := 1 + random.IntN(10)
	var places []layout.Place
	for i := range count {
		g := GPU{Index: i, PCI: fmt.Sprint("gpu", i), NUMA: random.IntN(nodes), Links: make([]int, count)}
		if random.IntN(40) == 0 {
			g.NUMA = layout.Unknown
		}
		g.Links[random.IntN(count)] = random.IntN(5)
		places = append(places, layout.Place{PCI: g.PCI, NUMA: g.NUMA})
		if len(r.GPUs) == 0 || random.IntN(4) > 0 {
			r.GPUs = append(r.GPUs, g)
		}
	}
	var cards []layout.Card
	for i := range random.IntN(6) {
		cards = append(cards, layout.Card{
			Place: layout.Place{PCI: fmt.Sprint(i, ".0"), NUMA: random.IntN(nodes)},
			Name:  fmt.Sprint("card", i),
			Kind:  []string{layout.Ethernet, layout.InfiniBand, layout.InfiniBand}[random.IntN(3)],
			Up:    random.IntN(4) > 0,
		})
	}
	l.Cards = l.AssignCards(places, cards)
	keep := []float64{1, 1, 0.6, 0.15}[random.IntN(4)]
	withheld := func(c layout.Core) bool { return c.CPUs[0] > 0 && random.Float64() > keep }
	r.CPUs = layout.CPUsOf(slices.DeleteFunc(slices.Clone(l.Cores), withheld))
	r.Ranks = []int{len(r.GPUs), 1 + random.IntN(len(r.GPUs)), 1 + random.IntN(40)}[random.IntN(3)]
	return l, cards, r
}

func TestRandomJobs(t *testing.T) {
	for seed := range uint64(20_000) {
		l, cards, r := randomJob(rand.New(rand.NewPCG(seed, 0)))
		p, err := Make(l, r)
		again, _ := Make(l, r)
		if err != nil || len(p.Ranks) != r.Ranks || !reflect.DeepEqual(p, again) {
			t.Fatalf("seed %d: %v, or the plan differs from call to call", seed, err)
		}
		for _, broken := range []string{gpuRules(r, p), coreRules(l, r, p), cardRules(l, cards, p)} {
			if broken != "" {
				t.Fatalf("seed %d: %s\n%+v\n%s", seed, broken, r, summary(p))
			}
		}
	}
}

func gpuRules(r Request, p Plan) string {
	var dealt []int
	users := map[int]int{}
	for i, rank := range p.Ranks {
		if size := len(rank.GPUs); size < max(len(r.GPUs)/r.Ranks, 1) || size > (len(r.GPUs)+r.Ranks-1)/r.Ranks {
			return fmt.Sprint("an uneven number of GPUs for rank ", i)
		}
		dealt = append(dealt, rank.Indexes()...)
		users[rank.GPUs[0].Index]++
	}
	if r.Ranks >= len(r.GPUs) {
		dealt = slices.Compact(dealt) // Only neighbours may share.
	} else {
		slices.Sort(dealt)
	}
	if !slices.Equal(dealt, Rank{GPUs: r.GPUs}.Indexes()) {
		return "not each GPU once, and in order"
	}
	for _, count := range users {
		if count > (r.Ranks+len(r.GPUs)-1)/len(r.GPUs) {
			return "too many ranks on a GPU"
		}
	}
	return ""
}

func coreRules(l layout.Layout, r Request, p Plan) string {
	usable, _ := usable(l, r)
	owners, coresOn, ranksNear := map[int]int{}, map[int]int{}, map[int]int{}
	for _, core := range usable {
		coresOn[core.NUMA]++
	}
	for i, rank := range p.Ranks {
		if len(rank.Cores) == 0 || len(ranges.Common(rank.CPUs(), r.CPUs)) < len(rank.CPUs()) {
			return fmt.Sprint("no CPU, or a forbidden one, for rank ", i)
		}
		for _, core := range rank.Cores {
			owners[core.CPUs[0]]++
			first := slices.IndexFunc(l.Cores, func(c layout.Core) bool { return c.L3 == core.L3 })
			if len(core.CPUs) != 2 || !p.Unreserved && core.CPUs[0] < first+r.ReserveCores {
				return fmt.Sprint("half a core, or a reserved one, for rank ", i)
			}
		}
		for _, g := range rank.GPUs {
			ranksNear[g.NUMA]++
		}
	}
	roomy := ranksNear[layout.Unknown] == 0
	for numa, count := range ranksNear {
		roomy = roomy && count <= coresOn[numa]
	}
	for _, core := range usable {
		switch count := owners[core.CPUs[0]]; {
		case count > 1 && r.Ranks <= len(usable):
			return "a shared core, while there are enough"
		case count == 0 && (r.AllCores || roomy && ranksNear[core.NUMA] > 0):
			return "an idle core"
		case count > 0 && roomy && !r.AllCores && ranksNear[core.NUMA] == 0:
			return "a core of a NUMA node without a GPU"
		}
	}
	if roomy && slices.ContainsFunc(p.Ranks, func(rank Rank) bool { return rank.Far }) {
		return "a far rank, while there is room"
	}
	if roomy && !r.AllCores && r.ReserveCores == 0 && len(r.CPUs) == 2*len(l.Cores) && r.Ranks >= len(r.GPUs) {
		return cacheRules(l, p)
	}
	return ""
}

// cacheRules holds for whole nodes: a NUMA node's ranks have equal shares in their order, within the caches' borders where that is equal.
func cacheRules(l layout.Layout, p Plan) string {
	last := map[int]int{}
	nodes := l.Cores[len(l.Cores)-1].NUMA + 1
	caches, cores := (l.Cores[len(l.Cores)-1].L3+1)/nodes, len(l.Cores)/nodes
	for i, rank := range p.Ranks {
		first, end := rank.Cores[0], rank.Cores[len(rank.Cores)-1]
		spanned := slices.DeleteFunc(slices.Clone(l.Cores), func(c layout.Core) bool { return c.L3 < first.L3 || c.L3 > end.L3 })
		neighbours := len(slices.DeleteFunc(slices.Clone(p.Ranks), func(r Rank) bool { return r.NUMA != rank.NUMA }))
		if size := len(rank.Cores); size < cores/neighbours || size > (cores+neighbours-1)/neighbours {
			return fmt.Sprint("an unequal share for rank ", i)
		}
		divides := neighbours%caches == 0 || caches%neighbours == 0
		if divides && first.L3 != end.L3 && len(spanned) != len(rank.Cores) || first.CPUs[0] < last[rank.NUMA] {
			return fmt.Sprint("cores across a cache's boundary, or out of order, for rank ", i)
		}
		last[rank.NUMA] = end.CPUs[0]
	}
	return ""
}

func cardRules(l layout.Layout, cards []layout.Card, p Plan) string {
	hasRDMA := slices.ContainsFunc(cards, func(c layout.Card) bool { return c.Kind != layout.Ethernet })
	good := slices.DeleteFunc(slices.Clone(cards), func(c layout.Card) bool { return !c.Up || hasRDMA && c.Kind == layout.Ethernet })
	for i, rank := range p.Ranks {
		ownIsDown := slices.ContainsFunc(rank.GPUs, func(g GPU) bool { return l.Cards[g.PCI].Down != "" })
		if (len(rank.Cards) == 0) != (len(good) == 0) && !ownIsDown {
			return fmt.Sprint("no card, or one out of nowhere, for rank ", i)
		}
		for _, card := range rank.Cards {
			from := rank.GPUs[0].NUMA
			nearer := func(c layout.Card) bool { return l.Distance(from, c.NUMA) < l.Distance(from, card.NUMA) }
			if !slices.ContainsFunc(good, func(c layout.Card) bool { return c.Name == card.Name }) ||
				len(rank.GPUs) == 1 && !ownIsDown && slices.ContainsFunc(good, nearer) {
				return fmt.Sprint("a dead, slow or far card for rank ", i)
			}
		}
	}
	return ""
}

func summary(p Plan) string {
	var rows []string
	for _, r := range p.Ranks {
		rows = append(rows, ranges.Format(r.Indexes())+":"+ranges.Format(r.CPUs()))
	}
	return fmt.Sprint(rows)
}

func TestChosenJobs(t *testing.T) {
	on := func(nodes ...int) []GPU {
		var gpus []GPU
		for i, numa := range nodes {
			gpus = append(gpus, GPU{Index: i, PCI: fmt.Sprint(i), NUMA: numa})
		}
		return gpus
	}
	crossed := on(0, 0, 0, 0)
	crossed[0].Links, crossed[1].Links = []int{0, 0, 3}, []int{0, 0, 0, 3}
	for name, c := range map[string]struct {
		gpus  []GPU
		cpus  string
		ranks int
		want  string
	}{
		"blocks follow the links":              {crossed, "0-31", 2, "[0,2:0-3 1,3:4-7]"},
		"and without links the NUMA nodes":     {on(0, 1, 0, 1), "0-31", 2, "[0,2:0-7 1,3:8-15]"},
		"one rank has all its GPUs' cores":     {on(0, 3), "0-31", 1, "[0-1:0-7,24-31]"},
		"equal shares come before caches":      {on(0), "0-31", 3, "[0:0-2 0:3-5 0:6-7]"},
		"a cache decides who has the odd core": {on(0, 0), "1-7", 2, "[0:1-3 1:4-7]"},
		"a scrap of a cache is no fair share":  {on(0, 0), "3-7", 2, "[0:3-5 1:6-7]"},
		"the same socket is nearest":           {on(3), "0-1,16-17", 1, "[0:16-17]"},
		"a far core beats a shared one":        {on(0, 0), "0,8-9", 2, "[0:0 1:8-9]"},
		"GPUs without a NUMA node":             {on(layout.Unknown, layout.Unknown), "0-31", 2, "[0:0-15 1:16-31]"},
	} {
		cpus, _ := ranges.Parse(c.cpus)
		p, err := Make(layoutOf(4, 2, 4), Request{GPUs: c.gpus, CPUs: cpus, Ranks: c.ranks})
		if got := summary(p); err != nil || got != c.want {
			t.Errorf("%s: %s, %v; want %s", name, got, err, c.want)
		}
	}
}

func TestRanksKeepTheCPUsThatTheyAskedFor(t *testing.T) {
	for least, want := range map[int]string{0: "[0:0 1:1 2:8-13]", 2: "[0:0,10 1:1,11 2:8-9,12-13]", 9: "[0:0,10 1:1,11 2:8-9,12-13]"} {
		gpus := []GPU{{Index: 0, PCI: "0"}, {Index: 1, PCI: "1"}, {Index: 2, PCI: "2", NUMA: 1}}
		p, err := Make(layoutOf(4, 2, 4), Request{GPUs: gpus, CPUs: []int{0, 1, 8, 9, 10, 11, 12, 13}, Ranks: 3, LeastCPUs: least})
		if got := summary(p); err != nil || got != want {
			t.Errorf("at least %d: %s, %v; want %s", least, got, err, want)
		}
	}
}
