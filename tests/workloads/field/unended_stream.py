"""One of two paths never ends its zlib stream. Only part of a stream's memory is ever touched.

https://github.com/xavierleroy/camlzip/pull/13
"""

import ctypes
import time

zlib = ctypes.CDLL("libz.so.1")
zlib.zlibVersion.restype = ctypes.c_char_p
FINISH = 4


def deflate(data):
    stream = (ctypes.c_uint64 * 14)()
    output = ctypes.create_string_buffer(len(data))
    zlib.deflateInit_(stream, 1, zlib.zlibVersion(), ctypes.sizeof(stream))
    stream[0], stream[1] = ctypes.addressof(data), len(data)
    stream[3], stream[4] = ctypes.addressof(output), len(output)
    zlib.deflate(stream, FINISH)
    return stream


record = ctypes.create_string_buffer(b"step,loss,accuracy\n" * 400)
while True:
    for _ in range(3):
        zlib.deflateEnd(deflate(record))
    deflate(record)  # LEAK
    time.sleep(0.06)
