"""A library takes its buffers from mimalloc, beside the process's own malloc, and each read leaves some behind.

https://github.com/apache/arrow/issues/47266 and https://github.com/apache/arrow/issues/28339
"""

import ctypes
import time

pool = ctypes.CDLL("libmimalloc.so.2")
pool.mi_malloc_aligned.restype = ctypes.c_void_p
pool.mi_free.argtypes = [ctypes.c_void_p]


def new_buffer(size):
    return ctypes.memset(pool.mi_malloc_aligned(size, 64), 1, size)


read_ahead = []
while True:
    read_ahead.append(new_buffer(48_000))  # LEAK
    columns = [new_buffer(100_000) for _ in range(6)]
    rows = [ctypes.string_at(column, 20_000) for column in columns]
    for column in columns:
        pool.mi_free(column)
    time.sleep(0.03)
