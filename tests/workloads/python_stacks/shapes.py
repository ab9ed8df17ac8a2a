"""Loses blocks of one size from threads, generators, coroutines and native callbacks.

It prints each stack that it allocates from, as the interpreter gives it, then "ready", and waits for a line of input.
"""

import asyncio
import ctypes
import json
import sys
import threading
import time
import traceback

SIZE = 3001
libc = ctypes.CDLL(None)
libc_with_gil = ctypes.PyDLL(None)
Comparison = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)
stacks = set()


def here():
    frames = traceback.extract_stack()[:-1]
    stacks.add(tuple((frame.filename, frame.lineno, frame.name) for frame in reversed(frames)))
    return SIZE


@Comparison
def compare(_left, _right):
    return libc.malloc(here()) and 0  # ctypes releases the GIL


def callback():
    libc.qsort((ctypes.c_int * 2)(), 2, 4, compare)


def generator():
    yield libc.malloc(here())


def delegate():
    yield from generator()


async def leaf():
    await asyncio.sleep(0)
    libc.malloc(here())


async def branch():
    await leaf()


class Model:
    def __init__(self):
        libc_with_gil.malloc(here())

    def __call__(self, depth):
        if depth:
            return self(depth - 1)
        return sorted(
            [0],
            key=lambda _: libc.malloc(here()),
        )


def handler():
    try:
        raise KeyError
    except KeyError:
        libc.malloc(here())


def work(warm, go):
    loop = asyncio.new_event_loop()
    while True:
        callback()
        list(delegate())
        loop.run_until_complete(branch())
        Model()(5)
        handler()
        if not go.is_set():
            warm.wait()
            go.wait()
        time.sleep(0.005)


def conduct(warm, go):
    warm.wait()
    print(json.dumps(sorted(stacks)), "ready", sep="\n", flush=True)
    sys.stdin.readline()
    go.set()


events = threading.Barrier(4), threading.Event()
for target in (conduct, work, work):
    threading.Thread(target=target, args=events, daemon=True).start()
work(*events)
