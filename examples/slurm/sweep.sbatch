#!/usr/bin/env bash
#SBATCH --job-name=sweep
#SBATCH --array=0-2%2
#SBATCH --mem=200M
#SBATCH --output=sweep-%A_%a.log

# Each index tries one of the script's arguments:
#
#   berth submit examples/slurm/sweep.sbatch 0.1 0.01 0.001

rates=("$@")
echo "index $SLURM_ARRAY_TASK_ID of $SLURM_ARRAY_TASK_COUNT tries ${rates[SLURM_ARRAY_TASK_ID]}"
