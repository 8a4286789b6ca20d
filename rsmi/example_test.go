package rsmi_test

import (
	"errors"
	"fmt"
	"log"

	"github.com/gresgen/gresgen/rsmi"
)

// The library can hang or crash, so a long-lived program should do this in a child process.
func Example() {
	library, err := rsmi.Open("/nonexistent/lib/librocm_smi64.so") // such as /opt/rocm/lib/librocm_smi64.so
	if err != nil {
		fmt.Println("no library")
		return
	}
	if err := library.Init(); err != nil {
		log.Fatal(err)
	}
	count, err := library.Count()
	fmt.Println(count, errors.Join(err, library.Shutdown()))
	// Output: no library
}
