package phase

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gresgen/gresgen/internal/codes"
	"github.com/gresgen/gresgen/internal/health/signal"
)

func TestAReasonSurvivesOddMessagesAndManyFaults(t *testing.T) {
	var many []signal.Fault
	for i := range maxInText + 2 {
		many = append(many, signal.Fault{Code: codes.Xid, Device: fmt.Sprintf("0000:%02x:00.0", i)})
	}
	for name, c := range map[string]struct {
		message      string
		faults, want []signal.Fault
	}{
		"a message with our separators": {"a" + returned + "b" + also + "c" + since + "d" + unfinishedTests, many[:2], many[:2]},
		// The fault without a code stands for those that did not fit.
		"too many to list": {"a", many, append(slices.Clone(many[:maxInText+1]), signal.Fault{})},
	} {
		text := reason{cause: Cause{codes.Xid, many[0].Device, c.message}, faults: c.faults, rebootAsked: true}.text()
		if got, ours := parseReason(text); !ours || !got.rebootAsked || !slices.EqualFunc(got.faults, c.want, signal.Fault.Same) {
			t.Errorf("%s: %s is read as %+v", name, text, got)
		}
	}
}

func TestReasons(t *testing.T) {
	lost := Cause{Code: codes.GPULost, Device: "0000:de:00.0", Message: `it is "gone"; also: more`}
	faults := []signal.Fault{{Code: codes.Xid, Device: "0000:14:00.0"}, {Code: lost.Code, Device: lost.Device}, {Code: codes.GPUCount}}
	when := time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)
	full := reason{lost, faults, FailedTest, true, true, true, 2, []Return{{GPU{PCI: lost.Device}, when}, {Time: when}}, when}
	reason := full.text()
	if got, _ := parseReason(reason); got.text() != reason {
		t.Errorf("%s is read as %+v", reason, got)
	}
	for text, want := range map[string]string{
		reason:                                  "[gpu-lost 0000:de:00.0 xid 0000:14:00.0 gpu-count]",
		reason + ", keep for RMA":               "[]",
		strings.Replace(reason, "it", "RMA", 1): "[]",
		"gresgen: 0000:de:00.0: the GPU is gone (gpu-lost)":                                            "[gpu-lost 0000:de:00.0]",
		"gresgen: 0000:de:00.0: the GPU is gone (gpu-lost) and 2 more":                                 "[gpu-lost 0000:de:00.0 ]",
		"gresgen: 0000:de:00.0: the GPU is gone, RMA 7 (gpu-lost)":                                     "[]",
		"gresgen: 7 of the 8 declared GPUs are present; the node is now Gres=gpu:mi250x:7 (gpu-count)": "[gpu-count]",
		"gresgen: by hand": "[]",
	} {
		if got, ours := parseReason(text); fmt.Sprint(got.faults) != want || ours != (want != "[]") {
			t.Errorf("%s: %v, %t", text, got, ours)
		}
	}
}

func TestReasonsOfRelease03(t *testing.T) {
	for body, want := range map[string]Drain{
		"xid 0000:30:00.0: the kernel has logged: Xid 79 (the GPU has fallen off the bus); reboot asked":       {Reboot: RebootUsed},
		"xid 0000:30:00.0: the kernel has logged: Xid 64 (a bad memory row or page could not be recorded)":     {Bar: NeedsRepair},
		"gpu-lost 0000:30:00.0: the GPU is gone; it keeps failing; returned 0000:30:00.0@2026-01-02T03:04:05Z": {Bar: KeepsFailing},
	} {
		var m machine
		r, isOurs := parseReason("gresgen: " + body + checksum("gresgen: "+body))
		m.takeReason(r)
		if !isOurs || m.Drain.Bar != want.Bar || m.Drain.Reboot != want.Reboot || m.Drain.Cause.Device != "0000:30:00.0" {
			t.Errorf("%s: %+v", body, m.Drain)
		}
	}
}
