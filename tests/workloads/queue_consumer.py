"""A consumer keeps part of each batch that another thread allocated, behind a full queue."""

import queue
import threading
import time

import numpy as np

batches = queue.Queue(maxsize=50)


def produce():
    while True:
        images = np.ones(200_000, np.float32)
        flow = np.ones(15_000, np.float32)  # LEAK
        batches.put((images, flow))


threading.Thread(target=produce, daemon=True).start()
seen = []
while True:
    images, flow = batches.get()
    seen.append(flow)
    time.sleep(0.02)
