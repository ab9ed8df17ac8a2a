"""Loses blocks of one size from code that is hard to name.

usage: awkward.py SCENE [LIBRARY]
"""

import ctypes
import os
import sys
import time

malloc = ctypes.CDLL(None).malloc


def repeat(step):
    print("ready", flush=True)
    while True:
        step()
        time.sleep(0.002)


def plain():
    malloc(3001)  # plain


def descend(depth):
    if depth:
        return descend(depth - 1)
    return malloc(3001)  # deep


def deep():
    sys.setrecursionlimit(10_000)
    repeat(lambda: descend(3000))


def names():
    scope = {"malloc": malloc}
    exec(compile("def größe():\n    malloc(3001)", "<细胞 🐍>", "exec"), scope)
    repeat(scope["größe"])


def reused():
    def step():
        exec(compile("\n\nmalloc(3001)", "<leaky>", "exec"))
        exec(compile("\nsleep(0.002)", "<clean>", "exec"), {"sleep": time.sleep})  # at the same address

    repeat(step)


def forked():
    time.sleep(0.1)  # so that an edit after "ready" is clearly later than the start
    if os.fork() != 0:
        repeat(plain)
    while True:
        plain()
        time.sleep(0.002)


def engine():
    ctypes.CDLL(sys.argv[2]).start_engine()
    print("ready", flush=True)
    time.sleep(1000)  # waiting


globals()[sys.argv[1]]()
