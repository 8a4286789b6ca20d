package slurmconf

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gresgen/gresgen/gres"
)

// errorsOf checks some files against a node with the GPUs /dev/g0 and /dev/g1. It returns each error as "code:effect".
func errorsOf(t *testing.T, release gres.Release, declared, gresConf string) string {
	t.Helper()
	slurmConf := "GresTypes=gpu,shard,nic\nNodeName=c1 Sockets=2 CoresPerSocket=4 Gres=" + declared
	path := files(t, "slurm.conf", slurmConf, "gres.conf", gresConf)
	config, err := ReadConfig(path)
	if err != nil {
		t.Fatal(err)
	}
	conf, err := ReadGresConf(filepath.Join(filepath.Dir(path), "gres.conf"), "c1", nil)
	if err != nil {
		t.Fatal(err)
	}
	n := gres.New("c1")
	n.CPU.Geometry, n.SlurmRelease = gres.Geometry{CPUs: 8, Sockets: 2, CoresPerSocket: 4, ThreadsPerCore: 1}, release
	for i := range 2 {
		n.GPUs = append(n.GPUs, gres.GPU{Vendor: gres.AMD, PCI: fmt.Sprint(i), Model: "a", RuntimeIndex: i, LocalCores: "0-3",
			Files: []string{fmt.Sprint("/dev/g", i)}})
	}
	n.Follow(config.Declared("c1"), gres.Policy{})
	var found []string
	for _, f := range Check(n, Setup{Config: config, GresConf: conf}) {
		if f.Severity == gres.Error {
			found = append(found, f.Code+":"+string(f.Effect))
		}
	}
	slices.Sort(found)
	return strings.Join(found, " ")
}

func TestWhatSlurmMakesOfTheLines(t *testing.T) {
	const gpus = "Name=gpu Type=a File=/dev/g[0-1]"
	for name, c := range map[string]struct{ declared, gresConf, want string }{
		"right":                    {"gpu:a:2", gpus, ""},
		"Count is no number":       {"gpu:a:2", gpus + " Count=many", "count:slurmd-dies"},
		"Count against File":       {"gpu:a:2", gpus + " Count=3", "count:slurmd-dies"},
		"no File":                  {"gpu:a:2", "Name=gpu Type=a Count=2", "gpu-unlisted: no-file:node-invalid"},
		"no File, only a count":    {"gpu:a:2", "Name=gpu Type=a Count=2 Flags=CountOnly", "gpu-unlisted: no-file:"},
		"both kinds of File":       {"gpu:a:2", gpus + " MultipleFiles=/dev/a,/dev/b", "syntax:slurmd-dies"},
		"an unknown key":           {"gpu:a:2", gpus + " Colour=red", "syntax:slurmd-dies"},
		"junk":                     {"gpu:a:2", gpus + " junk", "syntax:slurmd-dies"},
		"a broken host list":       {"gpu:a:2", "NodeName=c[1 " + gpus, "syntax:slurmd-dies"},
		"a line without Name":      {"gpu:a:2", gpus + "\nNodeName=c1 Type=a", "syntax:"},
		"an unknown AutoDetect":    {"gpu:a:2", gpus + "\nAutoDetect=magic", "autodetect:"},
		"AutoDetect on a GPU line": {"gpu:a:2", gpus + " AutoDetect=off", "autodetect:"},
		"two AutoDetects":          {"gpu:a:2", "NodeName=c1 AutoDetect=off\nNodeName=c1 AutoDetect=rsmi", "autodetect:slurmd-dies"},
		"a MIG type":               {"gpu:1g.5gb:2", "Name=gpu Type=1g.5gb File=/dev/g[0-1]", "mig-type:"},
		"Links without -1":         {"gpu:a:2", gpus + " Links=1,1", "links:"},
		"Links with a word":        {"gpu:a:2", gpus + " Links=-1,x", "links:"},
		"shards":                   {"gpu:a:2,shard:8", gpus + "\nName=shard Count=8", ""},
		"shards without a GPU":     {"shard:8", "", "gpu-unlisted: shards:slurmd-dies"},
		"shards of another type":   {"gpu:a:2,shard:b:8", gpus, "shards:node-invalid"},
		"uneven shards":            {"gpu:a:2,shard:7", gpus + "\nName=shard Count=7 File=/dev/g[0-1]", "shards:node-invalid"},
		"a card too few":           {"gpu:a:2,nic:2", gpus + "\nName=nic File=/dev/n0", "count:"},
		"a card twice":             {"gpu:a:2,nic:2", gpus + "\nName=nic File=/dev/n0,/dev/n0", "file-twice:"},
	} {
		if got := errorsOf(t, "24.11", c.declared, c.gresConf); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestCoresByRelease(t *testing.T) {
	for release, want := range map[gres.Release]string{"": "cores:", "23.11": "cores:", "24.11": "cores:node-invalid"} {
		if got := errorsOf(t, release, "gpu:a:2", "Name=gpu Type=a File=/dev/g[0-1] Cores=0-1"); got != want {
			t.Errorf("half a socket on %q: got %q, want %q", release, got, want)
		}
	}
}
