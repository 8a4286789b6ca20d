package doctor

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gresgen/gresgen/internal/slurm/scontrol"
)

func TestRebootProgram(t *testing.T) {
	for config, want := range map[scontrol.Config]string{
		{RebootProgram: "(null)"}:            "has no RebootProgram",
		{RebootProgram: "/bin/sh -c reboot"}: "[]",
		{RebootProgram: "/no/reboot"}:        "cannot run on this node",
		{RebootProgram: "/no/reboot", SlurmctldParameters: "reboot_from_controller"}: "[]",
	} {
		var step Step
		checkRebootProgram(config, &step)
		if got := fmt.Sprint(step.Findings); !strings.Contains(got, want) {
			t.Errorf("%+v: %s, want %s", config, got, want)
		}
	}
}
