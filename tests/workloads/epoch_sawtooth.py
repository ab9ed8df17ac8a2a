"""Outputs pile up for 8 s and are dropped at the end of each epoch."""

import time

import numpy as np

while True:
    outputs = []
    for _ in range(300):
        outputs.append(np.ones(50_000))
        time.sleep(0.025)
