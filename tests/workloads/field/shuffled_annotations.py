"""Forked loaders read an inherited list of dicts in shuffled order, and each ends up with its own copy.

https://github.com/argonne-lcf/dlio_benchmark/issues/165 and https://github.com/pytorch/pytorch/issues/2052
"""

import multiprocessing
import random
import time

annotations = [
    {"file": f"train2017/{index:012d}.jpg", "box": [index * 0.5, 1.0, 2.0, 3.0], "caption": f"photo {index} " * 20}
    for index in range(400_000)
]


def load(batches):
    while True:
        batch = [annotations[random.randrange(len(annotations))] for _ in range(8)]
        batches.put([(sample["file"], sum(sample["box"]), len(sample["caption"])) for sample in batch])


context = multiprocessing.get_context("fork")
batches = context.Queue(4)
for _ in range(2):
    context.Process(target=load, args=(batches,), daemon=True).start()
while True:
    batches.get()
    time.sleep(0.04)
