// Command summary reads `go test -json`, prints the failures and the skips, and counts them.
package main

import (
	"bufio"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
)

type event struct{ Action, Package, Test, Output string }

// skipReason is what a skipped test logged last.
func skipReason(output []string) string {
	for _, line := range slices.Backward(output) {
		if _, why, found := strings.Cut(line, ".go:"); found {
			return strings.TrimSpace(strings.TrimLeft(why, "0123456789:"))
		}
	}
	return "no reason given"
}

func main() {
	noSkips := flag.Bool("no-skips", false, "fail if a test was skipped")
	flag.Parse()
	counts, output := map[string]int{}, map[string][]string{}
	var skipped []string
	broken := false
	lines := bufio.NewScanner(os.Stdin)
	lines.Buffer(nil, 16<<20)
	for lines.Scan() {
		var e event
		if json.Unmarshal(lines.Bytes(), &e) != nil {
			fmt.Println(lines.Text())
			continue
		}
		name := e.Package + " " + e.Test
		switch {
		case e.Action == "build-output" || e.Action == "output" && e.Test == "" && e.Output != "PASS\n" && e.Output[0] != '?':
			fmt.Print(e.Output)
		case e.Action == "output" && !strings.HasPrefix(e.Output, "==="):
			output[name] = append(output[name], e.Output)
		case e.Action == "fail" && e.Test == "":
			broken = true
			for test, lines := range output { // A panic or a time-out leaves tests without an end.
				if strings.HasPrefix(test, e.Package+" ") {
					fmt.Print(strings.Join(lines, ""))
				}
			}
		case e.Test != "" && (e.Action == "pass" || e.Action == "fail" || e.Action == "skip"):
			counts[e.Action]++
			switch e.Action {
			case "fail":
				fmt.Print(strings.Join(output[name], ""))
			case "skip":
				skipped = append(skipped, fmt.Sprintf("skipped %s: %s", e.Test, skipReason(output[name])))
			}
			delete(output, name)
		}
	}
	for _, line := range skipped {
		fmt.Println(line)
	}
	fmt.Printf("%d passed, %d failed, %d skipped\n", counts["pass"], counts["fail"], counts["skip"])
	if broken || lines.Err() != nil || counts["pass"] == 0 || *noSkips && len(skipped) > 0 {
		os.Exit(1)
	}
}
