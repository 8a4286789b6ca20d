package sysfs_test

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/hardware/sysfs"
	"github.com/gresgen/gresgen/tests/sim"
)

type readFunc func(kind sysfs.Kind, path string) (string, error)

func (f readFunc) Read(kind sysfs.Kind, path string) (string, error) { return f(kind, path) }

func TestProcessors(t *testing.T) {
	host := sysfs.Host{Root: sim.Build(t, sim.Fixtures["alternating-sub-numa"]()).Root}
	masksOnly := readFunc(func(kind sysfs.Kind, path string) (string, error) {
		if strings.HasSuffix(path, "list") || strings.HasSuffix(path, "/online") {
			return "", unix.ENOENT
		}
		return host.Read(kind, path)
	})
	want := gres.CPU{Geometry: gres.Geometry{CPUs: 32, Sockets: 2, CoresPerSocket: 8, ThreadsPerCore: 2}, L3Caches: 2,
		NUMA: []gres.NUMANode{{ID: 0, Cores: "0-3"}, {ID: 1, Socket: 1, Cores: "8-11"},
			{ID: 2, Cores: "4-7"}, {ID: 3, Socket: 1, Cores: "12-15"}}}
	for name, fsys := range map[string]sysfs.FS{"lists": host, "an old kernel's masks": masksOnly} {
		got, err := sysfs.ReadProcessors(fsys, false)
		if diff := cmp.Diff(want, got.CPU); diff != "" || err != nil {
			t.Errorf("%s: %v\n%s", name, err, diff)
		}
	}
}

func TestQuickProcessorsAreTheSame(t *testing.T) {
	for _, cpu := range []sim.CPU{
		{Sockets: 2, Cores: 16, Threads: 2, L3: 8}, {Sockets: 2, Cores: 8, Threads: 2, NUMA: 2, Alternating: true},
		{Sockets: 1, Cores: 8, Threads: 4},
		{Sockets: 1, Cores: 8, Threads: 2, Offline: []int{3, 12}}, {Sockets: 1, Cores: 8, Threads: 2, Offline: []int{12, 13, 14, 15}},
	} {
		host := sysfs.Host{Root: sim.Build(t, sim.Node{CPU: cpu}).Root}
		quick, quickErr := sysfs.ReadProcessors(host, true)
		slow, slowErr := sysfs.ReadProcessors(host, false)
		if diff := cmp.Diff(slow, quick, cmp.AllowUnexported(slow)); diff != "" || quickErr != nil || slowErr != nil {
			t.Errorf("%+v: %v, %v\n%s", cpu, quickErr, slowErr, diff)
		}
	}
}

func TestProcessorsWithoutSMT(t *testing.T) {
	tree := sim.Build(t, sim.Node{CPU: sim.CPU{Sockets: 2, Cores: 8, Threads: 1, NUMA: 2, Alternating: true}})
	host := sysfs.Host{Root: tree.Root}
	quick, quickErr := sysfs.ReadProcessors(readFunc(func(kind sysfs.Kind, path string) (string, error) {
		if strings.Contains(path, "thread_siblings") {
			t.Errorf("read %s", path)
		}
		return host.Read(kind, path)
	}), false)
	tree.Remove("/sys/devices/system/cpu/smt")
	slow, slowErr := sysfs.ReadProcessors(host, false)
	if diff := cmp.Diff(slow, quick, cmp.AllowUnexported(slow)); diff != "" || quickErr != nil || slowErr != nil || quick.CPUs != 16 {
		t.Errorf("%v, %v, %+v\n%s", quickErr, slowErr, quick, diff)
	}
}

func TestOffBusAndLinkWidth(t *testing.T) {
	gpu, card, slot := "0000:05:00.0", "0000:03:00.0", "0000:00:01.1"
	tree := sim.Build(t, sim.Node{CPU: sim.CPU{Sockets: 1, Cores: 1, Threads: 1},
		AMD: []sim.AMD{{Card: sim.MI210, PCI: gpu, Minor: 128, Bridges: []string{slot, card, "0000:04:00.0"}}}})
	host := sysfs.Host{Root: tree.Root}
	inner := "0000:04:00.0"
	for _, step := range []struct {
		address, file, lanes string
		want                 sysfs.Width
	}{
		{inner, "current_link_width", "8", sysfs.Width{Lanes: 8, NarrowAt: gpu, NarrowLanes: 8, Possible: 16}},
		{gpu, "max_link_width", "8", sysfs.Width{Lanes: 8}},
		{slot, "current_link_width", "255", sysfs.Width{Lanes: 8}},
		{card, "current_link_width", "4", sysfs.Width{Lanes: 4, NarrowAt: card, NarrowLanes: 4, Possible: 16}},
		{slot, "current_link_width", "0", sysfs.Width{Lanes: 4}},
		{slot, "current_link_width", "4", sysfs.Width{Lanes: 4, NarrowAt: card, NarrowLanes: 4, Possible: 16}},
		{slot, "max_link_width", "4", sysfs.Width{Lanes: 4}},
	} {
		tree.Put(sim.PCI(step.address, step.file), step.lanes)
		if got := sysfs.ReadWidth(host, gpu); got != step.want {
			t.Errorf("with %+v: %+v", step, got)
		}
	}
	for name, c := range map[string]struct {
		config, power string
		want          bool
	}{
		"off":                {strings.Repeat("\xff", 64), "active", true},
		"a virtual function": {"\xff\xff\xff\xff\x06\x00\x10\x00", "active", false},
		"asleep":             {strings.Repeat("\xff", 64), "suspended", false},
	} {
		tree.Put(sim.PCI(gpu, "config"), c.config)
		tree.Put(sim.PCI(gpu, "power/runtime_status"), c.power)
		if off, _ := sysfs.OffBus(host, gpu); off != c.want {
			t.Errorf("%s: off the bus is %t", name, off)
		}
	}
}

func TestGuardReadsABlockedPathOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var entered atomic.Int32
		release := make(chan struct{})
		guard := &sysfs.Guard{Patience: time.Second, FS: readFunc(func(_ sysfs.Kind, path string) (string, error) {
			if path == "stuck" {
				entered.Add(1)
				<-release
			}
			return path, nil
		})}
		look := func() string {
			got, err := sysfs.Watch(t.Context(), guard, func(fsys sysfs.FS) string {
				first, err := fsys.Read(sysfs.File, "stuck")
				if errors.Is(err, unix.ETIMEDOUT) {
					first = "timed out"
				}
				second, _ := fsys.Read(sysfs.File, "fine")
				return first + ", " + second
			})
			if err != nil {
				t.Fatal(err)
			}
			return got
		}
		for range 5 {
			if got := look(); got != "timed out, fine" || entered.Load() != 1 {
				t.Fatalf("%q after %d blocked reads", got, entered.Load())
			}
		}
		close(release)
		synctest.Wait()
		if look() != "stuck, fine" {
			t.Error("the path stays blocked after its read has returned")
		}
	})
}

func TestGuardEndsAtTheDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		guard := &sysfs.Guard{Patience: time.Second, FS: readFunc(func(sysfs.Kind, string) (string, error) {
			<-t.Context().Done()
			return "", nil
		})}
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
		defer cancel()
		start := time.Now()
		_, err := sysfs.Watch(ctx, guard, func(fsys sysfs.FS) bool {
			for i := range 1000 {
				_, _ = fsys.Read(sysfs.File, strings.Repeat("x", i+1))
			}
			return true
		})
		if !errors.Is(err, context.DeadlineExceeded) || time.Since(start) != 10*time.Second { // The clock is simulated.
			t.Errorf("%v after %s", err, time.Since(start))
		}
	})
}

func FuzzKFDProperties(f *testing.F) {
	f.Add("simd_count 416\nsimd_per_cu 4\ndevice_id 29711\nlocation_id 768\ndrm_render_minor 128\nunique_id 18446744073709551615\n")
	f.Add("type 11\nnode_to 2\nweight 15\nmin_bandwidth 50000\nmax_bandwidth 200000\n")
	f.Fuzz(func(t *testing.T, content string) {
		fsys := readFunc(func(kind sysfs.Kind, _ string) (string, error) {
			return map[sysfs.Kind]string{sysfs.Dir: "0", sysfs.File: content}[kind], nil
		})
		kfd, _ := sysfs.ReadKFD(fsys)
		for _, node := range kfd.GPUs {
			if node.RenderMinor <= 0 || node.ComputeUnits < 0 {
				t.Errorf("%+v", node)
			}
		}
		links, _ := sysfs.KFDNode{}.ReadLinks(fsys)
		for _, link := range links {
			if link.Count() < 0 || link.Count() >= gres.SiblingLinks {
				t.Errorf("%+v counts %d", link, link.Count())
			}
		}
	})
}
