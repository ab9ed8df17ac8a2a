"""What leakd is measured against."""

import contextlib
import shutil
import subprocess
from collections.abc import Iterable, Iterator
from pathlib import Path

from harness import BUILD
from harness.processes import Process, libc_code, wait_for
from harness.workloads import python_with


@contextlib.contextmanager
def floor(pid: int) -> Iterator[None]:
    """Empty probes at leakd's sites: the kernel's own price."""
    with Process([BUILD / "bench/floor_bench", pid]) as probes:
        probes.expect("ready")
        yield


def kernel_headers() -> Path:
    """BCC compiles against kernel headers. Debian's serve for any kernel, once their two halves are merged."""
    merged = BUILD / "memleak-headers"
    if not merged.exists():
        unfinished = merged.with_suffix(".partial")
        for half in ("common", "amd64"):
            package = max(Path("/usr/src").glob(f"linux-headers-*-{half}"))
            for folder in ("include", "arch"):
                shutil.copytree(package / folder, unfinished / folder, dirs_exist_ok=True)
        unfinished.rename(merged)
    return merged


@contextlib.contextmanager
def memleak(pid: int, options: Iterable[object] = (3600,)) -> Iterator[Process]:
    """BCC memleak with its defaults, except that it is spared the work of printing."""
    command = ["/usr/bin/python3", "-u", "/usr/sbin/memleak-bpfcc", "-p", pid, *options]
    unprobed = previous = libc_code(pid)
    with Process(command, env={"BCC_KERNEL_SOURCE": str(kernel_headers())}, stderr=subprocess.PIPE) as tracer:

        def attached() -> bool:
            """It does not say when, so wait until it has stopped adding breakpoints."""
            nonlocal previous
            if not tracer.running():
                raise RuntimeError("memleak failed:\n" + "\n".join(tracer.stderr.rest()))
            before, previous = previous, libc_code(pid)
            return before == previous != unprobed

        wait_for("memleak to attach", attached, timeout=900, interval=2)
        yield tracer


def with_memray() -> dict[str, str]:
    """The environment in which any job can import memray."""
    (packages,) = python_with("memray").parents[1].glob("lib/*/site-packages")
    return {"PYTHONPATH": str(packages)}
