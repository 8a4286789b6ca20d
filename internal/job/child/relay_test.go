package child

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// In a script a signal's name is caught, +NAME is seen in our group, *NAME is seen apart, and a number lets milliseconds pass.
func TestWhomASignalWasSentTo(t *testing.T) {
	for script, want := range map[string]string{
		"INT": "INT:process", "INT +INT": "INT:group", "+INT INT": "INT:group", "INT +INT *INT": "INT:all", "+INT": "",
		"TERM +INT": "TERM:process", "INT +INT 400 INT": "INT:group INT:process", "+INT 400 INT": "INT:process",
		"USR1 USR2 USR1": "USR1:process USR2:process USR1:process", "*INT 150 INT": "INT:all", "INT 150 *INT": "INT:all",
		"USR1 190 +INT 20 INT": "USR1:process INT:group",
		"TERM TERM +TERM":      "TERM:group TERM:group", // timeout signals its child, and then its group
		"TSTP 50 CONT +CONT":   "CONT:group", "CONT 50 TTIN": "TTIN:process",
	} {
		var r relay
		var got []string
		now := time.Now()
		for step := range strings.FieldsSeq(script + " 1000") {
			sig := unix.SignalNum("SIG" + strings.TrimLeft(step, "+*"))
			switch pause, err := time.ParseDuration(step + "ms"); {
			case err == nil:
				now = now.Add(pause)
			case step[0] == '+':
				r.seenInGroup[sig] = now
			case step[0] == '*':
				r.seenApart[sig] = now
			default:
				r.add(signalInfo{Number: int32(sig)}, now)
			}
			for len(r.held) > 0 && !r.held[0].due.After(now) {
				s, to := r.take()
				got = append(got, fmt.Sprintf("%s:%s", unix.SignalName(s.signal())[3:], [...]string{"process", "group", "all"}[to]))
			}
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s: %q, want %q", script, got, want)
		}
	}
}
