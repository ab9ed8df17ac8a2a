"""Loads the libraries that it is given. Each line that it reads is a function and its arguments, which are numbers or
"out" for a place to store a result. It calls the function and prints what that returns."""

import ctypes
import sys

for path in sys.argv[1:]:
    ctypes.CDLL(path, ctypes.RTLD_GLOBAL)
print("ready", flush=True)
for line in sys.stdin:
    name, *words = line.split()
    # A result that a failed call leaves alone looks like a pointer.
    out = (ctypes.c_uint64 * 16)(*[0x7F00_0000_0000] * 16)
    print(ctypes.CDLL(None)[name](*(out if word == "out" else ctypes.c_int64(int(word)) for word in words)), flush=True)
