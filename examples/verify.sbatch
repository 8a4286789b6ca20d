#!/bin/sh
# The hello-world of a GPU node: sbatch --wait verify.sbatch
# It fails if the runtime would use other GPUs than those of the job, or cannot copy to one and back.
#SBATCH --job-name=gresgen-verify
#SBATCH --nodes=1
#SBATCH --gpus=2
#SBATCH --time=5

gresgen verify && srun gresgen verify
