"""One line's tuples die, and CPython hands their memory to another's, which are kept."""

import time


def pair_up(number):
    return (number, number, number)


def keep(number):
    return (None, number, None)  # LEAK


kept = [None] * 20_000_000
for index in range(len(kept)):
    pair_up(0)
    kept[index] = keep(0)
    if index % 500 == 0:
        time.sleep(0.02)
