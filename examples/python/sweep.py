"""Tries some learning rates as jobs of their own, and reports the best."""

import sys

import berth

# It stands for a training run, whose last line is its loss.
TRAIN = "import math, sys; print(abs(math.log10(float(sys.argv[1])) + 3))"

client = berth.Client()
trials = {
    rate: client.submit(name=f"rate-{rate}", command=[sys.executable, "-c", TRAIN, rate], cpu=0.25)
    for rate in (1e-2, 1e-3, 1e-4)
}

losses = {}
for rate, job in trials.items():
    try:
        client.wait(job)
    except berth.JobFailedError as error:
        print(error, file=sys.stderr)
        continue
    *_, last = client.logs(job)
    losses[rate] = float(last.text)

print("best rate:", min(losses, key=lambda rate: losses[rate]))
