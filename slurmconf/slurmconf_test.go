package slurmconf

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/gresgen/gresgen/gres"
)

// files writes names and contents in turn, and returns the path of the first.
func files(t testing.TB, pairs ...string) string {
	t.Helper()
	dir := t.TempDir()
	for pair := range slices.Chunk(pairs, 2) {
		path := filepath.Join(dir, pair[0])
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(pair[1]), 0o644)); err != nil {
			t.Fatal(err)
		}
	}
	return filepath.Join(dir, pairs[0])
}

func TestHostListMatchesWithoutExpanding(t *testing.T) {
	list, err := ParseHostList("login,c[01-16,20],r[1-999999999]n[1-999999999]-ib,x[1-20]0[1-2]")
	if err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]bool{"login": true, "c01": true, "c20": true, "r5n123456789-ib": true, "x1002": true,
		"c1": false, "c17": false, "c001": false, "r5n0-ib": false, "r5n1": false, "": false} {
		if list.Contains(name) != want {
			t.Errorf("Contains(%q) is %t", name, !want)
		}
	}
	if _, err := list.Expand(); !errors.Is(err, ErrLimit) {
		t.Errorf("Expand: %v", err)
	}
	for _, bad := range []string{"c[1-", "c1]", "c[]", "c[2-1]", "c[a]", "c[1, 2]", "c[1[2]]", "c[+1]"} {
		if _, err := ParseHostList(bad); err == nil {
			t.Errorf("%q is accepted", bad)
		}
	}
}

func TestFold(t *testing.T) {
	if got, want := Fold(strings.Fields("c10 c9 c9 r10n1 r2n1 r2n2 g001 g003 g002 login c")),
		"c,c[9-10],g[001-003],login,r2n[1-2],r10n1"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestReadConfig(t *testing.T) {
	path := files(t, "slurm.conf",
		"ClusterName=Big\nslurmdparameters = numa_node_as_socket\nNodeName=DEFAULT CoresPerSocket=16 \\ # more\n"+
			"  ThreadsPerCore=2 Gres=gpu:a:2,gpu:3g.20gb,shard:2K\ninclude\tsub/%c.conf\nPrologFlags=\n",
		"sub/big.conf", "NodeName=g[1-4] NodeHostname=host[5-8] Boards=2 SocketsPerBoard=2 Features=\"a b\\#\"\nInclude more.conf\n",
		"sub/more.conf", "\nNODENAME=p1 Procs=64 RealMemory=1000 Gres=gpu:no_consume:4")
	c, err := ReadConfig(path)
	if err != nil || c.Problems() != nil {
		t.Fatal(err, c)
	}
	dir := filepath.Dir(path)
	for name, want := range map[string]*gres.Declared{
		"g3": {Position: gres.Position{File: dir + "/sub/big.conf", Line: 1}, Listed: true, SocketUnit: "numa",
			Geometry: gres.Geometry{CPUs: 128, Sockets: 4, CoresPerSocket: 16, ThreadsPerCore: 2},
			Gres: []gres.Resource{{Name: "gpu", Type: "a", Count: 2}, {Name: "gpu", Type: "3g.20gb", Count: 1},
				{Name: "shard", Count: 2048}}},
		"p1": {Position: gres.Position{File: dir + "/sub/more.conf", Line: 2}, Listed: true, SocketUnit: "numa", RealMemory: 1000,
			Geometry: gres.Geometry{CPUs: 64, Sockets: 2, CoresPerSocket: 16, ThreadsPerCore: 2},
			Gres:     []gres.Resource{{Name: "gpu", Count: 4}}},
		"g5": {Position: gres.Position{File: path}, SocketUnit: "numa"},
	} {
		if diff := cmp.Diff(want, c.Declared(name)); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
	for host, want := range map[string]string{"host7.example.com": "g3", "p1": "p1", "g1": ""} {
		if got := c.NodeName(host); got != want {
			t.Errorf("NodeName(%s) is %q, want %q", host, got, want)
		}
	}
}

var withoutPosition = cmpopts.IgnoreFields(Record{}, "Position")

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const clean = "NodeName=c[1-2] Name=gpu Type=b File=/dev/g[2-3] Cores=4-7\nName=gpu Type=a \\\n File=/dev/g1\n"
	want := []Record{{Name: "gpu", Type: "a", Files: []string{"/dev/g1"}},
		{Name: "gpu", Type: "b", Files: []string{"/dev/g2", "/dev/g3"}, Cores: "4-7"}}
	for name, content := range map[string]string{
		"clean": clean, "CRLF": strings.ReplaceAll(clean, "\n", "\r\n"), "tabs": strings.ReplaceAll(clean, " ", "\t"),
		"no last line end": strings.TrimSpace(clean), "spaces": strings.NewReplacer("=", " = ", "\n", "  \n").Replace(clean),
		"comments": "# 显卡 — видеокарты \xe9\n\n" + strings.Replace(clean, "\n", " # a=b\n\n", 1), "BOM": "\ufeff" + clean,
		"case and quotes": strings.NewReplacer("Name=gpu", "NAME=gpu", "File", "files", "Cores=4-7", `cpus="4-7"`).Replace(clean),
		"UTF-16":          "\xff\xfe" + strings.Join(strings.Split(clean, ""), "\x00") + "\x00",
	} {
		conf, err := ReadGresConf(files(t, "gres.conf", content), "c2", nil)
		if err != nil {
			t.Fatal(name, err)
		}
		// Slurm dies on a byte-order mark, so that is read, and reported too.
		if diff := cmp.Diff(want, conf.Records, withoutPosition); diff != "" ||
			(len(conf.Problems) > 0) != (name == "BOM" || name == "UTF-16") {
			t.Errorf("%s: %v\n%s", name, conf.Problems, diff)
		}
	}
}

func TestLimits(t *testing.T) {
	var deep, wide []string
	for i := range 20 {
		deep = append(deep, fmt.Sprint(i), fmt.Sprint("Include ", i+1))
	}
	for i := range 10 {
		wide = append(wide, fmt.Sprint(i), strings.Repeat(fmt.Sprint("Include ", i+1, "\n"), 100))
	}
	for name, path := range map[string]string{
		"loop": files(t, "a", "Include b", "b", "Include ./a"), "depth": files(t, deep...), "fan-out": files(t, wide...),
		"endless": "/dev/zero",
		"range":   files(t, "a", "Name=gpu File=/dev/g[0-999999999]"), "long line": files(t, "a", strings.Repeat("Name=gpu \\\n", 200_000)),
		"brackets":   files(t, "a", "NodeName="+strings.Repeat("[1-2]", 9)),
		"many files": files(t, "a", strings.Repeat("Name=gpu File=/dev/g[1-60000]\n", 1000)),
	} {
		if _, err := ReadGresConf(path, "c1", nil); !errors.Is(err, ErrLimit) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestWhatWeRenderWeReadBack(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 300 {
		n := gres.New(fmt.Sprintf("n%03d", random.IntN(2000)))
		g := gres.Geometry{Sockets: 1 + random.IntN(4), CoresPerSocket: 2 + random.IntN(60), ThreadsPerCore: 1 + random.IntN(2)}
		g.CPUs = g.Cores() * g.ThreadsPerCore
		n.CPU.Geometry, n.MemoryMiB = g, 1000+random.IntN(1<<20)
		count := random.IntN(12)
		for i := range count {
			gpu := gres.GPU{Vendor: gres.AMD, PCI: fmt.Sprint(i), Model: []string{"mi210", "w7900", "x1.5g"}[random.IntN(3)],
				RuntimeIndex: i,
				Files:        []string{fmt.Sprint("/dev/dri/renderD", 190-i)}, LocalCores: fmt.Sprint(random.IntN(g.Cores())),
				Links: slices.Repeat([]int{1}, count)}
			gpu.Links[i] = -1
			n.GPUs = append(n.GPUs, gpu)
		}
		shards := random.IntN(3)
		n.Follow(nil, gres.Policy{ShardsPerGPU: &shards})

		config, err1 := ReadConfig(files(t, "slurm.conf", "GresTypes=gpu,shard\n"+NodeLine(n.Name, n.Slurm)))
		conf, err2 := ReadGresConf("f", n.Name, map[string]string{"f": Fragment(n)})
		if err := errors.Join(err1, err2); err != nil {
			t.Fatal(err)
		}
		n.Declared = config.Declared(n.Name)
		read := gres.Slurm{Geometry: n.Declared.Geometry, RealMemory: n.Declared.RealMemory, Gres: n.Declared.Gres}
		diff := cmp.Diff(gres.Slurm{Geometry: g, RealMemory: n.Slurm.RealMemory, Gres: n.Slurm.Gres}, read) +
			cmp.Diff(Records(n), conf.Records, withoutPosition, cmpopts.EquateEmpty())
		if findings := Check(n, Setup{Config: config, GresConf: conf}); diff != "" || len(findings) > 0 {
			t.Fatalf("%s%s%v", Fragment(n), diff, findings)
		}
	}
}

func FuzzHostList(f *testing.F) {
	f.Add("c[01-16,20],r[1-2]n[9-10]x,a")
	f.Fuzz(func(t *testing.T, written string) {
		list, err := ParseHostList(written)
		if err != nil || list.count() > 300 {
			return
		}
		names, _ := list.Expand()
		for i, name := range names {
			if place := list.index(name); place < 0 || names[place] != name || list.at(i) != name {
				t.Fatalf("%q is number %d, and found at %d", name, i, place)
			}
		}
		folded, err := ParseHostList(Fold(names))
		again, _ := folded.Expand()
		slices.Sort(names)
		slices.Sort(again)
		if err != nil || !slices.Equal(slices.Compact(names), again) {
			t.Fatalf("%q folds to %q, which is %q (%v)", names, Fold(names), again, err)
		}
	})
}

func FuzzFiles(f *testing.F) {
	f.Add("GresTypes=gpu\nNodeName=DEFAULT CPUs=8\nNodeName=c[1-2] NodeHostname=h[1-2] Sockets=2 CoresPerSocket=4 Gres=gpu:a:2,shard:1K",
		"AutoDetect=rsmi\nNodeName=c1 Name=gpu Type=a File=/dev/g0 Cores=0-3 Links=-1,1 \\\n Flags=\"amd_gpu_env\" # x\n"+
			"Name=gpu Type=a MultipleFiles=/dev/g1,/b Count=1")
	f.Fuzz(func(t *testing.T, slurmConf, gresConf string) {
		if strings.Contains(strings.ToLower(strings.ReplaceAll(slurmConf+gresConf, `\`, "")), "clude") {
			return // It could name any file of this machine.
		}
		config, err1 := ReadConfig(files(t, "slurm.conf", slurmConf))
		conf, err2 := ReadGresConf("f", "c1", map[string]string{"f": gresConf})
		if err := errors.Join(err1, err2); err != nil {
			if !errors.Is(err, ErrLimit) {
				t.Fatal(err)
			}
			return
		}
		config.NodeName("h1")
		n := gres.New("c1")
		n.CPU.Geometry = gres.Geometry{CPUs: 8, Sockets: 2, CoresPerSocket: 4, ThreadsPerCore: 1}
		for i, links := range [][]int{{-1, 1}, {1, -1}} {
			n.GPUs = append(n.GPUs, gres.GPU{Vendor: gres.AMD, Model: "a", Files: []string{fmt.Sprint("/dev/g", i)}, RuntimeIndex: i,
				LocalCores: "0-3", Links: links})
		}
		n.Follow(config.Declared("c1"), gres.Policy{})
		for _, finding := range Check(n, Setup{Config: config, GresConf: conf}) {
			if finding.File == "" || finding.Remedy == "" || strings.Contains(finding.Message, "\n") {
				t.Fatalf("a finding without place or remedy: %#v", finding)
			}
		}
	})
}
