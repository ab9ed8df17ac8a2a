"""A training loop that keeps every prediction, among much healthy traffic. It needs only the standard library."""

import array
import collections
import itertools
import time


def load_batch(step):
    return bytes([step % 256]) * 300_000


def predict(batch):
    activations = batch.translate(bytes(reversed(range(256))))
    return array.array("f", activations[:64_000])  # LEAK


def train():
    prefetched = collections.deque(maxlen=8)
    predictions = []
    for step in itertools.count():
        prefetched.append(load_batch(step))
        predictions.append(predict(prefetched[0]))
        time.sleep(0.02)


train()
