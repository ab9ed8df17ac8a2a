"""Healthy: each image's bytes are in a reference cycle, so they pile up until the collector next runs.

https://github.com/python-pillow/Pillow/issues/5797
"""

import time

import numpy as np


def to_array(pixels):
    class Exported:  # a class refers to itself
        __array_interface__ = {"shape": (256, 256, 3), "typestr": "|u1", "version": 3, "data": pixels}  # noqa: RUF012

    return np.array(Exported())


while True:
    image = to_array(b"x" * (256 * 256 * 3 - 24) + time.ctime().encode())
    time.sleep(0.05)
