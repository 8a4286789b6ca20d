package check_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/node/check"
	"github.com/gresgen/gresgen/internal/node/inspect"
	"github.com/gresgen/gresgen/tests/sim"
)

const (
	mi210    = "NodeName=c1 Sockets=2 CoresPerSocket=8 ThreadsPerCore=2 "
	include  = "Include FRAGMENT"
	allFour  = "Name=gpu Type=mi210 File=/dev/dri/renderD[128-131]"
	harmless = "harms: []"
)

func judge(t *testing.T, c check.Checker) check.Judge {
	t.Helper()
	return check.Judge{View: look(t, c), Policy: c.Options.Policy, Devices: check.Live(c.Machine), Path: c.Dir.Fragment()}
}

// describe returns a candidate's lines without the comments, its notes and the effects of its harms.
func describe(c check.Candidate) string {
	var b strings.Builder
	for line := range strings.Lines(c.Fragment) {
		if !strings.HasPrefix(line, "#") {
			b.WriteString(line)
		}
	}
	fmt.Fprintf(&b, "%d GPU lines, %d notes\n", strings.Count(b.String(), "Name=gpu"), len(c.Notes))
	for _, note := range c.Notes {
		fmt.Fprintln(&b, note)
	}
	var effects []gres.Effect
	for _, harm := range c.Harms {
		effects = append(effects, harm.Effect)
	}
	return b.String() + fmt.Sprint("harms: ", effects)
}

func TestBestFragment(t *testing.T) {
	trees := map[string]*sim.Tree{"mi210": sim.Build(t, sim.Fixtures["mi210"]()), "cpu-only": sim.Build(t, sim.Fixtures["cpu-only"]())}
	for _, c := range []struct {
		name, fixture, declared, gresConf string
		want                              []string
	}{
		{"nothing is wrong", "mi210", "Gres=gpu:mi210:4,shard:16", include, []string{
			"NodeName=c1 AutoDetect=off\n", "renderD131 Cores=8-15 Links=1,1,1,-1 ",
			"Name=shard Count=16\n", "4 GPU lines, 0 notes", harmless}},
		{"the site has a shard line", "mi210", "Gres=gpu:mi210:4,shard:16", "Name=shard Count=16\n" + include, []string{
			"!Name=shard Count", "Cores=0-7 Links=", "AutoDetect=off", "4 GPU lines, 1 notes", "leaves out its shard line", harmless}},
		{"the Include is still to be added", "mi210", "Gres=gpu:mi210:4,shard:16", "Name=shard Count=16", []string{
			"!Name=shard Count", "4 GPU lines, 1 notes", harmless}},
		{"the site has GPU lines", "mi210", "Gres=gpu:mi210:4", allFour + "\n" + include, []string{
			"0 GPU lines, 1 notes", "!AutoDetect", "gres.conf:1", "GPU 0 has Cores=(none) where gresgen would write 0-7", harmless}},
		{"the site lists fewer GPUs", "mi210", "Gres=gpu:mi210:2", strings.Replace(allFour, "131", "129", 1) + "\n" + include, []string{
			"0 GPU lines", "you list 2 GPU files where gresgen finds 4"}},
		{"the site's GPU lines are for another node", "mi210", "Gres=gpu:mi210:4", "NodeName=c2 " + allFour + "\n" + include, []string{
			"4 GPU lines, 0 notes", harmless}},
		{"a reduction would not help", "mi210", "Gres=gpu:mi210:5", include, []string{
			"Cores=0-7 Links=", "4 GPU lines, 0 notes", "harms: [node-invalid]"}},
		{"shards of another GPU type", "mi210", "Gres=gpu:h100:4,shard:16", include, []string{"!slurmd-dies", "node-invalid"}},
		{"no GPU", "cpu-only", "Gres=gpu:mi210:4", include, []string{"0 GPU lines, 0 notes", "harms: [node-invalid]"}},
		{"shards without any GPU", "cpu-only", "Gres=gpu:mi210:4,shard:16", include, []string{
			"Name=gpu Type=mi210 File=/dev/full Cores=0 Links=-1,0\n", "error: the fragment has no GPUs, to keep slurmd alive",
			"!slurmd-dies", "node-invalid"}},
		{"mps without its only GPU", "cpu-only", "Gres=gpu:1,mps:100", include, []string{"File=/dev/full", "!slurmd-dies", "node-invalid"}},
		{"the site's own mistake is fatal", "mi210", "Gres=gpu:mi210:4", "Colour=red\n" + include, []string{
			"4 GPU lines, 0 notes", "slurmd-dies"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			j := judge(t, checker(trees[c.fixture], "23.11", mi210+c.declared, c.gresConf))
			sim.Match(t, describe(j.Best(t.Context())), c.want...)
		})
	}
}

func TestOrderOfHarms(t *testing.T) {
	dies, invalid, dropsGPUs := gres.Finding{Effect: gres.SlurmdDies}, gres.Finding{Effect: gres.NodeInvalid}, gres.Finding{}
	bestFirst := [][]gres.Finding{nil, {dropsGPUs}, {dropsGPUs, dropsGPUs}, {invalid}, {invalid, invalid}, {dies}, {dies, invalid}}
	for i, a := range bestFirst {
		for j, b := range bestFirst {
			if got := (check.Candidate{Harms: a}).Better(check.Candidate{Harms: b}); got != (i < j) {
				t.Errorf("number %d is better than number %d: %t", i, j, got)
			}
		}
	}
}

func TestBestFragmentWithoutADeclaration(t *testing.T) {
	c := checker(sim.Build(t, sim.Fixtures["mi210"]()), "", "", "")
	c.Slurm = inspect.Known{Name: "c1", Unknown: true, Declared: &gres.Declared{GresConfUnread: true}}
	shards := 2
	c.Options.Policy.ShardsPerGPU = &shards
	sim.Match(t, describe(judge(t, c).Best(t.Context())),
		"4 GPU lines, 1 notes", "leaves out Cores, Links and shards", "!Cores=", "!Links=", "!Name=shard", "!NodeName=", harmless)
}

func TestFragmentWithoutGPUs(t *testing.T) {
	tree := sim.Build(t, sim.Fixtures["mi210"]())
	for _, c := range []struct{ declared, gresConf, want string }{
		{"Gres=gpu:4", include, "0 GPU lines"},
		{"Gres=gpu:4,shard:8", include, "File=/dev/full"},
		{"Gres=gpu:4,shard:8", "AutoDetect=rsmi\n" + include, "0 GPU lines"}, // Slurm may find the GPUs itself.
	} {
		got := judge(t, checker(tree, "23.11", mi210+c.declared, c.gresConf)).WithoutGPUs(t.Context(), gres.New("c1"), "of a test")
		sim.Match(t, describe(got), c.want)
		sim.Match(t, got.Fragment, "# No GPUs, because of a test")
	}
}
