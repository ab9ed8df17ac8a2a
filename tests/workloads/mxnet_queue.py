"""An MXNet loop keeps one of the two arrays in each batch that it takes from a queue.

usage: mxnet_queue.py leaking|fixed
"""

import queue
import sys
import threading
import time

import mxnet as mx
import numpy as np

batches = queue.Queue(maxsize=20)


def produce():
    while True:
        images = mx.nd.array(np.ones(100_000, np.float32))
        labels = mx.nd.array(np.ones(15_000, np.float32))  # LEAK
        batches.put((images, labels))


threading.Thread(target=produce, daemon=True).start()
print("ready", flush=True)
seen = []
while True:
    images, labels = batches.get()
    (images * 2).wait_to_read()
    seen.append(labels)
    if sys.argv[1] == "fixed":
        seen.clear()
    time.sleep(0.02)
