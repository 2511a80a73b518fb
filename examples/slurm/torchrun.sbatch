#!/usr/bin/env bash
#SBATCH --job-name=torchrun
#SBATCH --nodes=3
#SBATCH --ntasks-per-node=1  # torchrun starts the workers
#SBATCH --time=10

# One torchrun on each node. From the repository's root:
#
#   berth run --sync examples --cpu 0.5 examples/slurm/torchrun.sbatch

set -euo pipefail
head=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | head -n 1)

srun torchrun --nnodes "$SLURM_NNODES" --nproc_per_node 1 --rdzv_backend c10d \
  --rdzv_id "$RANDOM" --rdzv_endpoint "$head:${MASTER_PORT:-29500}" allreduce.py
