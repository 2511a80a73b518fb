#!/usr/bin/env bash
#SBATCH -J task-per-gpu
#SBATCH -N 3 --ntasks-per-node 2
#SBATCH --gpus-per-task 1
#SBATCH -o logs/%x-%j.out

# A task for each GPU, which finds its rank in Slurm's variables.

srun --label --kill-on-bad-exit sh -c \
  'echo "rank $SLURM_PROCID of $SLURM_NTASKS: node $SLURM_NODEID, GPU $CUDA_VISIBLE_DEVICES"'
