"""What naming a PyTorch job's stacks costs leakd, from a cold start of its workers."""

import contextlib
import statistics
import time
from pathlib import Path

from bench.measure import Setup
from harness.daemon import Daemon
from harness.processes import Process, name_of, with_descendants


def memory_of(pid: int) -> int:
    """Its share of resident pages, and all of its copies of sections, of which it touches only some."""
    with contextlib.suppress(OSError):
        fields = dict(line.split()[:2] for line in Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()[1:])
        maps = Path(f"/proc/{pid}/maps").read_text().splitlines()
        copies = [line.split()[0].split("-") for line in maps if "memfd:sections" in line]
        return int(fields.get("Pss:", 0)) * 1024 + sum(int(end, 16) - int(start, 16) for start, end in copies)
    return 0


def memory_of_daemon(daemon: Daemon) -> int:
    """With its workers. The holder of the probes shares the daemon's memory."""
    return sum(memory_of(pid) for pid in with_descendants(daemon.process.pid) if name_of(pid) != "leakd-probes")


def capture_once(setup: Setup, seconds: int) -> tuple[float, float]:
    """The seconds from the capture's end to its report, and the most MiB that leakd held."""
    with Daemon("--watch-only") as daemon, Process([*setup.train_step().command[:-1], 3600]) as job:
        job.expect("ready")
        job.send()
        with daemon.start_capture(job.pid, "--duration", f"{seconds}s") as capture:
            end = time.monotonic() + seconds
            most = 0
            while capture.running():
                most = max(most, memory_of_daemon(daemon))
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
