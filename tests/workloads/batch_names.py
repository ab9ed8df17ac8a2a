"""A list keeps a buffer for each batch. It needs nothing but Python."""

import time

kept = []
while True:
    kept.append(b"batch" * 6000)  # LEAK
    time.sleep(0.02)
