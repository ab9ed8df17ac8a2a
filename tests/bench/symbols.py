"""What naming a PyTorch job's stacks costs leakd, from a cold start of its workers."""

import statistics
import time

from bench.measure import Setup, memory_of_family
from harness.daemon import Daemon
from harness.processes import Process


def capture_once(setup: Setup, seconds: int) -> tuple[float, float]:
    """The seconds from the capture's end to its report, and the most MiB that leakd held."""
    with Daemon("--watch-only") as daemon, Process([*setup.train_step().command[:-1], 3600]) as job:
        job.expect("ready")
        job.send()
        with daemon.start_capture(job.pid, "--duration", f"{seconds}s") as capture:
            end = time.monotonic() + seconds
            most = 0
            while capture.running():
                most = max(most, memory_of_family(daemon.process.pid))
                time.sleep(0.05)
            late = time.monotonic() - end
            capture.report()
    return late, most / 2**20


def symbols(setup: Setup) -> None:
    """the wait for a first report of PyTorch, and the memory of the daemon and its workers"""
    for seconds in (1, 10):
        waits, sizes = zip(*(capture_once(setup, seconds) for _ in range(setup.rounds)), strict=True)
        print(
            f"  a capture of {seconds} s: reported {statistics.median(waits):.2f} s after its end, at most "
            f"{max(waits):.2f} (goal: 2); at most {max(sizes):.0f} MiB (goal: 250)"
        )
