package gpuruntime

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"time"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/hardware/isolate"
)

// ChildCommand is the first argument with which the program runs as its own child.
const ChildCommand = "__runtime"

// request asks for a test of one GPU, or with From for a copy from that GPU to it.
type request struct {
	GPU  int  `json:"gpu"`
	From *int `json:"from,omitempty"`
}

// reply announces a call, or else is the answer to the start or to a request.
type reply struct {
	Call    string   `json:"call,omitempty"`
	Devices []Device `json:"devices,omitempty"`
	Speed   Speed    `json:"speed,omitzero"`
	Failure *Failure `json:"failure,omitempty"`
}

// Child is the child's main. Its arguments are the vendor and the library's path.
func Child(args []string) error {
	if len(args) != 2 || runtimes[gres.Vendor(args[0])].open == nil {
		return errors.New(ChildCommand + " is for gresgen's own use")
	}
	runtime.LockOSThread() // The GPU in use belongs to the thread.
	parent := isolate.Connect[request, reply]()
	last := ""
	announce := func(function string) {
		if function != last { // Not so between the copies that are timed.
			last = function
			_ = parent.Send(reply{Call: function}) // If the parent is gone, the next request fails.
		}
	}
	answer := func(r reply, err error) error {
		last = ""
		errors.As(err, &r.Failure)
		return parent.Send(r)
	}
	lib, err := runtimes[gres.Vendor(args[0])].open(args[1], announce)
	if err != nil {
		return answer(reply{}, &Failure{Kind: Unloadable, Detail: err.Error()})
	}
	devices, err := list(lib)
	for err = answer(reply{Devices: devices}, err); err == nil; {
		switch r, ended := parent.Receive(); {
		case ended != nil:
			return nil
		case r.From != nil:
			err = answer(reply{}, copyBetween(lib, *r.From, r.GPU))
		default:
			speed, failure := copyAndTime(lib, r.GPU)
			err = answer(reply{Speed: speed}, failure)
		}
	}
	return err
}

func list(lib api) ([]Device, error) {
	const most = 1024
	count, err := lib.start()
	devices := make([]Device, min(max(count, 0), most))
	for gpu := 0; gpu < len(devices) && err == nil; gpu++ {
		devices[gpu], err = lib.describe(gpu)
	}
	return devices, err
}

// copyBytes is little beside a GPU's memory, and enough that a copy's start does not count.
const copyBytes = 16 << 20

type buffer [copyBytes / 8]uint64

// pattern is different for each test, so that nothing left in the memory can pass for it.
type pattern uint64

func (p pattern) fill(b *buffer) {
	words := rand.NewPCG(uint64(p), 0)
	for i := range b {
		b[i] = words.Uint64()
	}
}

func (p pattern) check(b *buffer) error {
	words, wrong, first := rand.NewPCG(uint64(p), 0), 0, 0
	for i := range b {
		if b[i] != words.Uint64() {
			if wrong == 0 {
				first = i * 8
			}
			wrong++
		}
	}
	if wrong > 0 {
		return &Failure{Kind: WrongBytes, Detail: fmt.Sprintf("%d of %d words differ, the first at byte %d", wrong, len(b), first)}
	}
	return nil
}

// withMemory calls test with some memory on a GPU, which is then the one in use.
func withMemory(lib api, gpu int, test func(address uintptr) error) error {
	defer lib.release(gpu)
	if err := lib.use(gpu); err != nil {
		return err
	}
	address, err := lib.alloc()
	if err != nil {
		return err
	}
	err = test(address)
	if lib.use(gpu) == nil {
		lib.free(address)
	}
	return err
}

// withPattern writes a new pattern to a GPU, and calls test with its address and the host's copy.
func withPattern(lib api, gpu int, test func(address uintptr, host *buffer, p pattern) error) error {
	return withMemory(lib, gpu, func(address uintptr) error {
		host, err := lib.allocHost()
		if err != nil {
			return err
		}
		p := pattern(rand.Uint64())
		p.fill(host)
		err = lib.write(address, host)
		if err == nil {
			err = test(address, host, p)
		}
		if lib.use(gpu) == nil {
			lib.freeHost(host)
		}
		return err
	})
}

func readBack(lib api, address uintptr, host *buffer, p pattern) error {
	clear(host[:])
	if err := lib.read(host, address); err != nil {
		return err
	}
	return p.check(host)
}

func copyAndTime(lib api, gpu int) (speed Speed, err error) {
	err = withPattern(lib, gpu, func(address uintptr, host *buffer, p pattern) (err error) {
		if err := readBack(lib, address, host, p); err != nil {
			return err
		}
		speed.ToGPU, err = fastest(func() error { return lib.write(address, host) })
		if err != nil {
			return err
		}
		speed.FromGPU, err = fastest(func() error { return lib.read(host, address) })
		if err != nil {
			return err
		}
		return p.check(host)
	})
	return speed, err
}

// fastest returns the bytes per second of the best of some copies. An idle link takes a moment to reach its speed,
// and anything else on the node can slow a single copy down.
func fastest(transfer func() error) (float64, error) {
	const most, enough = 10, 200 * time.Millisecond
	best := time.Hour
	for i, began := 0, time.Now(); i < 2 || i < most && time.Since(began) < enough; i++ {
		start := time.Now()
		if err := transfer(); err != nil {
			return 0, err
		}
		best = min(best, max(time.Since(start), time.Microsecond))
	}
	return math.Round(copyBytes / best.Seconds()), nil
}

func copyBetween(lib api, from, to int) error {
	return withPattern(lib, from, func(source uintptr, host *buffer, p pattern) error {
		return withMemory(lib, to, func(target uintptr) error {
			if err := lib.copyPeer(target, to, source, from); err != nil {
				return err
			}
			return readBack(lib, target, host, p)
		})
	})
}
