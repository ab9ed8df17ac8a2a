"""Keeps a tensor of 2 MiB at each of ten steps a second, unless it is "fixed". It talks as measured_host.c does."""

import select
import sys
import time

import torch

MIB_OF_FLOATS = 1 << 18
history = []


def step():
    activations = torch.ones(12 * MIB_OF_FLOATS, device="cuda")
    history.append(torch.ones(2 * MIB_OF_FLOATS, device="cuda"))  # LEAK
    if sys.argv[1] == "fixed":
        history.clear()


print("ready", flush=True)
sys.stdin.readline()
weights = torch.ones(100 * MIB_OF_FLOATS, device="cuda")
step()
while True:
    print(f"allocated={torch.cuda.memory_allocated()} reserved={torch.cuda.memory_reserved()}", flush=True)
    if not sys.stdin.readline():
        break
    beat = time.monotonic()
    while not select.select([sys.stdin], [], [], max(beat - time.monotonic(), 0))[0]:
        step()
        beat += 0.1
    sys.stdin.readline()
