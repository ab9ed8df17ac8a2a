"""acrobat.cpp's contract, in Python: generators, exceptions, threads and forks among small objects."""

import os
import select
import sys
import threading
import zlib


def pieces():
    for number in range(200):
        try:
            yield str({"key": [number] * (number % 7)}) + "x" * (5000 // (number % 50))
        except ZeroDivisionError as error:
            yield str(error)


def lap():
    sums = []
    thread = threading.Thread(target=lambda: sums.append(zlib.crc32("".join(pieces()).encode())))
    thread.start()
    thread.join()
    child = os.fork()
    if child == 0:
        os._exit(len(list(pieces())) % 97)
    return sums[0] + os.waitpid(child, 0)[1]


first, laps = lap(), 0
print(first, flush=True)
while not select.select([sys.stdin], [], [], 0.1)[0]:
    if lap() != first:
        sys.exit(3)
    laps += 1
print(laps)
