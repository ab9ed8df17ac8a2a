import os
import sys
import time

import numpy as np

names = [f"images/train/{index:09d}.jpg" * 3 for index in range(800_000)]
if "fixed" in sys.argv:
    names = np.array(names, "S")
if worker := os.fork():
    print(worker, flush=True)
    os.wait()
while True:
    for start in range(0, len(names), 200):
        batch = names[start : start + 200]  # references
        time.sleep(0.02)
