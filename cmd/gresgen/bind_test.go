package main

import (
	"strings"
	"testing"
)

func TestBindFromASnapshot(t *testing.T) {
	t.Setenv("SLURM_STEP_GPUS", "1") // The login node's own job has no say.
	from := snapshotOf(t, "slingshot")
	bind := func(flags string) result {
		return gresgen("", append(strings.Fields("bind "+flags), "--from", from)...)
	}
	// These are the masks of LUMI's manual.
	bind("--reserve-cores 1 --threads-per-core 1 --format srun").expect(t, 0,
		"--cpu-bind=mask_cpu:fe000000000000,fe00000000000000,fe0000,fe000000,fe,fe00,fe00000000,fe0000000000 "+
			"--gpu-bind=map_gpu:0,1,2,3,4,5,6,7")
	bind("--format json").expect(t, 0, `{"format":"gresgen-bind","version":1,`,
		`{"rank":0,"gpus":[0],"cpus":"48-55,112-119","numa":3,"nics":["cxi0"]}`)
	bind("--ranks 2 --format srun").expect(t, 0, "--gpu-bind=mask_gpu:0xf,0xf0")
	bind("--gpus 2,3 --cpus 0-7 --format json").expect(t, 0, `"gpus":[3],"cpus":"4-7","numa":0,"nics":["cxi1"]`, "[cores-far]")
	bind("--gpus 2").expect(t, 0, "no rank gets the 48 cores", "--all-cores")
	bind("--ranks 100").expect(t, 0, "[cores-shared]")
	bind("--reserve-cores 8").expect(t, 0, "none is reserved")
	for flags, says := range map[string]string{
		"--ranks 0": "from 1 to 4096", "--gpus 9": "available (0-7)", "--cpus 5-1": "rising range", "--cpus=": "empty",
	} {
		bind(flags).expect(t, exitUsage, says)
	}
	gresgen("", "bind", "--from", snapshotOf(t, "cpu-only")).expect(t, exitUsage, "no GPU")
	gresgen("", "bind", "--from", "testdata/v1/nvidia.snapshot").expect(t, 0, "RANK")
}

func TestTopoShowsTheAssignedCards(t *testing.T) {
	snapshot := contentOf(t, snapshotOf(t, "paired-cards"))
	from := write(t, t.TempDir(), "s", strings.Replace(snapshot, "mlx5_2/ports/1/state\n| 4: ACTIVE", "mlx5_2/ports/1/state\n| 1: DOWN", 1))
	json := gresgen("", "topo", "--format", "json", "--from", from).expect(t, 0, `"format":"gresgen-topo"`,
		`"cpus":"8-15,40-47"`, `"nic":"mlx5_0"`, `"nic":"mlx5_1"`).out
	if strings.Count(json, `"nic":"mlx5_3","links"`) != 2 {
		t.Errorf("both GPUs of the second pair should have the card that is up:\n%s", json)
	}
	svg := gresgen("", "topo", "--format", "svg", "--from", from).expect(t, 0, "mlx5_2 down").out
	if count := strings.Count(svg, `class="wire"`); count != 4 {
		t.Errorf("%d wires for 4 GPUs", count)
	}
}
