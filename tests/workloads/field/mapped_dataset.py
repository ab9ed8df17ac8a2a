"""Healthy: a mapped file is read through. The resident size rises all the time, but only by the page cache.

https://github.com/karpathy/nanoGPT/pull/428 and https://github.com/huggingface/datasets/issues/4883
"""

import tempfile
import time

import numpy as np

with tempfile.TemporaryFile(dir="/var/tmp") as file:  # /tmp may be in memory
    file.truncate(1 << 30)
    tokens = np.memmap(file, np.uint16, "r")
    while True:
        for start in range(0, len(tokens), 50_000):
            batch = tokens[start : start + 50_000].astype(np.int64)
            time.sleep(0.04)
