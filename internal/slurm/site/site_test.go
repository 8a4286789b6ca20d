package site

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/slurm/scontrol"
)

// fakeScontrol answers from the files beside it. Each call of `show node` uses up the file fails-once.
const fakeScontrol = `#!/bin/sh
cd "$(dirname "$0")"
if [ -e down ] || { [ "$2" = node ] && rm fails-once 2>/dev/null; }; then echo 'Unable to contact slurm controller' >&2; exit 1; fi
case $2 in
aliases) echo gpu7 ;;
config) printf 'SLURM_VERSION = 24.11.5\nSlurmdParameters = l3cache_as_socket\nSlurmdSpoolDir = %s/spool\n' "$PWD" ;;
node) cat "node-$3" || { echo "Node $3 not found"; exit 1; } ;;
esac
`

// fakeSlurmd fetches the controller's files for -G, and then fails as the real one does.
const fakeSlurmd = `#!/bin/sh
cd "$(dirname "$0")"
if [ "$1" = -V ]; then echo slurm 23.02.7; exit; fi
cp controller.conf running.conf
exit 1
`

// node is a configless node in a folder. Each source declares a different GPU type, which tells where an answer came from.
type node struct {
	Source
	t   *testing.T
	dir string
}

func newNode(t *testing.T) *node {
	n := &node{t: t, dir: t.TempDir()}
	cache, spoolDirs := runningCache, usualSpoolDirs
	t.Cleanup(func() { runningCache, usualSpoolDirs = cache, spoolDirs })
	runningCache, usualSpoolDirs = n.dir+"/running.conf", []string{n.dir + "/spool"}
	t.Setenv("PATH", n.dir+":"+os.Getenv("PATH"))
	t.Setenv("SLURM_CONF", "")
	t.Setenv("SLURM_CONF_SERVER", "")
	n.put("scontrol", fakeScontrol)
	n.put("slurmd", fakeSlurmd)
	n.declare("controller.conf", "fetched")
	n.register("IDLE")
	n.Source = Source{Name: "gpu7", Control: scontrol.Client{Program: n.dir + "/scontrol", Timeout: time.Minute},
		LastKnown: func() *LastKnown { return nil }, reading: &slowRead{}}
	return n
}

func (n *node) put(name, content string) {
	path := filepath.Join(n.dir, name)
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(content), 0o755)); err != nil {
		n.t.Fatal(err)
	}
}

func (n *node) declare(file, gpuType string) {
	n.put(file, "GresTypes=gpu\nNodeName=gpu7 Gres=gpu:"+gpuType+":4\n")
}

func (n *node) register(state string) {
	n.put("node-gpu7", "NodeName=gpu7 CoresPerSocket=8\n   Gres=gpu:record:4(S:0-1)\n   RealMemory=1000 Sockets=2\n   State="+state+"\n")
}

// The changes that a case can make.
var (
	down     = func(n *node) { n.put("down", "") }
	invalid  = func(n *node) { n.register("IDLE+DRAIN+INVALID_REG") }
	spooled  = func(n *node) { n.declare("spool/conf-cache/slurm.conf", "spooled") }
	running  = func(n *node) { n.declare("running.conf", "running") }
	ignored  = func(n *node) { n.Unfollowed = true }
	missing  = func(n *node) { n.Conf = n.dir + "/nowhere.conf" }
	noClient = func(n *node) { n.Control.Program = n.dir + "/nothing" }
	local    = func(n *node) { n.declare("slurm.conf", "local"); n.Conf = n.dir + "/slurm.conf" }
	stored   = func(n *node) {
		last := &gres.Node{Name: "gpu7", SlurmRelease: "24.05",
			Declared: &gres.Declared{Listed: true, Gres: []gres.Resource{{Name: "gpu", Type: "stored", Count: 4}}}}
		n.LastKnown = func() *LastKnown { return &LastKnown{Node: last, ControllersRelease: true} }
	}
)

type changes []func(*node)

func (c changes) apply(n *node) *node {
	for _, change := range c {
		change(n)
	}
	return n
}

// describe returns a site's name, GPU type, release and finding codes.
func describe(s Site) string {
	words := []string{s.Name}
	if s.Declared != nil {
		words = append(words, s.Declared.GPUTypes()...)
	}
	words = append(words, string(s.Release))
	if s.Unknown {
		words = append(words, "unknown")
	}
	if s.Unfollowed {
		words = append(words, "unfollowed")
	}
	for _, f := range s.Findings {
		words = append(words, f.Code)
	}
	return strings.Join(strings.Fields(strings.Join(words, " ")), " ")
}

func TestLearnTakesTheBestSource(t *testing.T) {
	fetched := "gpu7 fetched 24.11"
	if os.Geteuid() != 0 {
		fetched = "gpu7 record 24.11" // Only root can run slurmd.
	}
	for _, c := range []struct {
		name    string
		changes changes
		query   Query
		want    string
	}{
		{"the controller's record", nil, Query{}, "gpu7 record 24.11"},
		{"the controller knows the name", changes{func(n *node) { n.Name = "" }}, Query{}, "gpu7 record 24.11"},
		{"a new dynamic node", changes{func(n *node) { n.Name = "new" }}, Query{}, "new 24.11"},
		{"the record beats old files", changes{spooled, stored}, Query{}, "gpu7 record 24.11"},
		{"fresh files beat the record", changes{spooled}, Query{FetchFiles: true}, fetched},
		{"a failed fetch", changes{running, func(n *node) { n.put("slurmd", "#!/bin/sh\nexit 1") }},
			Query{FetchFiles: true}, "gpu7 record 24.11"},
		{"files are preferred", changes{running}, Query{PreferFiles: true}, "gpu7 running 23.02"},
		{"files only", changes{running}, Query{FilesOnly: true}, "gpu7 running"},
		{"files only, and there are none", nil, Query{FilesOnly: true}, "gpu7"},

		{"invalid, with files", changes{invalid, spooled, stored}, Query{}, "gpu7 spooled 24.11 slurm-remembered"},
		{"invalid, with a stored node", changes{invalid, stored}, Query{}, "gpu7 stored 24.11 slurm-remembered"},
		{"invalid, with nothing", changes{invalid}, Query{}, "gpu7 24.11 unknown slurm-unreachable"},

		{"down, with files", changes{down, spooled}, Query{}, "gpu7 spooled 23.02 slurm-remembered"},
		{"down, with files and a stored release", changes{down, spooled, stored}, Query{}, "gpu7 spooled 24.05 slurm-remembered"},
		{"down, with a stored node", changes{down, stored}, Query{}, "gpu7 stored 24.05 slurm-remembered"},
		{"down, with another node stored", changes{down, stored, func(n *node) { n.Name = "new" }}, Query{},
			"new 23.02 unknown slurm-unreachable"},
		{"down, with nothing", changes{down}, Query{}, "gpu7 23.02 unknown slurm-unreachable"},
		{"back in a moment", changes{func(n *node) { n.put("fails-once", "") }}, Query{WaitForController: true}, "gpu7 record 24.11"},
		{"no Slurm", changes{noClient, stored}, Query{WaitForController: true}, "gpu7 23.02 no-slurm"},

		{"a local file", changes{local, running}, Query{}, "gpu7 local 23.02"},
		{"it is gone", changes{missing}, Query{}, "gpu7 23.02 unknown slurm-unreachable"},
		{"it is gone, with a stored node", changes{missing, stored}, Query{}, "gpu7 stored 24.05 slurm-remembered"},
		{"a leftover file", changes{func(n *node) { n.leftover, n.Control.Server = "/etc/slurm/slurm.conf", "sms" }}, Query{},
			"gpu7 record 24.11 conf-leftover"},
		{"follow_slurm = no", changes{ignored, local}, Query{}, "gpu7 23.02"},
		{"follow_slurm = no, in the hook", changes{ignored, local}, Query{FetchFiles: true}, "gpu7 local 23.02 unfollowed"},
	} {
		t.Run(c.name, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
			defer cancel()
			site, err := c.changes.apply(newNode(t)).Learn(ctx, c.query)
			if got := describe(site); err != nil || got != c.want {
				t.Errorf("got %q, %v; want %q\n%v", got, err, c.want, site.Findings)
			}
		})
	}
}

func TestTheControllersRecord(t *testing.T) {
	n := changes{spooled}.apply(newNode(t))
	n.put("spool/conf-cache/gres.conf", "NodeName=gpu7 AutoDetect=rsmi")
	site, _ := n.Learn(t.Context(), Query{})
	d := site.Declared
	got := fmt.Sprintln(d.Geometry.Sockets, d.Geometry.CoresPerSocket, d.RealMemory, d.SocketUnit, d.AutoDetect, d.GresConfUnread)
	if want := "2 8 1000 l3 rsmi true\n"; got != want || !site.ControllersRelease || site.SpoolDir != n.dir+"/spool" {
		t.Errorf("got %q, want %q, in %+v", got, want, site)
	}
}

func TestANamedFileMustBeReadable(t *testing.T) {
	n := changes{missing, stored}.apply(newNode(t))
	n.explicit = true
	if _, err := n.Learn(t.Context(), Query{}); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("got %v", err)
	}
}

func TestControllerRelease(t *testing.T) {
	for _, c := range []struct {
		name    string
		changes changes
		want    gres.Release
	}{
		{"it answers", changes{local, stored}, "24.11"},
		{"it is down", changes{local, down}, ""},
		{"it answered earlier", changes{local, down, stored}, "24.05"},
		{"follow_slurm = no", changes{local, ignored}, ""},
		{"a configless node has asked already", nil, ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			if got := c.changes.apply(newNode(t)).ControllerRelease(t.Context()); got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

func TestBlockedReadsBackOff(t *testing.T) {
	for _, c := range []struct {
		blocked int
		since   time.Duration
		want    bool
	}{{0, 0, true}, {5, time.Minute, false}, {5, time.Hour, true}, {7, time.Hour, false}} {
		r := slowRead{blocked: c.blocked, started: time.Now().Add(-c.since)}
		if got := r.begin(); got != c.want {
			t.Errorf("%+v: got %t", c, got)
		}
	}
}
