"""Asks the driver and NVML directly, with none of leakd's code. Each question has a process of its own."""

import concurrent.futures
import ctypes
from collections.abc import Callable
from multiprocessing import get_context
from typing import TypeVar

T = TypeVar("T")


class _ProcessInfo(ctypes.Structure):
    _fields_ = (("pid", ctypes.c_uint), ("used", ctypes.c_ulonglong), ("instance_ids", ctypes.c_uint * 2))


def apart(question: Callable[[], T]) -> T:
    with concurrent.futures.ProcessPoolExecutor(1, get_context("fork")) as child:
        return child.submit(question).result()


def why_no_gpu() -> str | None:
    try:
        cuda = ctypes.CDLL("libcuda.so.1")
    except OSError as error:
        return f"there is no NVIDIA driver ({error})"
    error_code = cuda.cuInit(0)
    return f"the driver finds no GPU (cuInit gave error {error_code})" if error_code else None


def nvml_bytes() -> dict[int, tuple[str, int]]:
    """By pid, the UUID of a GPU that the process uses, and how much of it. Empty where NVML cannot tell."""
    try:
        nvml = ctypes.CDLL("libnvidia-ml.so.1")
    except OSError:
        return {}
    gpus = ctypes.c_uint()
    if nvml.nvmlInit_v2() or nvml.nvmlDeviceGetCount_v2(ctypes.byref(gpus)):
        return {}
    found: dict[int, tuple[str, int]] = {}
    for index in range(gpus.value):
        gpu, uuid = ctypes.c_void_p(), ctypes.create_string_buffer(96)
        processes = (_ProcessInfo * 1024)()
        count = ctypes.c_uint(len(processes))
        if not (
            nvml.nvmlDeviceGetHandleByIndex_v2(index, ctypes.byref(gpu))
            or nvml.nvmlDeviceGetUUID(gpu, uuid, len(uuid))
            or nvml.nvmlDeviceGetComputeRunningProcesses_v2(gpu, ctypes.byref(count), processes)
        ):
            found |= {process.pid: (uuid.value.decode(), process.used) for process in processes[: count.value]}
    return found
