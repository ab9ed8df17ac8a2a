"""All growth comes in a few milliseconds, once in 20 s."""

import time

import numpy as np


def validate():
    return [np.ones(5000) for _ in range(1000)]  # LEAK


results = []
while True:
    for _ in range(1000):
        activations = [np.ones(2000) * layer for layer in range(10)]
        time.sleep(0.02)
    results.append(validate())
