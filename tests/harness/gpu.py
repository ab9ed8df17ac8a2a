"""A machine with GPUs, made of the doubles in tests/doubles, and the programs in tests/workloads/gpu that run on it."""

import fcntl
import re
from pathlib import Path

from harness import BUILD, LEAKD, ROOT
from harness.workloads import SOURCES, Workloads

DOUBLES = BUILD / "doubles"
CUPTI_LIBRARY = BUILD / "lib/libleakd_cupti.so"

MIB = 1 << 20
CONTEXT_OVERHEAD = 64 * MIB  # that NVML adds to a process, on each GPU where it has a context
PLUGIN_RATE = 10 * MIB  # bytes a second that svm_gpu_plugin.c keeps in late_host.c
POOL_RATE = 20 * MIB  # and that pool_job.c keeps, where it leaks


def toolkit() -> Path:
    """NVIDIA's own headers and runtime, from its wheels."""
    for folder in BUILD.glob("venvs/cuda/lib/*/site-packages/nvidia/cu*"):
        return folder
    raise FileNotFoundError("there is no build/venvs/cuda: tools/test installs it")


def uuid(gpu: int) -> str:
    """By the machine's numbering, which CUDA_VISIBLE_DEVICES does not change."""
    return f"GPU-d00b1e00-1122-3344-8899-aabbccddee{gpu:02x}"


def fields(line: str) -> dict[str, int]:
    """A line of a workload's, such as "device0=512 pinned=0"."""
    return {name: int(float(value)) for name, value in (word.split("=") for word in line.split())}


def marked(name: str, mark: str = "LEAK") -> tuple[str, int]:
    """The file and line in tests/workloads/gpu that carry a mark."""
    lines = enumerate((SOURCES / "gpu" / name).read_text().splitlines(), 1)
    (number,) = (number for number, line in lines if re.search(rf"(#|//) {mark}$", line))
    return name, number


def program(workloads: Workloads, name: str, *flags: str) -> Path:
    """A program of tests/workloads/gpu, linked to those of the doubles that it calls."""
    if not (DOUBLES / "libcuda.so.1").exists():
        raise FileNotFoundError(f"{DOUBLES} is not built: run tools/test, or build the target gpu_doubles")
    libraries = [f"-l:{library}" for library in ("libcudart.so.13", "libcuda.so.1", "libc10.so")]
    includes = [f"-I{ROOT}", "-isystem", str(toolkit() / "include")]
    return workloads.compiled(f"gpu/{name}", *includes, f"-L{DOUBLES}", "-Wl,--as-needed", *flags, *libraries)


def plugin_command(workloads: Workloads, fixed: bool = False, static: bool = True) -> list[object]:
    """late_host.c with its plugin. A static runtime is hidden inside the plugin, as nvcc does by default."""
    flags = ["-DFIXED"] * fixed + ["-l:libcudart_static.a", "-Wl,--exclude-libs,ALL"] * static
    return [program(workloads, "late_host.c"), program(workloads, "svm_gpu_plugin.c", "-shared", "-fPIC", *flags)]


class Machine:
    """Start jobs with `env=machine.environment()`, and a daemon that has NVML with `launcher=machine.launcher()`."""

    def __init__(self, folder: Path, gpus: int = 2, capacity: int = 16 << 30) -> None:
        self.folder = folder
        self.capacity = capacity
        self._settings = {
            "LD_LIBRARY_PATH": str(DOUBLES),
            "CUDA_DOUBLE_FOLDER": str(folder),
            "CUDA_DOUBLE_DEVICES": str(gpus),
            "CUDA_DOUBLE_CAPACITY": str(capacity),
            "CUDA_VISIBLE_DEVICES": ",".join(map(str, range(gpus))),
        }

    def environment(self, **more: object) -> dict[str, str]:
        return self._settings | {name: str(value) for name, value in more.items()}

    def launcher(self) -> list[object]:
        return ["env", *(f"{name}={value}" for name, value in self._settings.items()), LEAKD]

    def tell_nvml(self, behaviour: str, on: bool = True) -> None:
        """Such as "hang": tests/doubles/nvml_double.c lists them."""
        order = self.folder / f"nvml-{behaviour}"
        if on:
            order.touch()
        else:
            order.unlink()

    def nvml_is_open(self) -> bool:
        with (self.folder / "nvml-open").open("a") as mark:
            try:
                fcntl.lockf(mark, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except (BlockingIOError, PermissionError):
                return True
        return False
