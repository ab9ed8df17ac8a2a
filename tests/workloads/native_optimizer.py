"""One of two optimizers in a native library loses a buffer."""

import ctypes
import sys
import time

optimizer = ctypes.CDLL(sys.argv[1])
while True:
    gradients = bytearray(400_000)
    optimizer.sgd_update(8000)
    optimizer.adam_update(8000)
    time.sleep(0.01)
