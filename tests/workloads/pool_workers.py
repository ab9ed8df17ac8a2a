"""One of two multiprocessing workers keeps what it decodes. It prints the leaking worker's pid, then the other's.

usage: pool_workers.py fork|spawn
"""

import multiprocessing
import sys
import time


def decode(keep):
    kept = []
    while True:
        image = bytearray(b"x") * 60_000  # LEAK
        if keep:
            kept.append(image)
        time.sleep(0.02)


if __name__ == "__main__":
    context = multiprocessing.get_context(sys.argv[1])
    for keep in (True, False):
        worker = context.Process(target=decode, args=[keep])
        worker.start()
        print(worker.pid, flush=True)
