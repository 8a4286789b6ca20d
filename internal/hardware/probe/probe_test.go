package probe

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gresgen/gresgen/internal/hardware/nvml"
)

// The test program is its own child. There, the content of the library's file says how to behave.
// The calls into real libraries are tested in ../../../tests.
func TestMain(m *testing.M) {
	if len(os.Args) < 2 || os.Args[1] != ChildCommand {
		os.Exit(m.Run())
	}
	path := os.Args[3]
	behaviour, _ := os.ReadFile(path)
	if len(behaviour) == 0 {
		if Child(os.Args[2:]) != nil {
			os.Exit(1)
		}
		return
	}
	replies := json.NewEncoder(os.NewFile(3, "replies"))
	_ = replies.Encode(progress{Stage: "initialising"})
	switch string(behaviour) {
	case "answer":
		fmt.Println("noise on stdout")
		_ = replies.Encode(progress{Result: &Attempt{Status: OK, NVIDIA: []nvml.Device{{PCI: "0000:14:00.0"}}}})
	case "tell the order":
		_ = replies.Encode(progress{Result: &Attempt{Status: OK, Detail: os.Args[5]}})
	case "exit":
		fmt.Fprintln(os.Stderr, "giving up\nfor good")
		os.Exit(3)
	case "segfault":
		fmt.Fprintln(os.Stderr, "SIGSEGV: segmentation violation")
		os.Exit(2)
	case "killed":
		_ = unix.Kill(os.Getpid(), unix.SIGKILL)
	case "hang":
		time.Sleep(time.Hour)
	}
}

// install writes copies of a library, best first, and returns their folder.
func install(t *testing.T, library Library, behaviours ...string) string {
	dir := t.TempDir()
	name := map[Library]string{RSMI: "librocm_smi64.so", NVML: "libnvidia-ml.so.1"}[library]
	for i, behaviour := range behaviours {
		if err := os.WriteFile(filepath.Join(dir, fmt.Sprint(name, ".", 9-i)), []byte(behaviour), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func TestAsk(t *testing.T) {
	for _, c := range []struct {
		copies []string
		every  bool
		want   []string // the start of each attempt
	}{
		{nil, false, []string{"not-found"}},
		{[]string{""}, false, []string{"unloadable"}},
		{[]string{"answer", "exit"}, false, []string{"ok, 1 GPUs"}},
		{[]string{"answer", "killed"}, true, []string{"ok", "crashed, 0 GPUs: SIGKILL while initialising"}},
		{[]string{"exit", "segfault", "answer"}, false, []string{
			"crashed, 0 GPUs: exit status 3: giving up while initialising", "crashed, 0 GPUs: SIGSEGV while initialising", "ok"}},
	} {
		for _, library := range []Library{RSMI, NVML} {
			attempts := new(Children).Ask(t.Context(), Request{Library: library, Path: install(t, library, c.copies...), Every: c.every})
			if len(attempts) != len(c.want) {
				t.Fatalf("%s %q: got %+v", library, c.copies, attempts)
			}
			for i, a := range attempts {
				if got := fmt.Sprintf("%s, %d GPUs: %s", a.Status, len(a.NVIDIA), a.Detail); !strings.HasPrefix(got, c.want[i]) {
					t.Errorf("%s %q: got %q, want %q", library, c.copies, got, c.want[i])
				}
			}
		}
	}
}

func TestAHungChildIsKilled(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	var c Children
	attempts := c.Ask(ctx, Request{Library: NVML, Path: install(t, NVML, "hang", "answer")})
	if len(attempts) != 1 || attempts[0].Status != Hung {
		t.Fatalf("got %+v", attempts)
	}
	<-c.stuck[NVML]
	if again := c.Ask(t.Context(), Request{Library: NVML, Path: install(t, NVML, "answer")}); again[0].Status != OK {
		t.Errorf("once the child is gone: %+v", again)
	}
}

func TestNoSecondChildBesideAStuckOne(t *testing.T) {
	c := Children{stuck: map[Library]<-chan struct{}{NVML: make(chan struct{})}}
	for library, want := range map[Library]Status{NVML: Hung, RSMI: OK} {
		if got := c.Ask(t.Context(), Request{Library: library, Path: install(t, library, "answer")}); got[0].Status != want {
			t.Errorf("%s: got %+v, want %s", library, got, want)
		}
	}
}

func TestAChildThatIsStuckOnOneGPUBlocksOnlyThat(t *testing.T) {
	var c Children
	exited := make(chan struct{})
	c.noteStall([]nvml.Device{{PCI: "a"}, {PCI: "b", Stall: &nvml.Stall{Index: 1}}, {PCI: "c", Stall: &nvml.Stall{Index: 2}}}, exited)
	request := Request{Library: NVML, Path: install(t, NVML, "tell the order")}
	if got := c.Ask(t.Context(), request)[0]; got.Detail != `{"Skip":[1],"Last":null}` || len(got.NVIDIA) != 1 || got.NVIDIA[0].PCI != "b" {
		t.Errorf("beside the stuck child: %+v", got)
	}
	close(exited)
	for _, want := range []string{`{"Skip":null,"Last":[1]}`, `{"Skip":null,"Last":null}`} {
		if got := c.Ask(t.Context(), request)[0]; got.Detail != want || got.NVIDIA != nil {
			t.Errorf("once it is gone: %+v, want %s", got, want)
		}
	}
}
