package wrap

import (
	"io"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"syscall"
	"time"
)

// WitnessCommand is the hidden first argument with which the program is a witness.
//
// A terminal and Slurm send a signal to all of a job's processes, and `kill` to one. The command must get each signal once,
// as a second Ctrl-C would cut its checkpoint short. So a signal is passed on only if an idle witness has not got it too.
const WitnessCommand = "__witness"

// witnessDelay is how far apart two processes may get one signal.
const witnessDelay = 200 * time.Millisecond

func catchSignals() chan os.Signal {
	caught := make(chan os.Signal, 32)
	relayed := []os.Signal{syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGUSR1, syscall.SIGUSR2,
		syscall.SIGALRM, syscall.SIGABRT, syscall.SIGXCPU, syscall.SIGWINCH}
	signal.Notify(caught, slices.DeleteFunc(relayed, signal.Ignored)...) // What nohup ignores, the command must ignore too.
	return caught
}

// Witness is the main function of the witness. It writes a 0 when it is ready, and then the number of each signal.
func Witness([]string) error {
	caught := catchSignals()
	go func() {
		_, _ = os.Stdout.Write([]byte{0}) // If the parent is gone, the input ends too.
		for sig := range caught {
			_, _ = os.Stdout.Write([]byte{byte(sig.(syscall.Signal))})
		}
	}()
	_, err := io.Copy(io.Discard, os.Stdin)
	return err
}

type relay struct {
	caught    chan os.Signal
	witnessed chan os.Signal
	witness   *exec.Cmd
}

func startRelay() *relay {
	r := &relay{witnessed: make(chan os.Signal, 32), witness: exec.Command("/proc/self/exe", WitnessCommand)}
	r.witness.Args[0] = "signal-witness" // `pkill -f gresgen` is meant for one process.
	_, inErr := r.witness.StdinPipe()
	out, outErr := r.witness.StdoutPipe()
	var number [1]byte
	if inErr == nil && outErr == nil && r.witness.Start() == nil { // Without a witness, every signal is passed on.
		_, _ = out.Read(number[:])
		go func() {
			for _, err := out.Read(number[:]); err == nil; _, err = out.Read(number[:]) {
				r.witnessed <- syscall.Signal(number[0])
			}
		}()
	}
	r.caught = catchSignals()
	return r
}

func (r *relay) to(command *os.Process) {
	pass(r.caught, r.witnessed, func(sig os.Signal) { _ = command.Signal(sig) }) // It may have just ended.
}

// pass sends on each caught signal that is not witnessed at about the same time. It ends when caught is closed.
func pass(caught, witnessed <-chan os.Signal, send func(os.Signal)) {
	var pending, seen []os.Signal
	var settled <-chan time.Time
	for {
		select {
		case sig, open := <-caught:
			if !open {
				return
			}
			pending = append(pending, sig)
		case sig := <-witnessed:
			seen = append(seen, sig)
		case <-settled:
			for _, sig := range pending {
				if !slices.Contains(seen, sig) {
					send(sig)
				}
			}
			pending, seen, settled = nil, nil, nil
			continue
		}
		if settled == nil {
			settled = time.After(witnessDelay)
		}
	}
}

func (r *relay) stop() {
	if r.witness.Process != nil {
		_ = r.witness.Process.Kill() // Slurm may have been quicker.
		_ = r.witness.Wait()
	}
}
