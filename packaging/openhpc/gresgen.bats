#!/usr/bin/env bats
# Run where the packages are installed: on a compute node, or in its image.
# Outside OpenHPC's tree, set DELIM to nothing.

setup() {
	delim=${DELIM--ohpc}
}

@test "[gresgen] AMD's repository is enabled" {
	rpm -q "gresgen-rocm-release$delim" || skip "the site has not asked for it"
	run dnf repolist --enabled
	[ "$status" -eq 0 ]
	[[ $output == *gresgen-rocm* ]]
}

@test "[gresgen] the packages are installed" {
	rpm -q "gresgen$delim" "gresgen-slurmd$delim"
}

@test "[gresgen] a missing library is reported cleanly" {
	run gresgen detect --source rsmi --rsmi-lib /nonexistent
	[ "$status" -eq 3 ]
	[[ $output == *"lib not found"* ]]
	gresgen detect --rsmi-lib /nonexistent
}

@test "[gresgen] a job gets the GPU that it was given" {
	sinfo -h -o %G 2>/dev/null | grep -q gpu || skip "Slurm has no GPUs"
	srun --gpus=1 --time=1 --immediate=60 gresgen verify
}
