"""Keeps ten arrays of 4 MiB in a real framework's storage on the host. It loads the driver, as a GPU job would.

usage: host_pools.py torch|mxnet DRIVER
"""

import ctypes
import importlib
import sys

framework = importlib.import_module(sys.argv[1])
ctypes.CDLL(sys.argv[2])
if sys.argv[1] == "torch":
    # On the host, PyTorch reports blocks only to a profiler.
    profiler = framework.autograd.profiler.profile(profile_memory=True).__enter__()
    make = framework.ones
else:
    make = framework.nd.ones
print("ready", flush=True)
input()

kept = []
for _ in range(10):
    make(1 << 18)
    kept.append(make(1 << 20))
if sys.argv[1] == "mxnet":
    framework.nd.waitall()
print("done", flush=True)
input()
