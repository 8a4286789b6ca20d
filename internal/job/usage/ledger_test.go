package usage

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/hardware/detect"
	"github.com/gresgen/gresgen/internal/hardware/kmsg"
)

const address = "0000:14:00.0"

var (
	noon  = time.Date(2026, 3, 14, 12, 0, 0, 0, time.UTC)
	whole = gres.GPU{PCI: address, Type: "mi210", Files: []string{"/dev/dri/renderD128"}, MemoryMiB: 1024}
)

func partition(index int) gres.GPU {
	return gres.GPU{PCI: address, Files: []string{fmt.Sprint("/dev/dri/renderD", 128+index)}, Partition: &gres.Partition{Mode: "CPX"}}
}

// scene plays the life of jobs on one physical GPU. Its times are in seconds.
type scene struct{ Ledger }

func reading(at, step float64, load detect.Load, gpus ...gres.GPU) Reading {
	return Reading{Time: noon.Add(time.Duration(at) * time.Second), Uptime: 1000 + at, Step: step, GPUs: gpus,
		Loads: detect.Loads{ByAddress: map[string]detect.Load{address: load}}}
}

func (s *scene) start(id string, at float64, load detect.Load, g gres.GPU) {
	s.Start(Record{Node: "c1", Job: Job{ID: id}}, reading(at, 0, load, g))
}

func (s *scene) sample(at float64, load detect.Load) {
	s.Take(reading(at, 10, load, GPUs(s.Open...)...))
}

func (s *scene) finish(id string, at float64, load detect.Load) {
	s.Finish(s.Find(id), reading(at, 0, load, GPUs(s.Find(id))...))
}

func (s *scene) String() string {
	known := func(value *float64) string {
		if value == nil {
			return "null"
		}
		return fmt.Sprint(*value)
	}
	var jobs []string
	for _, e := range s.Closed {
		g := e.Figures().GPUs[0]
		jobs = append(jobs, fmt.Sprintf("busy %s for %g of %g s, %s J %s",
			known(g.Busy), g.MeasuredSeconds, g.Seconds, known(g.Joules), g.Covers))
	}
	return strings.Join(jobs, "; ")
}

func counter(busy, joules float64) detect.Load {
	return detect.Load{Busy: &busy, Energy: &detect.Counter{Count: uint64(1e9 + joules*1000), PerJoule: 1000}}
}

func power(busy, watts float64) detect.Load { return detect.Load{Busy: &busy, Watts: &watts} }

func TestLedger(t *testing.T) {
	oneJob := func(g gres.GPU, loads ...detect.Load) func(*scene) { // with a sample every 10 s, and its end 10 s after the last
		return func(s *scene) {
			s.start("1", 0, loads[0], g)
			for i := 1; i < len(loads)-1; i++ {
				s.sample(10*float64(i), loads[i])
			}
			s.finish("1", 10*float64(len(loads)-1), loads[len(loads)-1])
		}
	}
	twoJobs := func(first, second gres.GPU) func(*scene) {
		return func(s *scene) {
			s.start("1", 0, counter(0, 0), first)
			s.sample(10, counter(1, 1000))
			s.start("2", 10, counter(1, 1000), second)
			s.sample(20, counter(1, 3000))
			s.finish("1", 20, counter(1, 3000))
			s.sample(30, counter(1, 3500))
			s.finish("2", 30, counter(0, 3500))
		}
	}
	instance := whole
	instance.MIG = &gres.MIG{}
	otherDie := detect.Load{Busy: pointer(0.5), Energy: &detect.Counter{PerJoule: 1}, EnergyOf: detect.OtherDie}
	asleep := func(seconds float64) detect.Load { return detect.Load{Slept: &seconds} }
	for _, c := range []struct {
		name string
		play func(*scene)
		want string
	}{
		{"the mean, without the readings at the start and the end",
			oneJob(whole, counter(1, 0), counter(0.2, 100), counter(0.8, 500), counter(0.5, 700), counter(0, 900)),
			"busy 0.5 for 40 of 40 s, 900 J []"},
		{"an idle GPU", oneJob(whole, power(0, 50), power(0, 50), power(0, 50)), "busy 0 for 20 of 20 s, 1000 J []"},
		{"a GPU that tells nothing", oneJob(whole, detect.Load{}, detect.Load{}, detect.Load{}), "busy null for 0 of 20 s, null J []"},
		{"no daemon", oneJob(whole, counter(0, 0), counter(0, 800)), "busy null for 0 of 10 s, 800 J [no-sample]"},
		{"no daemon and no counter", oneJob(whole, power(0, 50), power(0, 50)), "busy null for 0 of 10 s, null J [no-sample]"},
		{"a sample fails", oneJob(whole, counter(0, 0), counter(1, 100), detect.Load{}, counter(1, 300), counter(0, 400)),
			"busy 1 for 30 of 40 s, 400 J [part-of-use]"},
		{"a reading comes late", oneJob(whole, counter(0, 0), counter(1, 500), counter(1, 400), counter(0, 600)),
			"busy 1 for 30 of 30 s, 600 J []"},
		{"the second die", oneJob(whole, otherDie, otherDie, otherDie), "busy 0.5 for 20 of 20 s, null J [other-die]"},
		{"a MIG instance", oneJob(instance, counter(1, 0), counter(1, 100), counter(1, 200)), "busy null for 0 of 20 s, 200 J [mig]"},
		{"time awake", oneJob(whole, asleep(100), asleep(108), asleep(115)), "busy 0.25 for 20 of 20 s, null J [time-awake]"},
		{"the daemon is away", func(s *scene) {
			s.start("1", 0, power(0, 100), whole)
			s.sample(10, power(1, 100))
			s.sample(100, power(0, 100))
			s.finish("1", 100, power(0, 100))
		}, "busy 0.5 for 20 of 100 s, 2000 J [part-of-use part-of-energy]"},
		{"shards divide time and energy", twoJobs(whole, whole),
			"busy 1 for 15 of 15 s, 2000 J [shared]; busy 1 for 15 of 15 s, 1500 J [shared]"},
		{"partitions divide energy", twoJobs(partition(0), partition(1)),
			"busy 1 for 20 of 20 s, 2000 J [partition]; busy 1 for 20 of 20 s, 1500 J [partition]"},
		{"the time between jobs is nobody's", func(s *scene) {
			oneJob(whole, counter(0, 0), counter(0, 100))(s)
			s.start("1", 500, counter(0, 9000), whole)
			s.finish("1", 510, counter(0, 9200))
		}, "busy null for 0 of 10 s, 100 J [no-sample]; busy null for 0 of 10 s, 200 J [no-sample]"},
	} {
		var s scene
		c.play(&s)
		if got := s.String(); got != c.want {
			t.Errorf("%s:\n got %s\nwant %s", c.name, got, c.want)
		}
	}
}

func TestPeakMemoryIsFromSamples(t *testing.T) {
	inUse := func(bytes float64) detect.Load {
		return detect.Load{Memory: map[string]detect.Memory{whole.Files[0]: {InUse: &bytes}}}
	}
	var s scene
	s.start("1", 0, inUse(900), whole) // The last job's memory is still being freed.
	if peak := s.Open[0].Figures().GPUs[0].MemoryPeak; peak != nil {
		t.Errorf("a peak of %d before any sample", *peak)
	}
	for i, bytes := range []float64{100, 700, 200} {
		s.sample(10*float64(i+1), inUse(bytes))
	}
	r := s.Open[0].Figures()
	if g := r.GPUs[0]; *g.MemoryPeak != 700 || *g.MemoryBytes != 1<<30 || !r.End.Equal(noon.Add(30*time.Second)) || !r.Due.After(r.End) {
		t.Errorf("%d of %d in %+v", *g.MemoryPeak, *g.MemoryBytes, r)
	}
}

func TestFaultsAreThoseOfTheJobsTimeAndGPUs(t *testing.T) {
	event := func(device, name string, verdict kmsg.Verdict, last uint64) kmsg.Tally {
		return kmsg.Tally{Event: kmsg.Event{Device: device, Name: name, Verdict: verdict}, Last: last}
	}
	var s scene
	r := reading(0, 0, detect.Load{}, whole)
	unread := s.Start(Record{Job: Job{ID: "1"}}, r)
	r.Log = &Log{Next: 5}
	e := s.Start(Record{Job: Job{ID: "2"}}, r)
	r.Log.Events = []kmsg.Tally{
		event(address, "before", kmsg.Fatal, 4), event(address, "own", kmsg.Harmless, 5), event("0000:30:00.0", "other", kmsg.Fatal, 6),
		event("", "node", kmsg.Fatal, 7), event("", "anyone's", kmsg.Harmless, 8), event(address, "unclear", kmsg.Suspect, 9),
	}
	s.Take(r)
	s.Take(r)
	var got []string
	for _, f := range e.Faults {
		got = append(got, f.Event+" "+string(f.Cause))
	}
	if want := []string{"own program", "node hardware", "unclear either"}; !slices.Equal(got, want) || unread.Faults != nil {
		t.Errorf("%q, want %q; without the log at the start: %v", got, want, unread.Faults)
	}
}

func TestLedgerFile(t *testing.T) {
	dir := LedgerDir(t.TempDir())
	path := string(dir) + "/" + ledgerName
	start := func(l *Ledger) { l.Start(Record{Job: Job{ID: "1"}}, reading(0, 0, counter(0, 0), whole)) }
	if err := dir.Update(t.Context(), start); err != nil {
		t.Fatal(err)
	}
	saved, _ := os.ReadFile(path)
	for _, c := range []struct{ name, old, new, want string }{
		{"as saved", "", "", "1 open, 0 closed"},
		{"of another boot", `"boot":"`, `"boot":"x`, "0 open, 1 closed"},
		{"damaged", `"open"`, `"open`, "0 open, 0 closed"},
		{"of a later gresgen", `"version":1`, `"version":2`, "from a later gresgen"},
	} {
		if err := os.WriteFile(path, []byte(strings.Replace(string(saved), c.old, c.new, 1)), 0o600); err != nil {
			t.Fatal(err)
		}
		l, err := dir.Read()
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprintf("%d open, %d closed", len(l.Open), len(l.Closed))
		}
		if !strings.HasSuffix(got, c.want) {
			t.Errorf("a ledger %s: %s, want %s", c.name, got, c.want)
		}
	}
}

func TestUpdateReadKeepsWhatAnotherHasWrittenSince(t *testing.T) {
	dir := LedgerDir(t.TempDir())
	add := func(id string) func(*Ledger) {
		return func(l *Ledger) { l.Start(Record{Job: Job{ID: id}}, reading(0, 0, counter(0, 0), whole)) }
	}
	read := func() *Ledger {
		l, err := dir.Read()
		if err != nil {
			t.Fatal(err)
		}
		return l
	}
	first := dir.UpdateRead(t.Context(), read(), add("1"))
	stale := read()
	err := errors.Join(first, dir.UpdateRead(t.Context(), read(), add("2")), dir.UpdateRead(t.Context(), stale, add("3")))
	if got := len(read().Open); err != nil || got != 3 {
		t.Errorf("%d of 3 jobs are open: %v", got, err)
	}
}
