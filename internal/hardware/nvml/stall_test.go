package nvml

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestAStalledGPUHoldsUpNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var reports []string
		text := func(devices []Device) string {
			var parts []string
			for _, d := range devices {
				parts = append(parts, fmt.Sprint(d.PCI, d.Name, d.Stall))
			}
			return strings.Join(parts, ", ")
		}
		order := Order{Skip: []int{3}, Last: []int{0}}
		all := describeAll(order.indexes(4), func(devices []Device) { reports = append(reports, text(devices)) },
			func(index int, d *Device, calling func(string)) {
				d.PCI = fmt.Sprint(index)
				calling("name")
				if index == 1 {
					time.Sleep(time.Second)
				}
				d.Name = "gpu"
			})
		if want := "1&{1 name}, 2gpu<nil>, 0gpu<nil>"; !slices.Contains(reports, want) {
			t.Errorf("no %q among %q", want, reports)
		}
		if got, want := text(all), "1gpu<nil>, 2gpu<nil>, 0gpu<nil>"; got != want {
			t.Errorf("in the end %q, want %q", got, want)
		}
	})
}

// A function that Open has not looked up would be looked up by several threads at once.
func TestEveryFunctionIsListed(t *testing.T) {
	files, _ := filepath.Glob("*.go")
	for _, file := range files {
		source, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		for _, match := range regexp.MustCompile(`"(nvml[A-Z]\w+)"`).FindAllStringSubmatch(string(source), -1) {
			if !slices.Contains(Required, match[1]) && !slices.Contains(Optional, match[1]) {
				t.Errorf("%s calls %s, which Optional lacks", file, match[1])
			}
		}
	}
}
