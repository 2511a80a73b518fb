#!/usr/bin/env bash
#SBATCH --job-name head-and-workers
#SBATCH --nodes 3 --tasks-per-node 1
#SBATCH --time 0:10:00

# A server on the first node and a client on each of the others, as Ray's and Dask's are started.

set -euo pipefail
mapfile -t nodes < <(scontrol show hostnames "$SLURM_JOB_NODELIST")
address=$(srun -N1 -n1 -w "${nodes[0]}" hostname --ip-address | awk '{print $NF}')
port=${MASTER_PORT:-8000}

srun -N1 -n1 -w "${nodes[0]}" python3 -m http.server --bind "$address" "$port" &
server=$!

for node in "${nodes[@]:1}"; do
  srun --nodes=1 --ntasks=1 --nodelist="$node" bash -c "
    until (: >/dev/tcp/$address/$port) 2>/dev/null; do sleep 0.1; done
    echo replica \$BERTH_REPLICA has reached the head" &
  workers+=($!)
done

wait "${workers[@]}"
kill $server
