"""What the seeded tests share."""

import os
import random


def seeded() -> random.Random:
    """Prints its seed, with which BERTH_SEED repeats a run."""
    seed = int(os.environ.get("BERTH_SEED", random.randrange(2**32)))
    print(f"BERTH_SEED={seed}")
    return random.Random(seed)


def rounds(usual: int) -> int:
    """Many more under BERTH_SOAK, which `scripts/test --soak` sets."""
    return usual * 10 if os.environ.get("BERTH_SOAK") else usual
