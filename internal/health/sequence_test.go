package health

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/health/phase"
	"github.com/gresgen/gresgen/internal/health/signal"
	"github.com/gresgen/gresgen/internal/ranges"
	"github.com/gresgen/gresgen/internal/slurm/scontrol"
	"github.com/gresgen/gresgen/tests/sim"
)

// trouble is something that can go wrong with the node, and the conditions under which it cannot be seen.
type trouble struct {
	fault    signal.Fault
	hiddenBy []string
}

var troubles = map[string]trouble{
	"pulled":  {signal.Fault{Code: codes.GPULost, Device: sim.Address(0)}, []string{"bus unreadable"}},
	"off bus": {signal.Fault{Code: codes.GPULost, Device: sim.Address(1)}, []string{"bus unreadable", "asleep"}},
	"ecc": {signal.Fault{Code: codes.ECCUncorrectable, Device: sim.Address(2)},
		[]string{"bus unreadable", "asleep", "counters unreadable"}},
	"logged": {signal.Fault{Code: codes.AMDGPUFatal, Device: sim.Address(3)}, []string{"log unreadable"}},
	"port":   {signal.Fault{Code: codes.PortDown, Device: "0000:a1:00.0"}, []string{"bus unreadable", "port unreadable"}},
}

var blinders = []string{"bus unreadable", "asleep", "counters unreadable", "log unreadable", "port unreadable"}

// world knows the truth about a node, and holds the monitor's acts against it.
type world struct {
	*rig
	rng *rand.Rand
	now time.Time
	// on holds the troubles and blinders that are in force.
	on         map[string]bool
	bringBack  func()
	everLogged bool
	errors     int
	// owed holds the troubles for which the node has been drained, and sent the reasons that the monitor gave.
	owed, sent map[string]bool
	// passes holds, for each pass, its time and what was in force.
	passes           []pastPass
	history          []string
	drains, undrains int
	// locked is set while another process holds the state's lock.
	locked bool
	// kill is where the next change ends the process. cutShort is set once one has.
	kill     killPoint
	cutShort bool
	// rebootsOfDrain counts the reboots asked for since the node was drained, and returns each trouble's since `accept`.
	rebootsOfDrain int
	returns        map[string]int
}

type killPoint int

const (
	noKill killPoint = iota
	beforeChange
	afterChange
)

type killed struct{}

// pass starts the monitor anew if a kill ends it.
func (w *world) pass() {
	defer func() {
		if cause := recover(); cause == (killed{}) {
			w.kill, w.cutShort, w.history = noKill, true, append(w.history, "killed")
			w.restart()
		} else if cause != nil {
			panic(cause)
		}
	}()
	if status := w.Pass(w.t.Context()).Status; status.Phase != phase.InService && (status.Why == "" || status.Next == "") {
		w.fatal("the node stays out without saying why: %+v", status)
	}
}

type pastPass struct {
	time time.Time
	on   map[string]bool
}

func (w *world) toggle(name string) {
	on := !w.on[name]
	choose := func(yes, no string) string {
		if on {
			return yes
		}
		return no
	}
	fail := func(suffix string) {
		if on {
			w.failing.Store(suffix, unix.EIO)
		} else {
			w.failing.Delete(suffix)
		}
	}
	switch name {
	case "pulled":
		if on {
			w.bringBack = w.Hide(sim.PCI(sim.Address(0), ""))
		} else {
			w.bringBack()
		}
	case "off bus":
		w.Put(sim.PCI(sim.Address(1), "config"), choose(strings.Repeat("\xff", 64), "\x02\x10"))
	case "ecc":
		w.errors++
		if !on { // A reset clears the counter.
			w.errors = 0
		}
		w.Put(sim.PCI(sim.Address(2), "ras/umc_err_count"), fmt.Sprintf("ue: %d\nce: 0", w.errors))
	case "logged": // Only `accept` ends it.
		w.Log("amdgpu " + sim.Address(3) + ": GPU Recovery Failed: -5")
		on, w.everLogged = true, true
	case "port":
		w.Put(sim.Port("mlx5_0", "state"), choose("1: DOWN", "4: ACTIVE"))
	case "asleep":
		for _, gpu := range []int{1, 2} {
			w.Put(sim.PCI(sim.Address(gpu), "power/runtime_status"), choose("suspended", "active"))
		}
	case "bus unreadable":
		fail("/devices")
	case "counters unreadable":
		fail("umc_err_count")
	case "port unreadable":
		fail("ports/1/state")
	case "log unreadable":
		w.KernelLog = w.Root + choose("/dev/none", "/dev/kmsg")
	}
	w.on[name] = on
}

func (w *world) fatal(format string, args ...any) {
	w.t.Fatalf("%s\nafter: %s", fmt.Sprintf(format, args...), strings.Join(w.history, ", "))
}

// judge is called before the controller changes the node.
func (w *world) judge(change, reason string) {
	if w.kill == beforeChange {
		panic(killed{})
	}
	node := w.slurm.node
	given, _ := node.GivenReason()
	switch {
	case w.locked:
		w.fatal("%s without the lock", change)
	case node.OutOfService() && !w.sent[given]:
		w.fatal("touched the foreign reason %q", node.Reason)
	case change != "drain" && node.Is("REBOOT_REQUESTED"):
		w.fatal("%s while a reboot is pending", change)
	case change == "reboot":
		w.rebootsOfDrain++
		if w.rebootsOfDrain > 1 || !node.Is("DRAIN") {
			w.fatal("a second reboot for one drain, or one without a drain")
		}
		return
	case change != "drain":
		w.undrains++
		w.judgeUndrain()
		return
	}
	w.drains++
	named := phase.DrainOfReasons([]string{reason}).Faults
	if !node.Is("DRAIN") {
		clear(w.owed)
		w.rebootsOfDrain = 0
	}
	w.sent[reason] = true
	for name, t := range troubles {
		if !t.fault.Same(named[0]) || node.Is("DRAIN") {
			continue
		}
		// A drain that a kill has cut short is still owed while the fault cannot be seen to have ended.
		isOwed := w.cutShort && slices.ContainsFunc(t.hiddenBy, func(blinder string) bool { return w.on[blinder] })
		// After a loss of the state, the log tells again of what had been accepted.
		if !w.on[name] && !isOwed && (name != "logged" || !w.everLogged) {
			w.fatal("drained without the fault: %s", reason)
		}
	}
	for name, t := range troubles {
		w.owed[name] = w.owed[name] || w.on[name] && slices.ContainsFunc(named, t.fault.Same)
	}
}

func (w *world) judgeUndrain() {
	for name, owed := range w.owed {
		if owed && name != "port" {
			w.returns[name]++
		}
		if w.returns[name] > w.MaxReturns {
			w.fatal("return number %d after %q", w.returns[name], name)
		}
	}
	last := w.now
	for _, pass := range slices.Backward(w.passes) {
		if last.Sub(pass.time) >= w.QuietPeriod {
			w.fatal("undrained across a gap of %s", last.Sub(pass.time))
		}
		for name, t := range troubles {
			if w.owed[name] && (pass.on[name] || slices.ContainsFunc(t.hiddenBy, func(blinder string) bool { return pass.on[blinder] })) {
				w.fatal("undrained without evidence that %q has ended", name)
			}
		}
		last = pass.time
		if w.now.Sub(last) >= w.QuietPeriod {
			return
		}
	}
	w.fatal("undrained before a quiet period had passed")
}

// accepted starts the counts again, as `accept` does. So does a loss of the state between two drains.
func (w *world) accepted() {
	clear(w.returns)
	w.rebootsOfDrain = 0
}

func (w *world) passWithoutLock() {
	release, err := w.lock(w.t.Context())
	if err != nil {
		w.t.Fatal(err)
	}
	defer release()
	before := w.Get("/var/lib/gresgen/" + stateFile)
	ended, cancel := context.WithCancel(w.t.Context()) // This makes the wait for the lock short.
	o := w.observe(ended)
	cancel()
	w.locked = true
	w.act(ended, o, func(*actor, *phase.Evidence) { w.fatal("acted without the lock") })
	w.locked = false
	if w.unsaved != nil || w.Get("/var/lib/gresgen/"+stateFile) != before {
		w.fatal("remembered without the lock")
	}
}

func (w *world) step() {
	names := slices.Concat(slices.Sorted(maps.Keys(troubles)), blinders)
	act := "pass"
	switch roll := w.rng.IntN(100); {
	case roll < 7:
		act = names[w.rng.IntN(len(names))]
		w.toggle(act)
	case roll < 22: // Things get mended more often than they break, so that undrains come about.
		if on := slices.DeleteFunc(names, func(name string) bool { return !w.on[name] || name == "logged" }); len(on) > 0 {
			act = on[w.rng.IntN(len(on))]
			w.toggle(act)
		}
	case roll < 24:
		act = "restart"
		w.restart()
	case roll < 25:
		act = "lost state"
		w.loseState()
		w.accepted()
	case roll < 27:
		act, w.now = "long pause", w.now.Add(w.QuietPeriod)
	case roll < 28:
		act, w.slurm.node = "admin drains", scontrol.Node{State: []string{"DRAIN"}, Reason: strings.TrimSpace(w.slurm.node.Reason + " RMA")}
	case roll < 31: // Whoever has drained it, and whether or not its fault stands.
		act, w.slurm.node = "admin resumes", scontrol.Node{}
	case roll < 33 && !slices.ContainsFunc(names, func(name string) bool { return w.on[name] && name != "logged" }):
		act, w.on["logged"] = "accept", false
		w.passes = append(w.passes, pastPass{w.now, maps.Clone(w.on)}) // It looks at the node too.
		w.accept()
		clear(w.owed)
		w.accepted()
	case roll < 35 || roll < 50 && w.slurm.node.Is("REBOOT_REQUESTED"):
		act, w.on["logged"], w.everLogged = "reboot", false, false
		if w.on["ecc"] {
			w.toggle("ecc")
		}
		w.reboot(roll%2 == 0)
	case roll < 36:
		act = "admin asks for a reboot"
		w.slurm.set("REBOOT_REQUESTED")
	case roll < 39:
		act = "pass without the lock"
		w.passWithoutLock()
	case roll < 42:
		act = "another process's check"
		other := &Monitor{Config: w.Config, Now: w.Now}
		other.checkAroundJob(w.t.Context(), nil, nil, signal.Blame{})
		other.Close()
	}
	w.history = append(w.history, act)
	if act == "pass" {
		w.now = w.now.Add(time.Minute)
		w.passes = append(w.passes, pastPass{w.now, maps.Clone(w.on)})
		w.kill = []killPoint{beforeChange, afterChange, noKill, noKill, noKill, noKill}[w.rng.IntN(6)]
		w.pass()
		w.kill = noKill
	}
}

func TestRandomSequences(t *testing.T) {
	seeds, err := ranges.Parse(cmp.Or(os.Getenv("SEQUENCES"), "0-11"))
	if err != nil {
		t.Fatal(err)
	}
	drains, undrains := 0, 0
	for _, seed := range seeds {
		t.Run(strconv.Itoa(seed), func(t *testing.T) {
			w := &world{rig: newRig(t, withCard(mi210()), "Gres=gpu:4"), rng: rand.New(rand.NewPCG(uint64(seed), 0)), now: time.Now(),
				on: map[string]bool{}, owed: map[string]bool{}, sent: map[string]bool{}, returns: map[string]int{}}
			w.Reboot, w.MaxReturns, w.slurm.keepsReason = seed%2 == 0, 2, seed%3 == 0
			w.QuietPeriod, w.DrainUncorrectable, w.DrainNetwork = 3*time.Minute, true, true
			w.Now, w.slurm.before = func() time.Time { return w.now }, w.judge
			w.slurm.after = func() {
				if w.kill == afterChange {
					panic(killed{})
				}
			}
			w.apply()
			w.accept()
			for range 400 {
				w.step()
			}
			drains, undrains = drains+w.drains, undrains+w.undrains
		})
	}
	t.Logf("%d drains, %d undrains", drains, undrains)
	if drains == 0 || undrains == 0 {
		t.Error("the sequences test nothing")
	}
}
