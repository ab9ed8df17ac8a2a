"""A bounded cache takes 40 s to fill."""

import functools
import itertools
import time


@functools.lru_cache(maxsize=2000)
def decode(index):
    return index.to_bytes(4, "little") * 20_000


for index in itertools.count():
    decode(index)
    time.sleep(0.02)
