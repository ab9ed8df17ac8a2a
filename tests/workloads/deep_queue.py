"""Each batch waits 8 s in a bounded queue."""

import collections
import time

prefetched = collections.deque(maxlen=400)
while True:
    prefetched.append(b"x" * 200_000 + time.ctime().encode())
    time.sleep(0.02)
