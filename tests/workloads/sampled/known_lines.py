"""As known_lines.c, with Python's objects."""

import sys
import time

WANTED = 100 << 20
kept = []


def keep(make):
    size = sys.getsizeof(make(10**8))
    objects = [None] * (WANTED // size + 1)
    for index in range(len(objects)):
        objects[index] = make(10**8 + index)
        temporary = str(index) + "!"
        if index % 2048 == 0:
            time.sleep(0.001)
    kept.append(objects)
    print(make.__code__.co_firstlineno, size * len(objects))


weights = bytes(8 << 20)  # the probe is in by the time that this returns
keep(lambda number: str(number) * 30)
keep(lambda number: number.to_bytes(400, "little"))
keep(lambda number: bytes(2000))
print("ready", flush=True)
sys.stdin.read()
