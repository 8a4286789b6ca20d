package child

import (
	"encoding/binary"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gresgen/gresgen/internal/hardware/process"
)

// WitnessCommand is the hidden first argument with which the program is a witness: an idle process that tells which signals it gets.
const WitnessCommand = "__witness"

// Witness is the main function of a witness. It writes a 0 when it is ready, and then the number of each signal.
// It reads the process ids of wakeUsWith, and ends with its input.
func Witness([]string) error {
	caught, err := catchAll()
	if err != nil {
		return err
	}
	runtime.LockOSThread()
	setMask(0)
	go func() {
		_, _ = os.Stdout.Write([]byte{0}) // If the parent is gone, the input ends too.
		for s := range caught {
			if !s.isAboutUs() {
				_, _ = os.Stdout.Write([]byte{byte(s.Number)})
			}
		}
	}()
	commands := make(chan int32)
	go wakeParent(commands)
	for command := int32(0); binary.Read(os.Stdin, binary.NativeEndian, &command) == nil; {
		commands <- command
	}
	return nil
}

// wakeParent continues the parent if that is stopped while its command is not. Someone may continue or kill only the command.
func wakeParent(commands <-chan int32) {
	parent, command := os.Getppid(), 0
	for {
		var tick <-chan time.Time
		if command != 0 {
			tick = time.After(100 * time.Millisecond)
		}
		select {
		case next := <-commands:
			command = int(next)
		case <-tick:
			if !isStopped(command) && isStopped(parent) {
				_ = unix.Kill(parent, unix.SIGCONT)
			}
		}
	}
}

func isStopped(pid int) bool {
	info, _ := process.Table{}.Lookup(pid) // A process that is gone is not stopped.
	return info.Stopped
}

// witness is the parent's side. One that could not start sees nothing, and then every signal is passed on.
type witness struct {
	cmd     *exec.Cmd
	input   io.Writer
	ready   chan struct{}
	signals chan syscall.Signal
}

func startWitness(command []string, ownGroup bool) *witness {
	// `pkill -f train.py` has to reach a witness if it reaches the command, and `pkill -f gresgen` must not.
	words := slices.DeleteFunc(slices.Clone(command), func(word string) bool { return filepath.Base(word) == filepath.Base(os.Args[0]) })
	cmd := &exec.Cmd{Path: "/proc/self/exe", Args: append([]string{"signal-witness", WitnessCommand}, words...), Dir: "/",
		Env: []string{"GOMAXPROCS=1"}, SysProcAttr: &syscall.SysProcAttr{Setpgid: ownGroup}}
	w := &witness{cmd: cmd, input: io.Discard, ready: make(chan struct{}), signals: make(chan syscall.Signal)}
	input, inErr := cmd.StdinPipe()
	output, outErr := cmd.StdoutPipe()
	if inErr != nil || outErr != nil || cmd.Start() != nil {
		close(w.ready)
		return w
	}
	w.input = input
	go func() {
		var number [1]byte
		_, _ = output.Read(number[:])
		close(w.ready)
		for _, err := output.Read(number[:]); err == nil; _, err = output.Read(number[:]) {
			w.signals <- syscall.Signal(number[0])
		}
	}()
	return w
}

func (w *witness) awaitReady() { <-w.ready }

// sent reports whether a signal is the one with which the witness wakes us.
func (w *witness) sent(s signalInfo) bool {
	return w.cmd.Process != nil && !s.isFromKernel() && int(s.Sender) == w.cmd.Process.Pid
}

// wakeUsWith has the witness continue this process as soon as the command is no longer stopped. 0 ends that.
func (w *witness) wakeUsWith(command int) {
	_ = binary.Write(w.input, binary.NativeEndian, int32(command)) // Without the witness, the launcher can still continue us.
}

func (w *witness) stop() {
	if w.cmd.Process != nil {
		_ = w.cmd.Process.Kill() // Slurm may have been quicker.
		_ = w.cmd.Wait()
	}
}
