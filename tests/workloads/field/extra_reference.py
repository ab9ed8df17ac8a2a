"""An extension returns a list with one reference too many, so the list and its floats stay.

https://github.com/Wireless-Innovation-Forum/Spectrum-Access-System/pull/847
"""

import ctypes
import sys
import time

extension = ctypes.PyDLL(sys.argv[1])
extension.path_losses.restype = ctypes.py_object
while True:
    losses, count = extension.path_losses(2000)  # LEAK
    mean = sum([loss * 0.5 for loss in losses]) / count
    time.sleep(0.04)
