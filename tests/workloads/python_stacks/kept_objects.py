"""Keeps small objects, each in a block that an innocent line has just used.

usage: kept_objects.py KIND [QUEUE_LENGTH | in-threads]
"""

import collections
import itertools
import sys
import threading
import time

kept = collections.defaultdict(list)
queue = collections.deque()


class Sample:
    pass


def dicts(step):
    scratch = {"loss": step, "rate": None}
    del scratch
    return {"step": step, "kept": None}  # dicts


def tuples(step):
    scratch = (step, None, None, None, None, None)
    del scratch
    return (None, None, None, None, None, step)  # tuples


def lists(step):
    scratch = [step, None]
    del scratch
    return [None, step]  # lists


def floats(step):
    scratch = step * 0.5
    del scratch
    return step * 0.25  # floats


def strings(step):
    scratch = f"{step:0100}"
    del scratch
    return f"{step:1>100}"  # strings


def instances(_step):
    scratch = Sample()
    del scratch
    return Sample()  # instances


def arrays(_step):
    import numpy as np

    scratch = np.zeros(100)
    del scratch
    return np.empty(100)  # arrays


def queued_dicts(step):
    queue.append({"waiting": step + 0.5, "since": time.time()})
    queue.popleft()
    return {"step": step + 0.25, "kept": time.time()}  # queued_dicts


def queued_lists(step):
    queue.append([step + 0.5, time.time()])
    queue.popleft()
    return [step + 0.25, time.time()]  # queued_lists


def keep(make, step):
    # In short lists, so that no large one grows by malloc.
    for _ in range(4):
        kept[step % 1024].append([make(step) for _ in range(50)])  # holders


def main(kind):
    make = globals()[kind]
    if kind.startswith("queued"):
        queue.extend(itertools.repeat(None, int(sys.argv[2])))
        for step in range(len(queue)):
            make(step)

    print("ready", flush=True)
    for step in itertools.count():
        if "in-threads" in sys.argv:
            thread = threading.Thread(target=keep, args=(make, step))
            thread.start()
            thread.join()
        else:
            keep(make, step)
        time.sleep(0.02)


main(sys.argv[1])
