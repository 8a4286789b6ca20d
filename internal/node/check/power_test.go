package check

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/gresgen/gresgen/gres"
	"github.com/gresgen/gresgen/internal/slurm/site"
)

func TestPowerSaving(t *testing.T) {
	const (
		programs = "SuspendProgram=/a ResumeProgram=/b\nNodeName=c[1-4] Features=x,gpu\n"
		on       = programs + "SuspendTime=600\n"
		idle     = "SlurmctldParameters=enable_configless,Idle_On_Node_Suspend\n"
		sleeps   = "never wake it"
	)
	both := Draining{true, true}
	for _, c := range []struct {
		conf     string
		release  gres.Release
		draining Draining
		want     string
	}{
		{on, "26.05", both, "slurm.conf:3: Slurm will power down"},
		{on, "26.05", both, "add to slurm.conf: SuspendExcStates=DRAIN"},
		{on, "22.05", both, "add to slurm.conf: SuspendExcNodes=c1;"},
		{on, "26.05", Draining{Drain: true}, ""},
		{on + idle, "26.05", Draining{Drain: true}, "clear the drain"},
		{on + idle, "26.05", Draining{}, ""},
		{on + idle + "suspendexcstates=down,drain", "26.05", both, ""},
		{on + "SuspendExcStates=DOWN", "", both, "slurm.conf:4 to: SuspendExcStates=DOWN,DRAIN"},
		{"SuspendTime=600\n" + idle, "", both, ""},
		{programs + idle, "", both, ""},
		{programs + "SuspendTime=-1", "", both, ""},
		{on + "SuspendExcNodes=c[1,3]", "", both, ""},
		{on + "SuspendExcNodes=c[1,3]:1", "", both, sleeps},
		{on + "SuspendExcNodes=c[2,3]:1,c1", "", both, ""},
		{on + "SuspendExcNodes=c2", "22.05", both, "SuspendExcNodes=c2,c1"},
		{on + "NodeSet=gpus Feature=gpu\nSuspendExcNodes=gpus", "", both, ""},
		{on + "PartitionName=p Nodes=ALL\nSuspendExcParts=q,p", "", both, ""},
		{on + "PartitionName=p Nodes=c2\nSuspendExcParts=p", "", both, sleeps},
		{on + "PartitionName=p Nodes=c1 SuspendTime=60\nPartitionName=q Nodes=c[1-2] SuspendTime=INFINITE", "", both, ""},
		{programs + "PartitionName=DEFAULT SuspendTime=60\nPartitionName=p Nodes=c1", "", both, sleeps},
		{programs + "PartitionName=cloud Nodes=c[2-4] SuspendTime=60", "", both, ""},
		{"NodeName=DEFAULT SuspendTime=INFINITE\n" + on, "", both, ""},
	} {
		path := t.TempDir() + "/slurm.conf"
		if err := os.WriteFile(path, []byte(c.conf), 0o644); err != nil {
			t.Fatal(err)
		}
		conf, err := site.ReadSettings(path)
		got := PowerSaving(conf, []string{"c1"}, c.release, c.draining)
		if err != nil || (got == nil) != (c.want == "") || !strings.Contains(fmt.Sprint(got), c.want) {
			t.Errorf("%q on %s with %+v: %v, %v; want %q", c.conf, c.release, c.draining, got, err, c.want)
		}
	}
}
