"""Sums a tensor over all ranks with PyTorch's gloo backend, and checks the result.

Berth sets all that the rendezvous needs, both for plain ranks and for torchrun:

    berth run -r 3 --cpu 0.5 -- python3 examples/allreduce.py
    berth run -r 3 --cpu 0.5 -- torchrun examples/allreduce.py
"""

import sys

import torch
import torch.distributed as dist


def main() -> None:
    dist.init_process_group("gloo")
    rank, size = dist.get_rank(), dist.get_world_size()

    tensor = torch.full((1024,), rank + 1)
    dist.all_reduce(tensor)
    expected = size * (size + 1) // 2
    if not torch.all(tensor == expected):
        sys.exit(f"rank {rank} of {size}: expected {expected} throughout, but got {tensor}")
    print(f"rank {rank} of {size}: sum {int(tensor[0])}", flush=True)

    # Rank 0 hosts the rendezvous, so it must not leave while others still use it.
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
