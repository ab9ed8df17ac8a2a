"""A double of the little of PyTorch that tools/gpu-check uses, over the double of libc10.so."""

import ctypes
import types

_pool = ctypes.CDLL("libc10.so")
_pool.c10_double_allocate.restype = ctypes.c_void_p
_pool.c10_double_allocated.restype = _pool.c10_double_reserved.restype = ctypes.c_size_t


class Tensor:
    def __init__(self, floats):
        self._pointer = ctypes.c_void_p(_pool.c10_double_allocate(0, ctypes.c_size_t(4 * floats)))

    def __del__(self):
        _pool.c10_double_free(self._pointer)


def ones(floats, device):
    return Tensor(floats)


cuda = types.SimpleNamespace(
    is_available=lambda: True,
    memory_allocated=lambda: _pool.c10_double_allocated(0),
    memory_reserved=lambda: _pool.c10_double_reserved(0),
)
