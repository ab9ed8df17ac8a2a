"""Stops at chosen places with the GIL released, having printed the stack that it has there.

usage: parked.py SCENE

A stop prints the thread's id, a line for each frame (innermost first) and an empty line. A byte of input ends it.
"""

import asyncio
import collections
import ctypes
import itertools
import os
import sys
import threading
import traceback

libc = ctypes.CDLL(None)
Comparison = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)


def announce(stack):
    lines = [f"{frame.filename}:{frame.lineno} {frame.name}\n" for frame in reversed(stack)]
    os.write(1, f"{threading.get_native_id()}\n{''.join(lines)}\n".encode(errors="replace"))
    return 0


def park():
    if not os.read(announce(traceback.extract_stack()), 1):
        os._exit(0)


def compare(_left, _right):
    park()
    return 0


def callback():
    libc.qsort((ctypes.c_int * 2)(), 2, 4, Comparison(compare))


def generator():
    yield park()
    yield callback()


def delegate():
    yield from generator()


async def leaf():
    await asyncio.sleep(0)
    callback()


async def branch():
    await leaf()


class Model:
    def __init__(self, stop):
        if stop:
            park()

    def __call__(self):
        return [
            callback()  # a call in the middle of an expression of several lines
            for _ in range(1)
        ]

    def __iter__(self):
        return self

    def __next__(self):
        callback()
        raise StopIteration


def handler():
    try:
        raise KeyError
    except KeyError:
        callback()


def shapes():
    callback()
    list(delegate())
    asyncio.run(branch())
    for turn in range(100):  # long enough for the call to be specialized
        model = Model(turn == 99)
    model()
    for _ in model:
        pass
    handler()
    exec(compile("\n" * 400 + "x = [" + "len(''), " * 300 + "]\n" + "\n" * 200 + "park()", "<cell>", "exec"))


def every_shape():
    shapes()
    thread = threading.Thread(target=shapes)
    thread.start()
    thread.join()


def names():
    for file, name in (("café.py", "größe"), ("训练.py", "步骤"), ("🐍.py", "𠀀")):
        exec(compile(f"def {name}():\n    park()\n{name}()", file, "exec"), {"park": park})


def descend(depth):
    return descend(depth - 1) if depth else park()


def deep():
    sys.setrecursionlimit(10_000)
    descend(3000)


def reused():
    for number in range(50):
        exec(compile("\n" * number + "park()", f"<cell {number}>", "exec"))
    park()


def native_thread():
    started = ctypes.c_ulong()
    libc.pthread_create(ctypes.byref(started), None, libc.pause, None)
    park()


class Sample:
    def __init__(self):
        self.loss = None


def objects():
    kept = []
    park()
    for number in range(20_000):
        kept += [Sample(), Sample(), Sample(), {"step": None}, {"step": None}, number + 0.5]
    gone = [complex(number) for number in range(20_000)]
    del gone[1:]
    park()


def aging():
    names = ("Alone", "BesideShortQueue", "BesideLongQueue")
    alone, short, long = (type(name, (float,), {"__slots__": ()}) for name in names)
    serial = itertools.count()
    queues = {
        kind: collections.deque(map(kind, itertools.islice(serial, length)), length)
        for kind, length in ((short, 4000), (long, 50_000))
    }
    kept = []
    while True:
        park()
        for kind in (alone, short, long):
            kept += map(kind, itertools.islice(serial, 500))
        for kind, queue in queues.items():
            queue.extend(map(kind, itertools.islice(serial, 1000)))


globals()[sys.argv[1]]()
