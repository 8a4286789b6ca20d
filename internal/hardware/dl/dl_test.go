package dl

import (
	"os"
	"slices"
	"testing"

	"golang.org/x/sys/unix"
)

// The C library is on every machine, and some of its functions have the same form as the vendors'.
func TestCallsIntoLibc(t *testing.T) {
	if _, err := Open("libc.so.6", "getpid", "no_such_function"); err == nil || err.Error() != "libc.so.6 lacks no_such_function" {
		t.Errorf("a missing function: %v", err)
	}
	libc, err := Open("libc.so.6", "getpid")
	if err != nil {
		t.Fatal(err)
	}
	if missing := libc.Missing("getpid", "nothing"); !slices.Equal(missing, []string{"nothing"}) {
		t.Errorf("missing: %v", missing)
	}
	for name, want := range map[string]int{"getpid": os.Getpid(), "nothing": NoSymbol} {
		if got := libc.Call(name); got != want {
			t.Errorf("%s: got %d, want %d", name, got, want)
		}
	}
	var want unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_STACK, &want); err != nil {
		t.Fatal(err)
	}
	if got, status := Get[unix.Rlimit](libc, "getrlimit", unix.RLIMIT_STACK); status != 0 || got != want {
		t.Errorf("getrlimit: got %v, %d; want %v", got, status, want)
	}
	if _, status := Get[unix.Rlimit](libc, "getrlimit", 9999); status != -1 {
		t.Errorf("a failing call: got %d", status)
	}
	host, _ := os.Hostname()
	for name, want := range map[string]string{"gethostname": host, "nothing": ""} {
		if got, _ := GetString(libc, name); got != want {
			t.Errorf("%s: got %q, want %q", name, got, want)
		}
	}
}
