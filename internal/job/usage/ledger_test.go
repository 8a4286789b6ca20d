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
	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/hardware/detect"
	"github.com/gresgen/gresgen/internal/hardware/kmsg"
	"github.com/gresgen/gresgen/internal/node/jobs"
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
type scene struct {
	Ledger
	jobs.Registry
	ended []Record
}

func reading(at, step float64, load detect.Load, gpus ...gres.GPU) Reading {
	return Reading{Moment: jobs.Moment{Time: noon.Add(time.Duration(at) * time.Second), Uptime: 1000 + at}, Step: step, GPUs: gpus,
		Loads: detect.Loads{ByAddress: map[string]detect.Load{address: load}}}
}

func (s *scene) start(id string, at float64, load detect.Load, g gres.GPU) {
	r := reading(at, 0, load, g)
	s.Follow(&s.Registry)
	s.Take(r, s.Holding())
	s.Ledger.Open(s.Begin(jobs.Job{ID: id, GPUs: r.GPUs, Shared: true}, r.Moment, nil).Key(), r)
}

func (s *scene) sample(at float64, load detect.Load) {
	r := reading(at, 10, load)
	for _, job := range s.Holding() {
		r.GPUs = append(r.GPUs, job.GPUs...)
	}
	s.Take(r, s.Holding())
}

func (s *scene) record(job *jobs.Job) (r Record) {
	a := s.Accounts[job.Key()]
	a.Fill(&r, job.GPUs, job.Span(a.Seen))
	return r
}

func (s *scene) finish(id string, at float64, load detect.Load) {
	r := reading(at, 0, load, s.Registry.Open(id).GPUs...)
	s.Take(r, s.Holding())
	job := s.End(jobs.Job{ID: id}, r.Moment, 0)
	s.Accounts[job.Key()].Finish(r.Uptime)
	s.ended = append(s.ended, s.record(job))
}

func (s *scene) String() string {
	known := func(value *float64) string {
		if value == nil {
			return "null"
		}
		return fmt.Sprint(*value)
	}
	var jobs []string
	for _, r := range s.ended {
		g := r.GPUs[0]
		jobs = append(jobs, fmt.Sprintf("busy %s for %g of %g s, %s J %s",
			known(g.Busy), g.MeasuredSeconds, g.Seconds, known(g.Joules), g.Caveats))
	}
	return strings.Join(jobs, "; ")
}

// glimpse is a GPU, or each of its parts, that has no counter of use.
func glimpse(busy float64) detect.Load {
	part := detect.Part{Busy: detect.Gauge{Glimpse: &busy}}
	return detect.Load{Parts: map[string]detect.Part{whole.Files[0]: part, partition(1).Files[0]: part}}
}

func counter(busy, joules float64) detect.Load {
	load := glimpse(busy)
	load.Energy = &detect.Counter{Count: uint64(1e9 + joules*1000), PerUnit: 1000}
	return load
}

func power(busy, watts float64) detect.Load {
	load := glimpse(busy)
	load.Watts = &watts
	return load
}

func with(load detect.Load, change func(*detect.Load, *detect.Part)) detect.Load {
	part := load.Parts[whole.Files[0]]
	change(&load, &part)
	load.Parts = map[string]detect.Part{whole.Files[0]: part}
	return load
}

// accumulated adds a counter of some busy seconds.
func accumulated(load detect.Load, seconds float64) detect.Load {
	return with(load, func(_ *detect.Load, p *detect.Part) {
		p.Busy.Counters = []detect.Counter{{Count: uint64(seconds * 1e5), PerUnit: 1e5, Is32Bits: true}}
	})
}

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
	instance := gres.GPU{PCI: address, Files: []string{"/dev/nvidia0", "/dev/nvidia-caps/nvidia-cap13"}, MIG: &gres.MIG{}}
	otherDie := with(glimpse(0.5), func(l *detect.Load, _ *detect.Part) {
		l.Energy, l.EnergyOf = &detect.Counter{PerUnit: 1}, detect.OtherDie
	})
	asleep := func(seconds float64) detect.Load {
		return with(detect.Load{}, func(_ *detect.Load, p *detect.Part) {
			p.Busy.Counters, p.BusyIsTimeAwake = []detect.Counter{{Count: uint64(seconds), PerUnit: 1, CountsRest: true}}, true
		})
	}
	creeping := func(joules float64) detect.Load {
		return with(counter(1, joules), func(l *detect.Load, _ *detect.Part) { l.Watts = pointer(250.0) })
	}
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
		{"a counter needs no daemon", oneJob(whole, accumulated(counter(0, 0), 50), accumulated(counter(0, 800), 53)),
			"busy 0.3 for 10 of 10 s, 800 J [no-sample]"},
		{"a counter bridges a failed sample", oneJob(whole, accumulated(glimpse(0), 50), detect.Load{}, accumulated(glimpse(0), 55)),
			"busy 0.25 for 20 of 20 s, null J []"},
		{"a counter that stays 0", oneJob(whole, accumulated(glimpse(0), 0), accumulated(glimpse(0.4), 0), accumulated(glimpse(0), 0)),
			"busy 0.4 for 20 of 20 s, null J []"},
		{"a counter that stands while the GPU works",
			oneJob(whole, accumulated(glimpse(0.4), 9), accumulated(glimpse(0.4), 9), accumulated(glimpse(0.4), 9)),
			"busy 0.4 for 20 of 20 s, null J []"},
		{"energy that creeps", oneJob(whole, creeping(0), creeping(0.3), creeping(0.6)), "busy 1 for 20 of 20 s, 5000 J []"},
		{"the daemon is away", func(s *scene) {
			s.start("1", 0, power(0, 100), whole)
			s.sample(10, power(1, 100))
			s.sample(100, power(0, 100))
			s.finish("1", 100, power(0, 100))
		}, "busy 0.5 for 20 of 100 s, 2000 J [part-of-use part-of-energy]"},
		{"a slow epilog adds no idle time", func(s *scene) {
			s.start("1", 0, power(0, 100), whole)
			for i, busy := range []float64{1, 1, 0, 0} {
				s.sample(10*float64(i+1), power(busy, 100))
			}
			s.Jobs[0].EndedAt = 1020
			s.finish("1", 40, power(0, 100))
		}, "busy 1 for 20 of 20 s, 4000 J []"},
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
		return with(detect.Load{}, func(_ *detect.Load, p *detect.Part) { p.MemoryInUse = &bytes })
	}
	var s scene
	s.start("1", 0, inUse(900), whole) // The last job's memory is still being freed.
	if peak := s.record(s.Jobs[0]).GPUs[0].MemoryPeak; peak != nil {
		t.Errorf("a peak of %d before any sample", *peak)
	}
	for i, bytes := range []float64{100, 700, 200} {
		s.sample(10*float64(i+1), inUse(bytes))
	}
	r := s.record(s.Jobs[0])
	if g := r.GPUs[0]; *g.MemoryPeak != 700 || *g.MemoryBytes != 1<<30 || !r.End.Equal(noon.Add(30*time.Second)) {
		t.Errorf("%d of %d in %+v", *g.MemoryPeak, *g.MemoryBytes, r)
	}
}

func TestFaultsAreThoseOfTheJobsTimeAndGPUs(t *testing.T) {
	event := func(device, name string, verdict kmsg.Verdict, last uint64) kmsg.Tally {
		return kmsg.Tally{Event: kmsg.Event{Device: device, Name: name, Verdict: verdict}, Last: last}
	}
	var s scene
	r := reading(0, 0, detect.Load{}, whole)
	unread := s.Ledger.Open(s.Begin(jobs.Job{ID: "1"}, r.Moment, nil).Key(), r)
	r.Log = &Log{Next: 5}
	e := s.Ledger.Open(s.Begin(jobs.Job{ID: "2"}, r.Moment, nil).Key(), r)
	r.Log.Events = []kmsg.Tally{
		event(address, "before", kmsg.Fatal, 4), event(address, "own", kmsg.Harmless, 5), event("0000:30:00.0", "other", kmsg.Fatal, 6),
		event("", "node", kmsg.Fatal, 7), event("", "anyone's", kmsg.Harmless, 8), event(address, "unclear", kmsg.Suspect, 9),
	}
	s.Take(r, s.Holding())
	s.Take(r, s.Holding())
	e.NoteFault(gres.Finding{Code: codes.Xid, Device: address}) // The log has told of it already.
	e.NoteFault(gres.Finding{Code: codes.GPULost, Device: address})
	var got []string
	for _, f := range e.Faults {
		got = append(got, f.Event+" "+string(f.Cause))
	}
	if want := []string{"own program", "node hardware", "unclear either", "gpu-lost hardware"}; !slices.Equal(got, want) ||
		unread.Faults != nil {
		t.Errorf("%q, want %q; without the log at the start: %v", got, want, unread.Faults)
	}
}

func TestLedgerFile(t *testing.T) {
	dir := LedgerDir(t.TempDir())
	path := string(dir) + "/" + ledgerName
	open := func(key string) func(*Ledger) {
		return func(l *Ledger) { l.Open(key, reading(0, 0, counter(0, 0), whole)) }
	}
	daemon := LedgerFile{Dir: dir}
	if err := errors.Join(daemon.Update(open("1")), dir.Update(t.Context(), open("2")), daemon.Update(open("3"))); err != nil {
		t.Fatal(err)
	}
	saved, _ := os.ReadFile(path)
	for _, c := range []struct{ name, old, new, want string }{
		{"that two processes have written", "", "", "3 accounts"},
		{"damaged", `"accounts"`, `"accounts`, "0 accounts"},
		{"of a later gresgen", `"version":2`, `"version":3`, "from a later gresgen"},
	} {
		if err := os.WriteFile(path, []byte(strings.Replace(string(saved), c.old, c.new, 1)), 0o600); err != nil {
			t.Fatal(err)
		}
		l, err := daemon.Read()
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprint(len(l.Accounts), " accounts")
		}
		if !strings.HasSuffix(got, c.want) {
			t.Errorf("a ledger %s: %s, want %s", c.name, got, c.want)
		}
	}
}
