package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/gresgen/gresgen/tests/sim"
)

func recordOf(t *testing.T, n sim.Node) string {
	return strings.TrimSpace(gresgen("", "detect", "--format", "json", "--from", write(t, t.TempDir(), "s", capture(t, n))).out)
}

func named(record, name string) string {
	return strings.Replace(record, `"name":"c1"`, `"name":"`+name+`"`, 1)
}

func withMemory(record string, less int) string {
	return strings.NewReplacer(":515625", fmt.Sprint(":", 515625-less), ":514601", fmt.Sprint(":", 514601-less)).Replace(record)
}

func TestMergeCluster(t *testing.T) {
	altered := func(fixture string, alter func(*sim.Node)) string {
		n := sim.Fixtures[fixture]()
		alter(&n)
		return recordOf(t, n)
	}
	plain := func(fixture string) string { return altered(fixture, func(*sim.Node) {}) }
	records := map[string]string{"login": plain("cpu-only")}
	good, spx := plain("mi210"), plain("mi300x")
	for i := 1; i <= 20; i++ {
		records[fmt.Sprintf("g%03d", i)] = withMemory(good, i%4*9)
	}
	records["g005"] = altered("mi210", func(n *sim.Node) { n.AMD = n.AMD[:3] })
	records["g007"] = altered("mi210", func(n *sim.Node) { delete(n.XGMI, [2]int{1, 2}) })
	records["g011"] = altered("mi210", func(n *sim.Node) { n.AMDVersion = "6.8.5" })
	records["g012"], records["g013"] = records["g011"], withMemory(good, 32768)
	records["x1"], records["x2"], records["x3"] = spx, spx, plain("mi300x-cpx")
	dir := t.TempDir()
	for name, record := range records {
		write(t, dir, "nodes/"+name+".json", named(record, name))
	}
	write(t, dir, "nodes/a100.snapshot", strings.Replace(capture(t, sim.Fixtures["a100"]()), "node c1", "node n1", 1))
	conf := write(t, dir, "slurm.conf",
		"NodeName=DEFAULT Sockets=2 CoresPerSocket=8 ThreadsPerCore=2\n"+
			"NodeName=g[001-022] RealMemory=514000 Gres=gpu:MI210:4\nNodeName=login,login2")

	all := gresgen("", "merge", dir+"/nodes", "--slurm-conf", conf).String() +
		gresgen("", "merge", dir+"/nodes", "--format", "node").String()
	all += gresgen(named(good, "g1")+named(good, "g2")+named(records["g007"], "g3"), "merge", "--format", "gres").String()
	golden(t, "testdata/golden/cluster.txt", strings.ReplaceAll(all, dir+"/", ""))
}

// Whatever carries the records, the result is the same.
func TestMergeInput(t *testing.T) {
	record := recordOf(t, sim.Fixtures["mi250x"]())
	var indented bytes.Buffer
	if err := json.Indent(&indented, []byte(record), "", "  "); err != nil {
		t.Fatal(err)
	}
	pretty := func(name string) string { return strings.Replace(indented.String(), `"c1"`, `"`+name+`"`, 1) }
	a, b, c := named(record, "a1"), named(record, "a2"), named(record, "a3")
	want := gresgen(a+"\n"+b+"\n"+c+"\n", "merge").expect(t, 0, "a[1-3]").out
	random := rand.New(rand.NewPCG(3, 4))
	interleave := func(streams ...[]string) string {
		var out strings.Builder
		for len(streams) > 0 {
			i := random.IntN(len(streams))
			out.WriteString(streams[i][0] + "\n")
			streams[i] = streams[i][1:]
			if len(streams[i]) == 0 {
				streams = slices.Delete(streams, i, i+1)
			}
		}
		return out.String()
	}
	labelled := func(label string, pieces ...string) (lines []string) {
		for _, piece := range pieces {
			lines = append(lines, label+": "+piece)
		}
		return lines
	}
	srun := func(label, record string) (lines []string) {
		for piece := range slices.Chunk([]byte(record), 1024) {
			lines = append(lines, labelled(label, string(piece), []string{"gresgen: warning: x {", "libfoo: \"odd", ""}[random.IntN(3)])...)
		}
		return lines
	}
	noise := []string{"pdsh@sms: a9: ssh exited with exit code 255", "a9: ssh: connect to host a9 port 22: No route to host",
		`{"level":"warning"}`, `{"other":1}`}
	inputs := []string{
		a + b + " " + c, "[" + a + ",\n" + b + "," + c + "]", pretty("a1") + pretty("a2") + "\n" + c + "\n" + c,
		"\ufeff" + a + "\r\n\r\n\ufeff" + strings.ReplaceAll(pretty("a2"), "\n", "\r\n") + "\r\nno line end" + c,
	}
	for range 50 {
		inputs = append(inputs, interleave(srun(" 0", a), srun(" 9", b), srun("10", c), noise[:2]),
			interleave(labelled("a1", a), labelled("a2.ib", strings.Split(pretty("a2"), "\n")...),
				labelled("a3", strings.Split(pretty("a3"), "\n")...), noise))
	}
	for _, input := range inputs {
		if got := gresgen(input, "merge"); got.out != want || got.code != 0 {
			t.Fatalf("%.3000s\ngives\n%s", input, got)
		}
	}
	gresgen(strings.Join(noise, "\n")+"\n"+a, "merge").expect(t, 0, "skipped 4 lines")

	for input, says := range map[string]string{
		a[:2000] + "\n" + b + "\n":                         "stdin:1: the record of a1 is cut off",
		"x: " + a[:10] + "\n" + b:                          "stdin:1: the record of x is cut off",
		a[:2000] + b:                                       "the record of a1 is cut off",
		pretty("a1")[:900] + "\n" + pretty("a2"):           "the record of a1 is cut off",
		b + "\ngresgen-snapshot 1\nnode s1\n":              "stdin:2: the record of s1 is cut off",
		b + "\ngresgen-snapshot 1\rnode s1\rend\r":         "stdin:2: the record of a node has lines that end in CR alone",
		b + "\n" + withMemory(b, 1):                        "stdin:2: a second record of a2 differs from the one at stdin:1",
		b + strings.Replace(a, `:1,`, `:9,`, 1):            "the record of a1 is unusable: the node record has version 9",
		b + "\n" + strings.Repeat("{", 100):                "is cut off",
		b + strings.Replace(a, `"cpus":128`, `"cpus":`, 1): "the record of a1 is unusable: byte",
	} {
		gresgen(input, "merge", "--format", "node").expect(t, exitUsage, says, "NodeName=a2 ")
	}
	gresgen("", "merge").expect(t, exitUsage, "no node's record")
	gresgen("", "merge", "/dev/zero").expect(t, exitUsage, "past the limit of 8 MiB")
}

// pdsh writes stdout in blocks, so with 2>&1 a line of stderr can land anywhere in a record.
func TestMergeMendsTornRecords(t *testing.T) {
	record := recordOf(t, sim.Fixtures["mi210"]())
	a, b := "n1: "+named(record, "n1")+"\n", "n11: "+named(record, "n11")+"\n"
	const warning, dead = "n11: gresgen: warning: a \"{\" [code]\n", "n9: ssh: connect to host n9 port 22: No route to host\n"
	const exited = "pdsh@n1: n9: ssh exited with exit code 255\n"
	want := gresgen(a+b, "merge").expect(t, 0, "n[1,11]").out
	mends := func(input string, says ...string) {
		t.Helper()
		if got := gresgen(input, "merge").expect(t, 0, says...); got.out != want {
			t.Fatalf("%s\ngives\n%s", input, got)
		}
	}
	for at := range len(a) {
		mends(a[:at] + warning + a[at:] + b)
	}
	mends(b+a[:500]+dead+warning+a[500:900]+warning+a[900:]+exited, "skipped 4 lines", "n9: ssh: connect to host")
	mends(dead+a[:500]+exited+a[500:]+b[:700]+dead+b[700:], "skipped 3 lines")
	// A record in several lines is not torn, though its first line holds a ": ".
	mends(strings.Replace(a, `"name":"n1",`, "\"name\": \"n1\",\n"+warning+"n1: ", 1) + b)

	// Where the line's start is in doubt, no guess may end up in the record.
	inType := strings.Index(a, `"mi210"`) + len(`"mi2`)
	for _, input := range []string{
		a[:inType] + "gn11: busy\n" + a[inType:] + b + "gn11: busy\n",
		a[:inType] + "stranger: n11: busy\n" + a[inType:] + b,
		a[:inType] + "stranger: busy\n" + a[inType:] + b,
	} {
		gresgen(input, "merge", "--format", "node").expect(t, exitUsage, "stdin:1: the record of n1 is cut off", "NodeName=n11 ")
	}
}

func FuzzMerge(f *testing.F) {
	record := contentOf(f, "../../gres/testdata/node-v1.json")
	f.Add(record + named(record, "c2"))
	f.Add(" 1: " + record[:1024] + "\nsrun: x\n 1: " + record[1024:])
	f.Add("a: " + record[:900] + "b: x\n" + record[900:] + "\nb: y\n")
	f.Add(`{"format":"gresgen-health","version":1,"node":"a","findings":[{"severity":"error","device":"x"}],` +
		`"history":[{"keeps_failing":true}]}`)
	f.Add("a: gresgen-snapshot 1\na: node a\na: dir /sys/bus/pci/devices\na: end\n")
	f.Fuzz(func(t *testing.T, input string) {
		if r := gresgen(input, "merge"); r.code != 0 && r.code != exitUsage || strings.Contains(r.String(), "\x1b") {
			t.Fatalf("%q", r)
		}
		for line := range strings.Lines(gresgen(input, "merge", "--format", "node").out + gresgen(input, "merge", "--format", "gres").out) {
			if !strings.HasPrefix(line, "NodeName=") && line != "\n" && line != "# Written by gresgen merge.\n" {
				t.Fatalf("a foreign line %q", line)
			}
		}
	})
}
